_base_ = "../super-mamba_s_vedai.py"

model = dict(backbone=dict(rfaconv=True, sam=True, se=True), neck=dict(fem=True))
