_base_ = "./yolov8_n.py"

wider = dict(widen_factor=0.5)
model = dict(backbone=wider, neck=wider, bbox_head=dict(head_module=wider))
