"""What is particular to the Triton kernels. Without a GPU they run in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from commands import slow
from scan_cases import assert_matches_loop, cross_inputs, cross_loop, on_backends, plain_inputs, plain_loop
from super_mamba.ops import cross_scan, selective_scan

triton_scan = pytest.importorskip("super_mamba.ops.triton_scan")


@on_backends("triton:cpu", "triton:cuda")
@pytest.mark.parametrize("segments", [1, 2])
@pytest.mark.slow
def test_segments_of_several_chunks(device, segments, monkeypatch):
    monkeypatch.setattr(triton_scan, "MOST_SEGMENTS", segments)
    assert_matches_loop(cross_scan, cross_loop, cross_inputs(1, 7, 10, 37, 3, 2), device)
    assert_matches_loop(selective_scan, plain_loop, plain_inputs(1, 6, 70, 3, (2, 2)), device, delta_softplus=True)


@on_backends("triton:cpu", "triton:cuda")
@pytest.mark.slow
def test_deterministic_sums(device):
    torch.use_deterministic_algorithms(True)
    try:
        assert_matches_loop(cross_scan, cross_loop, cross_inputs(2, 3, 7, 37, 1, 2), device)
    finally:
        torch.use_deterministic_algorithms(False)


@on_backends("triton:cpu", "triton:cuda")
def test_float16_inputs(device):
    inputs = cross_inputs(1, 3, 7, 37, 1, 2)
    inputs |= {name: inputs[name].half() for name in ("u", "delta", "B", "C")}
    assert_matches_loop(cross_scan, cross_loop, inputs, device, tolerance=3e-3)


@on_backends("triton:cuda")
@pytest.mark.parametrize(("batch", "side"), [(1, 6000), (9, 2000)])
def test_offsets_past_two_billion(device, batch, side):
    """Only the last pixels get input and gradient, and the state forgets fast, so a small map must give the same."""
    if torch.cuda.mem_get_info()[0] < 50e9:
        pytest.skip("needs 50 GB of GPU memory")
    small = cross_inputs(1, 32, 32, 64, 1, 4)
    small |= dict(A=small["A"] - 3, delta_bias=small["delta_bias"] * 0 + 2, delta_weight=small["delta_weight"] / 4)
    small["u"][:, :16] = small["u"][:, :, :16] = 0
    small = {name: x.cuda().to(torch.bfloat16 if x.shape[1] == 32 else x.dtype) for name, x in small.items()}
    large = dict(small)
    for name in ("u", "delta", "B", "C"):
        large[name] = small[name].new_zeros(batch, side, side, *small[name].shape[3:])
        large[name][-1:, -32:, -32:] = small[name]
    assert large["u"].numel() > 2**31
    corners = []
    for inputs in (small, large):
        u = inputs["u"].requires_grad_()
        y = cross_scan(**inputs)
        corners.append([x[-1, -16:, -16:].clone() for x in (y, *torch.autograd.grad(y, u, u.detach()))])
    torch.testing.assert_close(*corners, rtol=0.03, atol=0.1)


@pytest.mark.parametrize(
    "case",
    [
        "80 4 bfloat16 64 1",
        *slow("90 4 bfloat16 128 16", "80 4 float32 37 3", "90 2 float16 384 16"),
        *slow("80 1 float16 64 16", "90 1 float32 64 1"),
    ],
)
def test_kernels_compile_ahead_of_time(case):
    """Each case is the GPU's capability, the ways, the type, the width and the state size."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), *case.split()]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[::2] == ["summarise", "forward", "summarise", "backward"]
