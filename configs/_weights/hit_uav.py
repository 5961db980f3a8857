# The second stage of a long run on HIT-UAV. docs/weights.md has the commands. The shipped weights are not from it.
_base_ = "./hit_uav_stage1.py"

scale = 1.25  # most people are under 20 px wide, and the first stage fits them poorly even on its training images
_base_.train_dataloader.dataset.pipeline[2].update(
    size=320, mosaic_share=0.5, zoom=(0.66, 0.79, 0.88, 0.95, 1.02, 1.09, 1.18, 1.32, 2.0)
)
train_dataloader = dict(batch_size=20)
optim_wrapper = dict(optimizer=dict(lr=3.5e-3))
train_cfg = dict(max_minutes=112, val_interval=12)
