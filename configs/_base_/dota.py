# SOAR's run on DOTA-v1.5: greyscale, 200 epochs, sliced training, and DOTA's metric on whole scenes through slices.
_base_ = ["./runtime.py", "./crops.py", "./schedule.py"]

data_root = "data/dota"
scale = 1
greyscale = True
slicing = dict(size=640, overlap=0.2, whole_image=True)

_base_.train_dataloader.dataset.pipeline[2].update(size=640, patch=((480, 800), (480, 800)), whole_share=0.1)
train_dataloader = dict(batch_size=16, sampler=dict(power=0.5))
train_cfg = dict(max_epochs=200, val_interval=10)
optim_wrapper = dict(optimizer=dict(lr=5e-3))
val_evaluator = dict(type="DotaMetric")
test_evaluator = dict(type="DotaMetric")
