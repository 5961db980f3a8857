# MMYOLO's YOLOv8 backbone and neck, with the head, data and recipe of super-mamba_n.
_base_ = "../super_mamba/super-mamba_n.py"

sizes = dict(deepen_factor=0.33, widen_factor=0.25)
widths = [256, 512, 1024]

model = dict(
    backbone=dict(_delete_=True, _scope_="mmyolo", type="YOLOv8CSPDarknet", input_channels=3, **sizes),
    neck=dict(_delete_=True, _scope_="mmyolo", type="YOLOv8PAFPN", in_channels=widths, out_channels=widths, **sizes),
    bbox_head=dict(head_module=dict(in_channels=widths, widen_factor=0.25)),
)
