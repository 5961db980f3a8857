_base_ = "./yolov9_t.py"

widths = [128, 192, 256]

model = dict(
    backbone=dict(stages=[(64, 64, 64, 0), (128, 128, 128, 3), (192, 192, 192, 3), (256, 256, 256, 3)]),
    neck=dict(in_channels=widths, out_channels=widths, halved_channels=[96, 128]),
    bbox_head=dict(head_module=dict(in_channels=widths)),
    auxiliary=dict(in_channels=widths),
)
