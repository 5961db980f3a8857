# How the base weights are trained, on three sets that may be shipped. docs/weights.md has the commands.
_base_ = "../super_mamba/super-mamba_n.py"

thermal_classes = ["Person", "Car", "Bicycle", "OtherVehicle", "airplane", "bird", "drone", "helicopter"]
classes = [*thermal_classes, *(f"shape {number}" for number in range(1, 25)), "spot"]
model = dict(bbox_head=dict(head_module=dict(num_classes=len(classes))))

load = [dict(type="LoadImage", cache_megabytes=2500, before_crop=True), dict(type="LoadAnnotations", box_type=None)]
# A quarter of the thermal crops are enlarged, as cameras often save their frames.
thermal = [
    *load,
    dict(type="CropAroundObject", mosaic_share=0.7, zoom=(0.7, 0.9, 1.1, 1.4, 3.2)),
    dict(type="GainOffsetJitter"),
    dict(type="ThermalJitter"),
]
colour = [
    *load,
    dict(type="CropAroundObject", mosaic_share=0.6),
    dict(type="GainOffsetJitter"),
    dict(type="ColourJitter", hue=0.08),
]
common = dict(type="LabelledImages", metainfo=dict(classes=classes))
parts = [
    dict(common, ann_file="data/hit-uav/train.json", pipeline=thermal),
    dict(common, ann_file="data/halmstad/train.json", pipeline=thermal),
    dict(common, ann_file="data/drawn/train.json", pipeline=colour),
]
train_dataloader = dict(
    batch_size=32,
    sampler=dict(power=0),  # so that each set's share goes by its images
    dataset=dict(_delete_=True, type="ConcatDataset", datasets=parts),
)
val_dataloader = dict(dataset=dict(common, ann_file="data/hit-uav/val.json"))
val_evaluator = dict(ann_file="data/hit-uav/val.json")
optim_wrapper = dict(optimizer=dict(lr=6e-3))
train_cfg = dict(max_minutes=70, val_interval=20)
