_base_ = ["../_base_/runtime.py", "../_base_/crops.py", "../_base_/schedule.py", "../_base_/models/detector.py"]

model = dict(
    backbone=dict(
        type="SuperMamba",
        in_channels=3,
        stem_width=8,
        widths=[16, 64, 128, 128],
        depths=[1, 1, 1, 1],
        out_indices=[1, 2, 3],
        block=dict(state_size=1, expansion=1.0, ffn_ratio=1.0, gated=False),
        local_indices=[1, 2],
        rfaconv=True,
        input_gate=True,
        sam=True,
        se=True,
    ),
    neck=dict(type="FEMBiFPN", in_channels=[64, 128, 128], out_channels=64, repeats=1, fem=True, dense=True),
)
