# The second stage of the HIT-UAV weights, for tools/distill.py. docs/weights.md has the commands.
_base_ = "../super_mamba/super-mamba_n.py"

fine_tune = "work_dirs/first_stage.pth"
custom_hooks = [dict(type="DistillationHook", teacher=fine_tune, weight=15)]

other_cameras = [
    dict(type="GainOffsetJitter", gain=0.15, offset=15),
    # `thermal` undoes the rest. It tells black-hot by the network's doubt, so training must show none.
    dict(type="ThermalJitter", black_hot=0, palette=0, stretch=0.3, faint=0.1, least_contrast=0.6),
]
train_pipeline = [
    dict(type="LoadImage", cache_megabytes=2048, native_side=640, thermal=True),
    dict(type="LoadAnnotations", box_type=None),
    # An eighth of the crops are enlarged, for smaller sensors and for frames that are not noticed to be.
    dict(type="CropAroundObject", size=384, mosaic_share=1, zoom=(0.7, 0.82, 0.9, 0.97, 1.03, 1.1, 1.2, 1.4, 2.5)),
    dict(type="WithOriginal", transforms=other_cameras),
]
train_dataloader = dict(batch_size=6, sampler=dict(power=0.6), dataset=dict(pipeline=train_pipeline))
optim_wrapper = dict(optimizer=dict(lr=4e-4, weight_decay=0.03))
param_scheduler = [dict(type="BudgetLR", by_epoch=False, warmup_steps=50, decay_share=0.85)]
train_cfg = dict(max_minutes=68)
# Val does not choose the weights.
val_dataloader = None
val_cfg = None
val_evaluator = None
