# How `super-mamba_n_hit-uav` is trained, from the base weights. docs/weights.md has the commands.
_base_ = "../super_mamba/super-mamba_n.py"

train_pipeline = [
    # Three bands, so that a false-colour palette keeps its meaning. Frames that a camera has enlarged are shrunk back.
    dict(type="LoadImage", cache_megabytes=2500, bands=3, native_side=640),
    dict(type="LoadAnnotations", box_type=None),
    # A quarter of the crops are enlarged, for smaller sensors and for frames that are not noticed to be.
    dict(type="CropAroundObject", size=320, mosaic_share=0.6, zoom=(0.75, 0.93, 1.08, 1.4, 3.3)),
    dict(type="GainOffsetJitter", gain=0.2, offset=20),
    dict(type="ThermalJitter"),
]
train_dataloader = dict(sampler=dict(power=0.5), dataset=dict(pipeline=train_pipeline))
optim_wrapper = dict(optimizer=dict(lr=4e-3, weight_decay=0.03))
param_scheduler = [dict(type="BudgetLR", by_epoch=False, warmup_steps=100, decay_share=0.85)]
train_cfg = dict(max_minutes=139, val_interval=25)
