# A GPU recipe for HIT-UAV weights that suit any setting of a thermal camera. The shipped ones are not from it.
_base_ = "../super_mamba/super-mamba_n.py"

train_pipeline = [
    dict(type="LoadImage", cache_megabytes=2500, native_side=640, thermal=True),
    dict(type="LoadAnnotations", box_type=None),
    # A fifth of the crops are enlarged, for smaller sensors and for frames that are not noticed to be.
    dict(type="CropAroundObject", size=320, mosaic_share=0.4, zoom=(0.7, 0.88, 1.0, 1.14, 1.45, 2.5)),
    dict(type="GainOffsetJitter", gain=0.2, offset=20),
    # `thermal` undoes the rest. It tells black-hot by the network's doubt, so training must show none.
    dict(type="ThermalJitter", black_hot=0, palette=0, stretch=0.25, faint=0.1, least_contrast=0.6),
]
train_dataloader = dict(
    batch_size=128, num_workers=14, pin_memory=True, sampler=dict(power=0.5), dataset=dict(pipeline=train_pipeline)
)
optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=0.06))
param_scheduler = [dict(type="BudgetLR", by_epoch=False, warmup_steps=100, decay_share=0.85)]
train_cfg = dict(max_minutes=8, val_interval=1000000)  # val does not choose the weights
