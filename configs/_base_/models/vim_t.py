# Vim-Ti's layers. Patches at stride 8 make four times its tokens, so there are a quarter of its 24.
_base_ = "./detector.py"

model = dict(backbone=dict(type="VimPyramid", in_channels=3, width=192, depth=6, state_size=16, out_channels=64))
