"""The short convolution that comes before each of Vision Mamba's scans."""

from torch import Tensor
from torch.nn import functional as F

from ..errors import InputError
from .backends import VARIABLE, scan_backend


def _with_causal_conv1d(u: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    try:
        from causal_conv1d import causal_conv1d_fn
    except ImportError as error:
        raise InputError(f"{VARIABLE}=mamba_ssm cannot run a Vision Mamba layer: {error}.") from error
    forward, backward = (
        causal_conv1d_fn(x.mT.contiguous(), weight[way], bias[way], activation="silu").mT
        for way, x in enumerate([u, u.flip(1)])
    )
    return forward, backward.flip(1)


def bidirectional_conv(u: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """SiLU of a causal depthwise convolution of `u` [batch, L, E], walking forward and walking backward.

    `weight` is [2, E, width], whose last tap meets the present token, and `bias` [2, E]. Results are in token order.
    """
    if scan_backend(u.device.type) == "mamba_ssm":
        return _with_causal_conv1d(u, weight, bias)
    channels = weight.shape[1]
    reach = weight.shape[2] - 1
    row = u.contiguous()[:, None].permute(0, 3, 1, 2)  # as a channels-last map, which has the fastest kernels
    forward, backward = (
        F.conv2d(row, taps[:, None, None], bias[way], padding=(0, reach), groups=channels).permute(0, 2, 3, 1)[:, 0]
        for way, taps in enumerate([weight[0], weight[1].flip(1)])
    )
    return F.silu(forward[:, : u.shape[1]]), F.silu(backward[:, reach:])
