_base_ = ["../_base_/runtime.py", "../_base_/crops.py", "../_base_/schedule.py", "../_base_/models/super-mamba_n.py"]
