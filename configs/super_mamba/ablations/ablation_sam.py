_base_ = "../super-mamba_s_vedai.py"

model = dict(backbone=dict(rfaconv=False, sam=True, se=False), neck=dict(fem=False))
