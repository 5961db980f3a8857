_base_ = ["./soar_t.py", "../_base_/oriented.py"]

model = _base_.oriented_model
_base_.train_dataloader.dataset.pipeline[1].update(type="LoadOrientedAnnotations")
_base_.train_dataloader.dataset.pipeline[2].update(rotate=0.25)
