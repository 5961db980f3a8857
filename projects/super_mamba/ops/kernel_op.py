"""The Numba and Triton kernels as one PyTorch operator, so autograd, torch.compile and FLOP counting all see it.

A kernel backend is a module with four functions:

- `forward(scan)` gives the output, and the state after each chunk of steps, [batch, K, chunks, N, E].
- `backward(scan, states, grad)` recomputes each chunk from those states. It gives the gradients of `u`; of a `delta`
  with a value for each channel (else an empty tensor); of a low-rank `delta`, B and C, packed as
  [batch, L, K, R + 2N]; and of `delta_weight`, A, D and `delta_bias`, packed as [K, R + N + 2, E].
- `empty_outputs(scan)` and `empty_gradients(scan)` give tensors with the same shapes, types and strides.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.flop_counter import register_flop_formula

from .backends import backend_module
from .problem import Scan

_SCAN = (
    "Tensor u, Tensor delta, Tensor A, Tensor B, Tensor C, Tensor? D, Tensor? delta_bias, Tensor? delta_weight, "
    "bool softplus, int ways, SymInt height"
)
_library = torch.library.Library("super_mamba", "DEF")
_library.define(f"scan({_SCAN}, str backend) -> (Tensor, Tensor)")
_library.define(f"scan_backward({_SCAN}, str backend, Tensor states, Tensor grad) -> (Tensor, Tensor, Tensor, Tensor)")
_library.impl("scan", lambda *args: backend_module(args[11]).forward(Scan(*args[:11])), "CompositeExplicitAutograd")
_library.impl(
    "scan_backward",
    lambda *args: backend_module(args[11]).backward(Scan(*args[:11]), *args[12:]),
    "CompositeExplicitAutograd",
)


@torch.library.register_fake("super_mamba::scan")
def _forward_shapes(*args: Any) -> tuple[Tensor, Tensor]:
    return backend_module(args[11]).empty_outputs(Scan(*args[:11]))


@torch.library.register_fake("super_mamba::scan_backward")
def _backward_shapes(*args: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return backend_module(args[11]).empty_gradients(Scan(*args[:11]))


class KernelScan(torch.autograd.Function):
    """The operator with its gradient. `torch.library.register_autograd` would cost more than a small scan takes."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, Tensor]:
        y, states = torch.ops.super_mamba.scan.default(*args)
        ctx.save_for_backward(*args[:8], states)
        ctx.settings = args[8:]
        ctx.mark_non_differentiable(states)
        ctx.set_materialize_grads(False)
        return y, states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor | None, ...]:
        *tensors, states = ctx.saved_tensors
        scan = Scan(*tensors, *ctx.settings[:3])
        d_u, d_delta, per_pixel, per_channel = torch.ops.super_mamba.scan_backward.default(
            *tensors, *ctx.settings, states, grad
        )
        rank = scan.rank
        size = scan.A.shape[2]
        d_low_rank, d_B, d_C = per_pixel.split_with_sizes([rank, size, size], 3)
        return (
            d_u,
            d_low_rank if rank else d_delta,
            per_channel[:, rank : rank + size].transpose(1, 2),
            d_B,
            d_C,
            None if scan.D is None else per_channel.select(1, -2),
            None if scan.delta_bias is None else per_channel.select(1, -1),
            per_channel[:, :rank] if rank else None,
            *[None] * len(ctx.settings),
        )


@register_flop_formula(torch.ops.super_mamba.scan, get_raw=True)
def _flops(*args: Any, **_: Any) -> int:
    """Twice the multiply-adds: 9 a state and 1 for the skip term, as VMamba counts, and the step projection."""
    scan = Scan(*args[:11])
    directions, width, size = scan.A.shape
    return 2 * scan.u.shape[0] * scan.u.shape[1] * directions * width * (9 * size + 1 + scan.rank)
