"""Runs a whole network as one call of fused bfloat16 kernels, on CPUs with AVX-512 BF16.

PyTorch spends longer between a small network's operators than in them. Here the network's own `forward` is traced once
for each image size (`tracing`) into instructions (`instructions`), which are fused and given memory (`program`), and
run by Numba (`kernels`, `product`) without the interpreter or its lock.
"""
