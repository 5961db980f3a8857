_base_ = "../super-mamba_s_vedai.py"

model = dict(backbone=dict(rfaconv=False, sam=False, se=False), neck=dict(fem=False))
