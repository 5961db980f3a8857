# For long runs on a GPU: larger batches and crops, and more regularisation.
_base_ = "./super-mamba_n.py"

train_dataloader = dict(batch_size=96, pin_memory=True, sampler=dict(power=0.5))
_base_.train_dataloader.dataset.pipeline[2].update(size=320, mosaic_share=0, zoom=(0.6, 1.6))
optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=0.1))
auto_scale_lr = dict(base_batch_size=96)
train_cfg = dict(max_epochs=700, val_interval=100)
