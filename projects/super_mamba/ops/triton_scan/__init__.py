"""The GPU backend: plans and launches the Triton kernels. `kernel_op` describes the four functions."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..problem import CROSS, FORWARD, Scan, pixel_orders
from . import tiles
from .launcher import fingerprint, launch

CHUNK = tiles.CHUNK.value
BLOCK = 32  # a program is one warp, with a channel for each thread
PROGRAMS = 1024  # about as many as an H100 runs at a time in the backward pass
LONG_SPAN = 24  # chunks; segments this long are halved, which evens out the load
# Each program adds up the summaries of the segments before its own, which grows with the square of their number.
MOST_SEGMENTS = 256


class _Plan(NamedTuple):
    blocks: int
    segments: int
    sizes: tuple[int, int, int]  # the kernels' length, segments and span
    parameters: list[Tensor | None]  # A, D, delta_bias, delta_weight and orders
    constants: tuple  # the kernels' arguments from K to BLOCK
    key: tuple


def _plan(scan: Scan, *others: Tensor) -> _Plan:
    (batch, length, slots, width), (directions, _, size) = scan.u.shape, scan.A.shape
    blocks, chunks = -(-width // BLOCK), -(-length // CHUNK)
    segments = -(-PROGRAMS // max(batch * slots * blocks, 1))
    segments = min(2 * segments if chunks >= LONG_SPAN * segments else segments, MOST_SEGMENTS)
    span = max(-(-chunks // segments), 1 if size == 1 else 2)  # a summary is twice as large as a chunk's state
    segments = -(-chunks // span)
    parameters = [x if x is None else x.contiguous() for x in (scan.A, scan.D, scan.delta_bias, scan.delta_weight)]
    constants = (directions, width, size, scan.rank, scan.ways, scan.softplus, scan.u.dtype == torch.bfloat16, BLOCK)
    key = constants, fingerprint(scan.u, scan.delta, scan.B, scan.C, *parameters, *others)
    # A CUDA graph makes its own orders, since it may outlive those in the cache.
    orders = _orders.__wrapped__ if scan.u.is_cuda and torch.cuda.is_current_stream_capturing() else _orders
    parameters.append(orders(scan.ways, scan.height, length, scan.u.device))
    return _Plan(blocks, segments, (length, segments, span), parameters, constants, key)


@lru_cache(maxsize=64)
def _orders(ways: int, height: int, length: int, device: torch.device) -> Tensor | None:
    """Padded with -1 to whole chunks, at the start for reversed ways, so that twins' chunks hold the same pixels."""
    if ways == FORWARD:
        return None
    forward_ways = F.pad(pixel_orders(ways, height, length, device)[: ways // 2], (0, -length % CHUNK), value=-1)
    return torch.cat([forward_ways, forward_ways.flip(1)]).int()


def _view(tensor: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    return tensor, tensor.stride()


def _summaries(scan: Scan, plan: _Plan, values: Tensor, coefficients: Tensor, backward: bool) -> Tensor:
    (batch, _, directions, size), (A, _, bias, weight, orders) = scan.B.shape, plan.parameters
    summaries = values.new_empty(batch, directions, plan.segments, 2 * size + 1, scan.u.shape[3], dtype=torch.float32)
    if plan.segments > 1:
        launch(
            "summarise", (plan.key, backward), batch * directions * plan.segments * plan.blocks,
            _view(values), _view(coefficients), _view(scan.delta), A, bias, weight, orders, summaries,
            *plan.sizes, *plan.constants, backward,
        )  # fmt: skip
    return summaries


def _walk(name: str, scan: Scan, plan: _Plan, maps: tuple[Tensor, ...], *buffers: Tensor | int) -> None:
    views = [_view(x) for x in (scan.u, scan.delta, scan.B, scan.C, *maps)]
    programs = scan.u.shape[0] * scan.u.shape[2] * plan.segments * plan.blocks
    for turn in range(2 if scan.ways == CROSS else 1):
        launch(name, plan.key, programs, *views, *plan.parameters, *buffers, *plan.sizes, turn, *plan.constants)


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
    plan = _plan(scan)
    with torch.cuda.device_of(scan.u):
        summaries = _summaries(scan, plan, scan.u, scan.B, backward=False)
        y, states = empty_outputs(scan)
        _walk("forward", scan, plan, (y,), summaries, states)
    return y, states


def backward(scan: Scan, states: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    plan, (batch, length, directions, size), rank = _plan(scan, states, grad), scan.B.shape, scan.rank
    exact = torch.are_deterministic_algorithms_enabled()
    copies = (plan.blocks, batch * plan.segments) if exact else (1, 1)
    with torch.cuda.device_of(scan.u):
        summaries = _summaries(scan, plan, grad, scan.C, backward=True)
        d_u = torch.empty_like(scan.u)
        d_delta = scan.delta.new_empty(0) if rank else torch.empty_like(scan.delta)
        per_pixel = states.new_zeros(batch * copies[0], length, directions, rank + 2 * size)
        per_channel = states.new_zeros(copies[1] * directions, rank + size + 2, scan.u.shape[3])
        _walk("backward", scan, plan, (grad, d_u, d_delta), summaries, states, per_pixel, per_channel, *copies)
    if exact:
        per_pixel = per_pixel.unflatten(0, (batch, copies[0])).sum(1)
        per_channel = per_channel.unflatten(0, (copies[1], directions)).sum(0)
    return d_u, d_delta, per_pixel.to(scan.B.dtype), per_channel
