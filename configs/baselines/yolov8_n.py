# MMYOLO's YOLOv8 backbone and neck, with our YOLOv8 head, on the data and recipe of super-mamba_n.
_base_ = ["../_base_/runtime.py", "../_base_/crops.py", "../_base_/schedule.py", "../_base_/models/detector.py"]

sizes = dict(deepen_factor=0.33, widen_factor=0.25)
widths = [256, 512, 1024]

model = dict(
    backbone=dict(_scope_="mmyolo", type="YOLOv8CSPDarknet", input_channels=3, **sizes),
    neck=dict(_scope_="mmyolo", type="YOLOv8PAFPN", in_channels=widths, out_channels=widths, **sizes),
    bbox_head=dict(head_module=dict(in_channels=widths, widen_factor=0.25)),
    test_cfg=dict(vote_iou=0.6),
)
