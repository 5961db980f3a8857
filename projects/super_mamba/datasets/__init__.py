"""Labels and images. `dataset`, `sampler` and `transforms` need PyTorch; the rest stays light for `convert`."""
