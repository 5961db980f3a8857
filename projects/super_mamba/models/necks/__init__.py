"""Networks that fuse feature maps across scales."""
