# Train on crops around objects, and test on whole images at the same scale, sliced if they are large.
# `--data` (or `data_root`) fills in the files, the classes and LoadImage's bands and scale.
data_root = None
scale = None  # multiplies every image's size; by default it suits the objects
longest_side = None  # resize every image to this many pixels, in place of a scale
greyscale = False  # make colour images one band, as SOAR does with DOTA
slicing = dict()  # for validation, testing and prediction, as in dict(size=1024, overlap=0.2); see docs/slicing.md

train_pipeline = [
    dict(type="LoadImage", cache_megabytes=2048),
    dict(type="LoadAnnotations", box_type=None),
    # Four small crops hold more objects than one large one. The large ones prepare the model for whole images.
    # With no size, it is 256 px, or more where the objects need that.
    dict(type="CropAroundObject", size=None, mosaic_share=0.75, zoom=(0.74, 1.35), object_share=0.85, flip=0.5),
    dict(type="GainOffsetJitter", gain=0.3, offset=30),
    dict(type="ColourJitter", hue=0.015, saturation=0.5),
]

# With no num_workers, `super-mamba train` takes none on a CPU, and up to 8 for a GPU.
train_dataloader = dict(
    batch_size=16,
    sampler=dict(type="RareClassSampler", power=1),
    collate_fn=dict(type="stack_crops"),
    dataset=dict(type="LabelledImages", pipeline=train_pipeline),
)
# For MMDetection's `inference_detector`. Validation and testing take the path of prediction, with LoadImage's settings.
test_pipeline = [dict(type="KeepPath"), dict(type="LoadImage", resize_boxes=False), dict(type="PackDetInputs")]
# One image at a time: padding to a neighbour's size would change what the scans see.
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="LabelledImages", pipeline=test_pipeline, test_mode=True),
)
test_dataloader = val_dataloader

val_evaluator = dict(type="BoxMetric")
test_evaluator = val_evaluator
