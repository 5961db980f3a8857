"""The CPU backend: hands a scan's tensors to the Numba kernels. `kernel_op` describes the four functions."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .cpu import scan as kernels
from .cpu.launch import thread_count
from .cpu.simd import LANES
from .problem import Scan, pixel_orders


@lru_cache(maxsize=16)
def walking_orders(ways: int, height: int, length: int) -> np.ndarray:
    return pixel_orders(ways, height, length, "cpu").numpy().astype(np.uint32)


def _in_vectors(tensor: Tensor) -> np.ndarray:
    """Contiguous float32, with the last axis padded to whole vectors."""
    if padding := -tensor.shape[-1] % LANES:
        tensor = F.pad(tensor, (0, padding))
    return tensor.detach().to(torch.float32, memory_format=torch.contiguous_format).contiguous().numpy()


def _arguments(scan: Scan) -> tuple:
    """What both kernels begin with. The last is the number of parts that the channels are split in."""
    directions, width, _ = scan.A.shape
    batch, length, slots, _ = scan.u.shape
    return (
        _in_vectors(scan.u),
        scan.delta.detach().float().numpy() if scan.rank else _in_vectors(scan.delta),
        _in_vectors(scan.A.transpose(1, 2)),
        scan.B.detach().float().numpy(),
        scan.C.detach().float().numpy(),
        _in_vectors(torch.zeros(directions, width) if scan.D is None else scan.D),
        _in_vectors(torch.zeros(directions, width) if scan.delta_bias is None else scan.delta_bias),
        _in_vectors(torch.zeros(directions, 0, width) if scan.delta_weight is None else scan.delta_weight),
        scan.softplus,
        walking_orders(scan.ways, scan.height, length),
        min(-(-width // LANES), -(-thread_count() // max(batch * slots, 1))),
    )


def _states_shape(scan: Scan, width: int) -> tuple[int, ...]:
    batch, length = scan.u.shape[:2]
    return batch, scan.A.shape[0], (length + kernels.CHUNK - 1) // kernels.CHUNK, scan.A.shape[2], width


def _floats(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32)


def _trimmed(tensor: Tensor, scan: Scan, dtype: torch.dtype = torch.float32) -> Tensor:
    return tensor[..., : scan.u.shape[3]].to(dtype).contiguous()


def empty_outputs(scan: Scan) -> tuple[Tensor, Tensor]:
    states = scan.u.new_empty(_states_shape(scan, scan.u.shape[3]), dtype=torch.float32)
    return scan.u.new_empty(scan.u.shape, dtype=scan.output_dtype), states


def empty_gradients(scan: Scan) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    directions, width, size = scan.A.shape
    return (
        scan.u.new_empty(scan.u.shape),
        scan.delta.new_empty(0 if scan.rank else scan.delta.shape),
        scan.B.new_empty(*scan.B.shape[:3], scan.rank + 2 * size, dtype=torch.float32),
        scan.A.new_empty(directions, scan.rank + size + 2, width, dtype=torch.float32),
    )


def forward(scan: Scan) -> tuple[Tensor, Tensor]:
    arguments = _arguments(scan)
    y = _floats(*arguments[0].shape)
    states = _floats(*_states_shape(scan, y.shape[3]))
    kernels.forward(*arguments, y.numpy(), states.numpy())
    return _trimmed(y, scan, scan.output_dtype), _trimmed(states, scan)


def backward(scan: Scan, states: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    arguments = _arguments(scan)
    batch, length, directions, size = scan.B.shape
    parts = arguments[-1]
    d_u = _floats(*arguments[0].shape)
    width = d_u.shape[3]
    d_delta = _floats(batch, length, directions, 0 if scan.rank else width)
    per_pixel = _floats(parts, batch, length, directions, scan.rank + 2 * size)
    per_channel = _floats(batch, directions, scan.rank + size + 2, width).zero_()
    outputs = (d_u, d_delta, per_pixel, per_channel)
    kernels.backward(*arguments, _in_vectors(states), _in_vectors(grad), *(x.numpy() for x in outputs))
    return (
        _trimmed(d_u, scan, scan.u.dtype),
        scan.delta.new_empty(0) if scan.rank else _trimmed(d_delta, scan, scan.delta.dtype),
        per_pixel.sum(0) if parts > 1 else per_pixel[0],
        _trimmed(per_channel.sum(0), scan),
    )
