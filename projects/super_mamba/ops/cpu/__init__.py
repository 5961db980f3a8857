"""The Numba kernels, and the vector type that they are written in. None of this imports PyTorch."""
