# The paper's blocks and size: within 10% of its 8.8 M parameters and 28.4 GFLOPs.
_base_ = "./detector.py"

model = dict(
    backbone=dict(
        type="SuperMamba",
        in_channels=3,
        stem_width=16,
        widths=[64, 128, 256, 512],
        depths=[2, 2, 3, 1],
        out_indices=[1, 2, 3],
        block=dict(state_size=1, expansion=1.0, ffn_ratio=1.0, gated=True),
        local_indices=[],
        rfaconv=True,
        input_gate=True,
        sam=True,
        se=True,
    ),
    neck=dict(type="FEMBiFPN", in_channels=[128, 256, 512], out_channels=128, repeats=2, fem=True, dense=False),
    bbox_head=dict(head_module=dict(in_channels=[128] * 3)),
)
