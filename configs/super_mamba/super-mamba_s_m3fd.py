_base_ = "./super-mamba_s_vedai.py"

data_root = "data/m3fd"
