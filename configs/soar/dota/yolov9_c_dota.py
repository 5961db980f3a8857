_base_ = ["../../_base_/dota.py", "../../_base_/models/yolov9_c.py"]

model = dict(bbox_head=dict(head_module=dict(num_classes=16)))
