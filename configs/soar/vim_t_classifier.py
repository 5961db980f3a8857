# The encoder of vim_t as SOAR trains it: a classifier at 224 px, here of the objects in any detection dataset.
_base_ = ["../_base_/runtime.py", "../_base_/schedule.py"]

data_root = None

model = dict(
    type="CropClassifier",
    data_preprocessor=dict(type="StackedBatchPreprocessor", mean=[114.0], std=[64.0]),
    backbone=dict(type="VimEncoder", in_channels=3, width=192, depth=6, state_size=16),
    num_classes=16,
)

train_pipeline = [
    dict(type="LoadImage", cache_megabytes=2048),
    dict(type="CropObject", size=224, context=(1.1, 2.0), shift=1, flip=0.5),
    dict(type="GainOffsetJitter", gain=0.3, offset=30),
    dict(type="ColourJitter", hue=0.015, saturation=0.5),
]
test_pipeline = [dict(type="LoadImage", cache_megabytes=2048), dict(type="CropObject", size=224)]

train_dataloader = dict(
    batch_size=16,
    sampler=dict(type="RareClassSampler", power=1),
    collate_fn=dict(type="stack_objects", mixup=0.8, cutmix=1.0),
    dataset=dict(type="LabelledObjects", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=16,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="stack_objects"),
    dataset=dict(type="LabelledObjects", pipeline=test_pipeline, test_mode=True),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="ClassMetric")
test_evaluator = val_evaluator

train_cfg = dict(max_epochs=200, val_interval=10)
val_cfg = dict(_delete_=True, type="ValLoop")
test_cfg = dict(_delete_=True, type="TestLoop")
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=5e-4, weight_decay=0.05, fused=True))
_base_.param_scheduler[0].update(warmup_steps=500, decay_share=1, cosine=True)
