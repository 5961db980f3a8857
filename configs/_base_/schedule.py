# An epoch is a crop for each training image, and more for a large scene.
# `--epochs` and `--max-time` replace this budget.
train_cfg = dict(
    type="BudgetTrainLoop",
    max_epochs=300,
    max_minutes=None,
    val_interval=10,
    # Small crops hold more objects for their pixels. The full-size ones at the end prepare the model for whole images.
    small_crops_share=0.75,
    small_crops_shrink=2,
)
val_cfg = dict(type="SlicedValLoop")
test_cfg = dict(type="SlicedTestLoop")

optim_wrapper = dict(
    type="AutocastOptimWrapper",
    precision="auto",
    constructor="DecayMatricesConstructor",
    optimizer=dict(type="MuonAdamW", lr=7e-3, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=10),
)
custom_hooks = [
    dict(type="BudgetScheduleHook", warmup_steps=100, decay_share=2 / 3),
    dict(type="EMAHook", ema_type="GrowingWindowAverage", window_share=0.05, strict_load=True, priority=49),
]
