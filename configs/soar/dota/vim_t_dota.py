_base_ = ["../../_base_/dota.py", "../../_base_/models/vim_t.py"]

model = dict(bbox_head=dict(head_module=dict(num_classes=16)))
