# The small model, shaped by accuracy at equal training time: convolutions at the fine levels, where they learn shapes
# quickly, and a scan at the coarsest, where it is cheap. docs/papers.md says how it differs from the paper's design.
_base_ = "./detector.py"

fit_levels = True  # the head also takes the map of stride 32, if the objects need larger crops than the usual ones

model = dict(
    backbone=dict(
        type="SuperMamba",
        in_channels=3,
        stem_width=16,
        widths=[32, 64, 96, 128],
        local_indices=[1, 2, 2, 3],
        depths=[0, 0, 0, 1],
        out_indices=[1, 2, 3],
        block=dict(state_size=1, expansion=1.0, ffn_ratio=1.0, gated=False),
        rfaconv=False,
        input_gate=False,
        sam=False,
        se=False,
    ),
    neck=dict(type="TopDownNeck", in_channels=[64, 96, 128], out_channels=64),
    bbox_head=dict(head_module=dict(type="SlimHeadModule", featmap_strides=[8, 16])),
    test_cfg=dict(vote_iou=0.6),
)
