default_scope = "mmdet"
custom_imports = dict(imports=["super_mamba.engine"])

default_hooks = dict(
    logger=dict(type="ProgressHook"),
    checkpoint=dict(type="BestAndLastHook"),
    ema=dict(type="EMAHook", ema_type="GrowingWindowEMA", window_share=0.05, strict_load=True, priority=49),
    curves=dict(type="CurvesHook"),
)
env_cfg = dict(cudnn_benchmark=False, mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0))
randomness = dict(seed=0)
device = None  # such as "cpu" or "cuda:1"; the default is a GPU if there is one
unlabelled = None  # a folder of images to learn from too, as `--unlabelled` gives it
teacher = dict()  # the settings of TeacherHook, which labels them
load_from = None
resume = False
