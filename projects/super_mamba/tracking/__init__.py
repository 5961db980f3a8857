"""Following objects from frame to frame. It needs no PyTorch."""
