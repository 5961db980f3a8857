"""Compiles the Triton kernels for a GPU that is not there, with the arguments that real calls would give them."""

import sys
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from super_mamba.ops import triton_scan
from super_mamba.ops.problem import CROSS, FORWARD, Scan


def compiled_kernels(capability, ways, dtype, width, size, length=6400):
    target = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target, get_current_device=lambda: capability, get_current_stream=lambda _: 0
        )
    )
    directions, rank = ways if ways != FORWARD else 4, -(-width // 16)
    A, D = torch.empty(directions, width, size), torch.empty(directions, width)
    if ways == FORWARD:
        u, B = (torch.empty(2, directions, x, length, dtype=dtype).permute(0, 3, 1, 2) for x in (width, size))
        scan = Scan(u, u, A, B, B, D, None, None, True, ways, 1)
    else:
        u = torch.empty(2, length, 1 if ways == CROSS else directions, width, dtype=dtype)
        delta, B, C = torch.empty(2, length, directions, rank + 2 * size, dtype=dtype).split([rank, size, size], 3)
        scan = Scan(u, delta, A, B, C, D, D, torch.empty(directions, rank, width), True, ways, 80)
    kernels, run = {}, triton.JITFunction.run

    def compile_only(self, *args, **options):
        kernel = run(self, *args, **options | dict(warmup=True))
        kernels[kernel.hash] = kernel

    with patch.object(triton.JITFunction, "run", compile_only):
        y, states = triton_scan.forward(scan)
        triton_scan.backward(scan, states, y)
    return list(kernels.values())


if __name__ == "__main__":
    capability, ways, dtype, width, size = sys.argv[1:]
    for kernel in compiled_kernels(int(capability), int(ways), getattr(torch, dtype), int(width), int(size)):
        print(kernel.name, len(kernel.asm["cubin"]))
