# With YOLOv9's auxiliary branch, which attaches to any backbone like this.
_base_ = "./super-mamba_n.py"

model = dict(type="PGIDetector", auxiliary=dict(type="TopDownBranch", in_channels=[64, 96, 128], depth=0))
