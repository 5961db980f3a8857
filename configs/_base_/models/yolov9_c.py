_base_ = "./yolov9_t.py"

widths = [256, 512, 512]
gelan = dict(
    in_channels=3,
    stages=[(128, 256, 128, 1), (256, 512, 256, 1), (512, 512, 512, 1), (512, 512, 512, 1)],
    halving="ADown",
)

model = dict(
    backbone=gelan,
    neck=dict(in_channels=[512] * 3, out_channels=widths, halved_channels=[256, 512], depth=1, halving="ADown"),
    bbox_head=dict(head_module=dict(in_channels=widths)),
    auxiliary=dict(_delete_=True, type="ReversibleBranch", in_channels=[512] * 3, backbone=gelan),
)
