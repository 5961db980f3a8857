"""The scan on mamba-ssm's CUDA kernel, which needs each direction copied out with time as the last axis."""

import torch
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
from torch import Tensor

from .problem import BOTH_WAYS, CROSS, Scan


def _transposed(maps: Tensor, height: int) -> Tensor:
    return maps.unflatten(-1, (height, -1)).transpose(-1, -2).flatten(-2)


def _walked(directions: list[Tensor] | tuple[Tensor, ...], height: int) -> list[Tensor]:
    """Put the [batch, *, L] of each direction in its walking order."""
    if len(directions) == BOTH_WAYS:
        return [directions[0], directions[1].flip(-1)]
    rows, columns, rows_back, columns_back = directions
    return [rows, _transposed(columns, height), rows_back.flip(-1), _transposed(columns_back, height).flip(-1)]


def run(scan: Scan) -> tuple[Tensor, Tensor]:
    # The kernel has one type for inputs and output.
    u, delta, B, C = (x.to(scan.output_dtype).permute(0, 2, 3, 1) for x in (scan.u, scan.delta, scan.B, scan.C))
    if scan.ways == CROSS:
        both = torch.stack([u[:, 0], _transposed(u[:, 0], scan.height)], 1)
        u = torch.cat([both, both.flip(-1)], 1)
    elif scan.ways == BOTH_WAYS:
        u = torch.stack(_walked(u.unbind(1), scan.height), 1)
    if scan.ways in (BOTH_WAYS, CROSS):
        packed = torch.stack(_walked(torch.cat([delta, B, C], 2).unbind(1), scan.height), 1)
        delta, B, C = packed.split([delta.shape[2], B.shape[2], C.shape[2]], 2)
    if scan.delta_weight is not None:
        delta = scan.delta_weight.transpose(1, 2).to(delta.dtype) @ delta
    D, bias = (None if x is None else x.flatten() for x in (scan.D, scan.delta_bias))
    y, state = selective_scan_fn(
        u.flatten(1, 2), delta.flatten(1, 2), scan.A.flatten(0, 1), B, C, D, None, bias, scan.softplus, True
    )
    y = y.unflatten(1, scan.A.shape[:2])
    if scan.ways == CROSS:
        forward, backward = y.chunk(2, 1)
        rows, columns = (forward + backward.flip(-1)).unbind(1)
        y = (rows + _transposed(columns, y.shape[-1] // scan.height))[:, None]
    elif scan.ways == BOTH_WAYS:
        y = torch.stack(_walked(y.unbind(1), scan.height), 1)
    return y.permute(0, 3, 1, 2), state.unflatten(1, scan.A.shape[:2])
