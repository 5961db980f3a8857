# As the paper trains it: whole images at 640 px, batch 16, Adam at 0.01, 300 epochs, no pretraining.
# The paper names no augmentation or schedule. This one zooms and flips, and decays linearly as YOLOv8 does.
_base_ = "./super-mamba_s.py"

data_root = "data/vedai"
longest_side = 640

train_dataloader = dict(batch_size=16, sampler=dict(power=0))
_base_.train_dataloader.dataset.pipeline[2].update(size=640, mosaic_share=0, zoom=(0.67, 1.5), object_share=0)
train_cfg = dict(max_epochs=300, val_interval=10)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=0.01, weight_decay=0))
_base_.param_scheduler[0].update(warmup_steps=200, decay_share=1)
