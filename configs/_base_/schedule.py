# An epoch is a crop for each training image, and more for a large scene.
# With no `max_epochs`, `--epochs` or `--max-time`, the budget goes by the amount of data.
train_cfg = dict(type="BudgetTrainLoop", max_epochs=None, val_interval=None)
val_cfg = dict(type="SlicedValLoop")
test_cfg = dict(type="SlicedTestLoop")

optim_wrapper = dict(
    type="AutocastOptimWrapper",
    constructor="DecayMatricesConstructor",
    optimizer=dict(type="MuonAdamW", lr=7e-3, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [dict(type="BudgetLR", by_epoch=False, warmup_steps=100, decay_share=2 / 3)]
auto_scale_lr = dict(enable=False, base_batch_size=16)  # for `--auto-scale-lr`
