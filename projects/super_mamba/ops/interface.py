"""The scans that models and users call. State and sums are float32, whatever the inputs' type or autocast."""

from math import lcm

import torch
from torch import Tensor
from torch.nn import functional as F

from . import torch_scan
from .backends import backend_module, scan_backend
from .kernel_op import KernelScan
from .problem import BOTH_WAYS, CROSS, FORWARD, Scan


def _check_shapes(scan: Scan) -> None:
    """The kernels index memory unchecked, so nothing of a wrong shape may reach them."""
    if scan.A.ndim != 3 or scan.u.ndim != 4 or scan.delta.ndim != 4 or 0 in (*scan.A.shape, scan.u.shape[1]):
        raise ValueError("A scan needs inputs with the documented axes, and at least one step, channel and state")
    batch, length = scan.u.shape[:2]
    directions, width, size = scan.A.shape
    if scan.ways != FORWARD:
        directions = scan.ways
    expected = (
        (batch, length, 1 if scan.ways == CROSS else directions, width),
        (batch, length, directions, scan.rank or width),
        (directions, width, size),
        (batch, length, directions, size),
        (batch, length, directions, size),
        (directions, width),
        (directions, width),
        (directions, scan.rank, width),
    )
    for name, tensor, shape in zip(Scan._fields, scan, expected, strict=False):
        if isinstance(tensor, Tensor) and (tensor.shape != shape or tensor.device != scan.u.device):
            raise ValueError(
                f"{name} does not fit the scan's other inputs: it is {tuple(tensor.shape)} on {tensor.device}, "
                f"and should be {shape} on {scan.u.device}"
            )


def _run(scan: Scan, with_state: bool = False) -> tuple[Tensor, Tensor | None]:
    """The output, and if asked for, the final state [batch, K, E, N]."""
    _check_shapes(scan)
    device_type = scan.u.device.type
    backend = scan_backend(device_type)
    if backend in ("numba", "triton"):
        y, states = KernelScan.apply(*scan, backend)
        return y, states[:, :, -1].transpose(2, 3).clone() if with_state else None
    with torch.autocast(device_type, enabled=False):
        y, state = (torch_scan if backend == "torch" else backend_module(backend)).run(scan)
    return y, state.detach()


def _widened(parameter: Tensor) -> Tensor:
    return parameter if parameter.dtype.itemsize >= 4 else parameter.float()


def cross_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, delta_bias: Tensor, delta_weight: Tensor
) -> Tensor:
    """SS2D's core: scan a map by rows, by columns and each in reverse, and sum the four outputs.

    Args:
        u: [batch, height, width, E]
        delta: [batch, height, width, 4, R]. The step is softplus(delta @ delta_weight + delta_bias).
        A: [4, E, N]
        B, C: [batch, height, width, 4, N]
        D, delta_bias: [4, E]
        delta_weight: [4, R, E]

    Returns:
        [batch, height, width, E], in the type of `u`, or float32 for float16.
    """
    batch, height, width, channels = u.shape
    A, D, delta_bias, delta_weight = map(_widened, (A, D, delta_bias, delta_weight))
    delta = delta.flatten(1, 2)
    B = B.flatten(1, 2)
    C = C.flatten(1, 2)
    pixels = u.reshape(batch, height * width, 1, channels)
    return _run(Scan(pixels, delta, A, B, C, D, delta_bias, delta_weight, True, CROSS, height))[0].reshape(u.shape)


def bidirectional_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, delta_bias: Tensor, delta_weight: Tensor
) -> Tensor:
    """Vision Mamba's core: scan `u[:, :, 0]` forward and `u[:, :, 1]` backward, and sum the two outputs.

    `u` is [batch, L, 2, E] and the result [batch, L, E], both in token order. The other arguments are those of
    `cross_scan`, with L for height and width, and 2 directions for 4.
    """
    A, D, delta_bias, delta_weight = map(_widened, (A, D, delta_bias, delta_weight))
    y = _run(Scan(u, delta, A, B, C, D, delta_bias, delta_weight, True, BOTH_WAYS, 1))[0]
    return y[:, :, 0] + y[:, :, 1]


def _by_group(name: str, matrix: Tensor, u: Tensor) -> Tensor:
    """Any of mamba-ssm's forms of B or C as [batch, L, groups, N]."""
    batch, dim, length = u.shape
    if matrix.ndim == 2:  # the same at every step, with a row for each channel
        return matrix.expand(batch, length, -1, -1)
    if matrix.ndim == 3:
        matrix = matrix[:, None]
    if matrix.ndim != 4 or dim % matrix.shape[1]:
        raise ValueError(
            f"{name} is {tuple(matrix.shape)}; it should be [batch, groups, N, L], and groups divide {dim}"
        )
    return matrix.permute(0, 3, 1, 2)


def selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """A drop-in for mamba-ssm's `selective_scan_fn`, for real values, on any device.

    Args:
        u, delta, z: [batch, dim, L]. The output is multiplied by SiLU(z).
        A: [dim, N]
        B, C: [batch, N, L], [batch, groups, N, L] or [dim, N]
        D, delta_bias: [dim]

    Returns:
        [batch, dim, L] in the type of `u`. With `return_last_state`, also the final state [batch, dim, N], which, as
        in mamba-ssm, carries no gradient.
    """
    if A.is_complex():
        raise ValueError("selective_scan takes real values only, and A is complex")
    if u.ndim != 3 or delta.shape != u.shape or A.ndim != 2:
        shapes = ", ".join(str(tuple(x.shape)) for x in (u, delta, A))
        raise ValueError(f"u and delta should both be [batch, dim, L], and A [dim, N]; they are {shapes}")
    B = _by_group("B", B, u)
    C = _by_group("C", C, u)
    groups = lcm(B.shape[2], C.shape[2])
    if B.shape[2] != C.shape[2]:
        B, C = (x.repeat_interleave(groups // x.shape[2], 2) for x in (B, C))
    grouped_u, delta = (x.unflatten(1, (groups, -1)).permute(0, 3, 1, 2) for x in (u, delta))
    A = _widened(A).unflatten(0, (groups, -1))
    D, delta_bias = (None if x is None else _widened(x).unflatten(0, (groups, -1)) for x in (D, delta_bias))
    scan = Scan(grouped_u, delta, A, B, C, D, delta_bias, None, delta_softplus, FORWARD, 1)
    y, state = _run(scan, return_last_state)
    y = y.permute(0, 2, 3, 1).flatten(1, 2)
    if z is not None:
        y = y * F.silu(z)
    y = y.to(u.dtype)
    return (y, state.flatten(1, 2)) if return_last_state and state is not None else y
