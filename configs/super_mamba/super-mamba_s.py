# The paper's blocks and size: within 10% of its 8.8 M parameters and 28.4 GFLOPs.
_base_ = "./super-mamba_n.py"

model = dict(
    backbone=dict(
        stem_width=16, widths=[64, 128, 256, 512], depths=[2, 2, 3, 1], block=dict(gated=True), local_indices=[]
    ),
    neck=dict(in_channels=[128, 256, 512], out_channels=128, repeats=2, dense=False),
    bbox_head=dict(head_module=dict(in_channels=[128] * 3)),
)
