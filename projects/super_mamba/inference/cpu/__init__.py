"""Runs a whole network as one call of fused kernels, in float32 on any CPU, or in bfloat16.

PyTorch spends longer between a small network's operators than in them. Here the network's own `forward` is traced once
for each image size (`planning`, `tracing`) into instructions (`instructions`), which are fused and given memory
(`program`), and run by Numba (`runnable`, `kernels`) without the interpreter or its lock. `stored` keeps the result on
disk, so that a later run needs no PyTorch.
"""
