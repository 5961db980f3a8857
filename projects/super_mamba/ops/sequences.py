"""Copies of a scan's tensors in walking order, for the backends that cannot walk by index."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .problem import CROSS, FORWARD, Scan, pixel_orders


def _orders(scan: Scan) -> Tensor:
    return pixel_orders(scan.ways, scan.height, scan.u.shape[1], scan.u.device)


def _gather(tensor: Tensor, orders: Tensor) -> Tensor:
    return torch.stack([tensor[:, :, k % tensor.shape[2]].index_select(1, order) for k, order in enumerate(orders)], 2)


def to_sequences(scan: Scan) -> list[Tensor]:
    """u, delta, B and C as [batch, step, K, *], in at least float32."""
    tensors = [scan.u, scan.delta, scan.B, scan.C]
    if scan.ways != FORWARD:
        orders = _orders(scan)
        tensors = [_gather(tensor, orders) for tensor in tensors]
    return [tensor.to(torch.promote_types(scan.u.dtype, torch.float32)) for tensor in tensors]


def step_sizes(scan: Scan, delta: Tensor) -> Tensor:
    """[batch, step, K, E] from a stretch of the sequence `delta`."""
    if scan.delta_weight is not None:
        delta = torch.einsum("blkr,kre->blke", delta, scan.delta_weight.to(delta.dtype))
    if scan.delta_bias is not None:
        delta = delta + scan.delta_bias
    return F.softplus(delta) if scan.softplus else delta


def to_output(scan: Scan, y: Tensor, u: Tensor) -> Tensor:
    """Add the skip term to the sequences `y`, and return them to pixel order."""
    if scan.D is not None:
        y = y + scan.D * u
    if scan.ways != FORWARD:
        orders = _orders(scan)
        y = _gather(y, torch.zeros_like(orders).scatter(1, orders, orders[:1].expand_as(orders)))  # the inverses
    return (y.sum(2, keepdim=True) if scan.ways == CROSS else y).to(scan.output_dtype)
