_base_ = "../super-mamba_s_vedai.py"

model = dict(backbone=dict(rfaconv=False, sam=False, se=True), neck=dict(fem=False))
