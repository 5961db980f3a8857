# With a stride-4 level, for objects under about 8 px in images that are not to be enlarged.
_base_ = "./super-mamba_n.py"

scale = 1
model = dict(
    backbone=dict(out_indices=[0, 1, 2, 3]),
    neck=dict(in_channels=[32, 64, 96, 128]),
    bbox_head=dict(head_module=dict(in_channels=[64] * 4, featmap_strides=[4, 8, 16])),
)
