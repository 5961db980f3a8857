# The first stage of a long run of super-mamba_n on HIT-UAV, for any setting of a thermal camera.
_base_ = "../super_mamba/super-mamba_n.py"

train_pipeline = [
    dict(type="LoadImage", cache_megabytes=2500, native_side=640, thermal=True, stretch_percentile=0.1),
    dict(type="LoadAnnotations", box_type=None),
    # A seventh of the crops are enlarged, for lower flights and for enlarged frames that are not noticed to be.
    dict(type="CropAroundObject", size=256, mosaic_share=0.55, zoom=(0.7, 0.82, 0.91, 1.0, 1.08, 1.18, 1.35, 2.3)),
    dict(type="GainOffsetJitter", gain=0.2, offset=20),
    # `thermal` undoes the rest. It tells black-hot by the network's doubt, so training must show none.
    dict(type="ThermalJitter", black_hot=0, palette=0, stretch=0.15, faint=0.1, least_contrast=0.6),
]
train_dataloader = dict(batch_size=32, sampler=dict(power=0.6), dataset=dict(pipeline=train_pipeline))
optim_wrapper = dict(optimizer=dict(lr=5e-3))
param_scheduler = [dict(type="BudgetLR", by_epoch=False, warmup_steps=100, decay_share=0.9)]
train_cfg = dict(max_minutes=120)
