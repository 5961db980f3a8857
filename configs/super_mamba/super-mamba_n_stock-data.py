# super-mamba_n among MMDetection's own data parts, loops, hooks and metric, as an example to start from.
# `--data DIR` replaces the label files and the classes.
_base_ = "./super-mamba_n.py"

data_root = "data/hit-uav/"
classes = ("Person", "Car", "Bicycle", "OtherVehicle")
model = dict(
    data_preprocessor=dict(type="DetDataPreprocessor", bgr_to_rgb=True),
    bbox_head=dict(head_module=dict(num_classes=len(classes))),
)

load = dict(type="LoadImageFromFile")
resize = dict(type="Resize", scale=(640, 640), keep_ratio=True)
labels = dict(type="LoadAnnotations", with_bbox=True)
train_pipeline = [load, labels, resize, dict(type="RandomFlip", prob=0.5), dict(type="PackDetInputs")]
test_pipeline = [load, resize, labels, dict(type="PackDetInputs")]

coco = dict(type="CocoDataset", data_root=data_root, data_prefix=dict(img=""), metainfo=dict(classes=classes))
train_dataloader = dict(
    _delete_=True,
    batch_size=4,
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="AspectRatioBatchSampler"),
    dataset=dict(coco, ann_file="train.json", pipeline=train_pipeline),
)
val_dataloader = dict(dataset=dict(coco, ann_file="val.json", pipeline=test_pipeline, test_mode=True))
test_dataloader = val_dataloader
val_evaluator = dict(type="CocoMetric", ann_file=data_root + "val.json", metric="bbox")
test_evaluator = val_evaluator

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12, val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_epoch=False, end=100),
    dict(type="MultiStepLR", by_epoch=True, milestones=[8, 11], gamma=0.1),
]
default_hooks = dict(
    _delete_=True,
    logger=dict(type="LoggerHook", interval=50),
    checkpoint=dict(type="CheckpointHook", interval=1, save_best="auto"),
)
