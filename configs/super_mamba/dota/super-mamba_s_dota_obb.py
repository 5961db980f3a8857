_base_ = ["../../_base_/dota.py", "../../_base_/models/super-mamba_s.py", "../../_base_/oriented.py"]

model = _base_.oriented_model
_base_.train_dataloader.dataset.pipeline[1].update(type="LoadOrientedAnnotations")
_base_.train_dataloader.dataset.pipeline[2].update(rotate=0.5)
_base_.model.bbox_head.head_module.update(num_classes=16)
greyscale = False
