# Our design for the fusion that SOAR proposes: yolov9_t with bidirectional Mamba layers at strides 16 and 32.
_base_ = "./yolov9_t.py"

model = dict(backbone=dict(type="SOARBackbone", context_stages=[2, 3], state_size=8))
