# A GPU recipe for HIT-UAV weights that suit any setting of a thermal camera. The shipped ones are not from it.
_base_ = "../super_mamba/super-mamba_n.py"

train_pipeline = [
    # Three bands, so that a false-colour palette keeps its meaning. Frames that a camera has enlarged are shrunk back.
    dict(type="LoadImage", cache_megabytes=2500, bands=3, native_side=640),
    dict(type="LoadAnnotations", box_type=None),
    # A fifth of the crops are enlarged, for smaller sensors and for frames that are not noticed to be.
    dict(type="CropAroundObject", size=320, mosaic_share=0.4, zoom=(0.7, 0.88, 1.0, 1.14, 1.45, 3.3)),
    dict(type="GainOffsetJitter", gain=0.2, offset=20),
    dict(type="ThermalJitter"),
]
train_dataloader = dict(
    batch_size=128, num_workers=14, pin_memory=True, sampler=dict(power=0.5), dataset=dict(pipeline=train_pipeline)
)
optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=0.06))
param_scheduler = [dict(type="BudgetLR", by_epoch=False, warmup_steps=100, decay_share=0.85)]
train_cfg = dict(max_minutes=8, val_interval=1000000)  # val does not choose the weights
