"""The GPU backend: plans and launches the Triton kernels. `kernel_op` describes the four functions."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..problem import CROSS, FORWARD, Scan, pixel_orders
from . import kernels, tiles

CHUNK = tiles.CHUNK.value
# Programs to aim for. Each is one warp, and an H100 runs about 2,000 of them at a time.
PROGRAMS = 4096
# Each program adds up the summaries of the segments before its own, which grows with the square of their number.
MOST_SEGMENTS = 128
BLOCK = 32
OPTIONS = dict(num_warps=1, num_stages=1)


class _Plan(NamedTuple):
    blocks: int
    segments: int
    span: int  # chunks in a segment
    constants: tuple  # the kernels' arguments from K to BLOCK


def _plan(scan: Scan) -> _Plan:
    (batch, length, slots, width), (directions, _, size) = scan.u.shape, scan.A.shape
    blocks, chunks = -(-width // BLOCK), -(-length // CHUNK)
    span = -(-chunks // min(-(-PROGRAMS // max(batch * slots * blocks, 1)), MOST_SEGMENTS))
    constants = (directions, width, size, scan.rank, scan.ways, scan.softplus, scan.u.dtype == torch.bfloat16, BLOCK)
    return _Plan(blocks, -(-chunks // span), span, constants)


@lru_cache(maxsize=64)
def _orders(ways: int, height: int, length: int, device: torch.device) -> Tensor | None:
    """Padded with -1 to whole chunks, at the start for reversed ways, so that twins' chunks hold the same pixels."""
    if ways == FORWARD:
        return None
    forward_ways = F.pad(pixel_orders(ways, height, length, "cpu")[: ways // 2], (0, -length % CHUNK), value=-1)
    return torch.cat([forward_ways, forward_ways.flip(1)]).int().to(device)


def _view(tensor: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    return tensor, tensor.stride()


def _parameters(scan: Scan) -> list[Tensor | None]:
    """A, D, delta_bias, delta_weight and the orders."""
    dense = [x if x is None else x.contiguous() for x in (scan.A, scan.D, scan.delta_bias, scan.delta_weight)]
    return [*dense, _orders(scan.ways, scan.height, scan.u.shape[1], scan.u.device)]


def _summaries(
    scan: Scan, plan: _Plan, parameters: list, values: Tensor, coefficients: Tensor, backward: bool
) -> Tensor:
    (batch, length, directions, size), (A, _, bias, weight, orders) = scan.B.shape, parameters
    summaries = A.new_empty(batch, directions, plan.segments, 2 * size + 1, scan.u.shape[3], dtype=torch.float32)
    if plan.segments > 1:
        kernels.summarise[(batch * directions * plan.segments * plan.blocks,)](
            _view(values), _view(coefficients), _view(scan.delta), A, bias, weight, orders, summaries,
            length, plan.segments, plan.span, *plan.constants, backward, **OPTIONS,
        )  # fmt: skip
    return summaries


def empty_outputs(scan: Scan) -> tuple[Tensor, Tensor]:
    batch, length, directions, size = scan.B.shape
    shape = batch, directions, (length + CHUNK - 1) // CHUNK + 1, size, scan.u.shape[3]
    return torch.empty_like(scan.u, dtype=scan.output_dtype), scan.u.new_empty(shape, dtype=torch.float32)


def empty_gradients(scan: Scan) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    directions, width, size = scan.A.shape
    return (
        torch.empty_like(scan.u),
        scan.delta.new_empty(0) if scan.rank else torch.empty_like(scan.delta),
        scan.B.new_empty(*scan.B.shape[:3], scan.rank + 2 * size),
        scan.A.new_empty(directions, scan.rank + size + 2, width, dtype=torch.float32),
    )


def forward(scan: Scan) -> tuple[Tensor, Tensor]:
    plan, parameters, (batch, length, slots, _) = _plan(scan), _parameters(scan), scan.u.shape
    with torch.cuda.device_of(scan.u):
        summaries = _summaries(scan, plan, parameters, scan.u, scan.B, backward=False)
        y, states = empty_outputs(scan)
        views = [_view(x) for x in (scan.u, scan.delta, scan.B, scan.C, y)]
        for launch in range(2 if scan.ways == CROSS else 1):
            kernels.forward[(batch * slots * plan.segments * plan.blocks,)](
                *views,
                *parameters,
                summaries,
                states,
                length,
                plan.segments,
                plan.span,
                launch,
                *plan.constants,
                **OPTIONS,
            )
    return y, states


def backward(scan: Scan, states: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    plan, parameters, (batch, length, slots, width) = _plan(scan), _parameters(scan), scan.u.shape
    directions, rank, size = scan.A.shape[0], scan.rank, scan.A.shape[2]
    exact = torch.are_deterministic_algorithms_enabled()
    pixel_copies, channel_copies = (plan.blocks, batch * plan.segments) if exact else (1, 1)
    with torch.cuda.device_of(scan.u):
        summaries = _summaries(scan, plan, parameters, grad, scan.C, backward=True)
        d_u = torch.empty_like(scan.u)
        d_delta = scan.delta.new_empty(0) if rank else torch.empty_like(scan.delta)
        per_pixel = states.new_zeros(batch, pixel_copies, length, directions, rank + 2 * size)
        per_channel = states.new_zeros(channel_copies, directions, rank + size + 2, width)
        views = [_view(x) for x in (scan.u, scan.delta, scan.B, scan.C, grad, d_u, d_delta)]
        for launch in range(2 if scan.ways == CROSS else 1):
            kernels.backward[(batch * slots * plan.segments * plan.blocks,)](
                *views, *parameters, summaries, states, per_pixel, per_channel, pixel_copies, channel_copies,
                length, plan.segments, plan.span, launch, *plan.constants, **OPTIONS,
            )  # fmt: skip
    per_pixel, per_channel = (per_pixel.sum(1), per_channel.sum(0)) if exact else (per_pixel[:, 0], per_channel[0])
    return d_u, d_delta, per_pixel.to(scan.B.dtype), per_channel
