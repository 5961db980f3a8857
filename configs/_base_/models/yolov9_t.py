_base_ = "./detector.py"

widths = [64, 96, 128]

model = dict(
    type="PGIDetector",
    backbone=dict(
        type="GELAN", in_channels=3, stages=[(32, 32, 32, 0), (64, 64, 64, 3), (96, 96, 96, 3), (128, 128, 128, 3)]
    ),
    neck=dict(type="GELANPAN", in_channels=widths, out_channels=widths, halved_channels=[48, 64], depth=3),
    bbox_head=dict(head_module=dict(type="YOLOv9HeadModule", in_channels=widths)),
    auxiliary=dict(type="TopDownBranch", in_channels=widths, depth=3),
    auxiliary_weight=0.25,
)
