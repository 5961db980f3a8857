# MMYOLO's YOLOv5, with its own head and COCO's anchors, on the data and recipe of super-mamba_n.
# This head teaches ignored regions as background.
_base_ = "./yolov8_n.py"

model = dict(
    backbone=dict(type="YOLOv5CSPDarknet"),
    neck=dict(type="YOLOv5PAFPN", num_csp_blocks=3),
    bbox_head=dict(
        _delete_=True,
        _scope_="mmyolo",
        type="YOLOv5Head",
        head_module=dict(type="YOLOv5HeadModule", num_classes=8, in_channels=[256, 512, 1024], widen_factor=0.25),
    ),
    train_cfg=None,
    test_cfg=dict(vote_iou=0),
)
