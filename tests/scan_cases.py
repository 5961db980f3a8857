"""Random scan inputs, and float64 loops that share no code with the package."""

import pytest
import torch
from torch.nn import functional as F


def loop(u, delta, A, B, C, D, order):
    """One direction. u and delta are [batch, L, E]; B and C broadcast to [batch, L, E, N]."""
    h = u.new_zeros(len(u), *A.shape)
    u, delta, B, C = (x.unbind(1) for x in (u, delta, B, C))
    y = {}
    for t in order:
        h = (delta[t][..., None] * A).exp() * h + (delta[t] * u[t])[..., None] * B[t]
        y[t] = (h * C[t]).sum(-1) + D * u[t]
    return torch.stack([y[t] for t in sorted(y)], 1), h


def _summed_loops(inputs, orders, delta, A, B, C, D, delta_bias, delta_weight):
    total = 0
    for k, (u, order) in enumerate(zip(inputs, orders, strict=True)):
        step = F.softplus(delta[:, :, k] @ delta_weight[k] + delta_bias[k])
        total = total + loop(u, step, A[k], B[:, :, k, None], C[:, :, k, None], D[k], order)[0]
    return total


def cross_loop(u, delta, A, B, C, **parameters):
    _, height, width, _ = u.shape
    rows = [y * width + x for y in range(height) for x in range(width)]
    columns = [y * width + x for x in range(width) for y in range(height)]
    flat_u, delta, B, C = (x.flatten(1, 2) for x in (u, delta, B, C))
    orders = [rows, columns, rows[::-1], columns[::-1]]
    return _summed_loops([flat_u] * 4, orders, delta, A, B, C, **parameters).view(u.shape)


def bidirectional_loop(u, **others):
    tokens = list(range(u.shape[1]))
    return _summed_loops(u.unbind(2), [tokens, tokens[::-1]], **others)


def plain_loop(u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False, return_last_state=False):
    batch, dim, length = u.shape

    def per_channel(x):
        if x.ndim == 2:
            return x.expand(batch, length, -1, -1)
        x = x[:, None] if x.ndim == 3 else x
        return x.repeat_interleave(dim // x.shape[1], 1).permute(0, 3, 1, 2)

    delta = delta if delta_bias is None else delta + delta_bias[:, None]
    delta = F.softplus(delta) if delta_softplus else delta
    y, h = loop(u.mT, delta.mT, A, per_channel(B), per_channel(C), 0 if D is None else D, range(length))
    y = y.mT if z is None else y.mT * F.silu(z)
    return (y, h) if return_last_state else y


def _directional_inputs(u_shape, pixels, directions, size, rank, seed):
    torch.manual_seed(seed)
    channels = u_shape[-1]
    delta, B, C = torch.randn(*pixels, directions, rank + 2 * size).split([rank, size, size], -1)
    return dict(
        u=torch.randn(u_shape),
        delta=delta,
        A=-torch.randn(directions, channels, size).exp(),
        B=B,
        C=C,
        D=torch.randn(directions, channels),
        delta_bias=torch.empty(directions, channels).uniform_(-7, 1),
        delta_weight=torch.randn(directions, rank, channels) / rank**0.5,
    )


def cross_inputs(batch, height, width, channels, size, rank, seed=0):
    return _directional_inputs((batch, height, width, channels), (batch, height, width), 4, size, rank, seed)


def bidirectional_inputs(batch, length, channels, size, rank, seed=0):
    return _directional_inputs((batch, length, 2, channels), (batch, length), 2, size, rank, seed)


def plain_inputs(batch, dim, length, size, forms=("shared", "shared"), optional=("D", "z", "delta_bias"), seed=0):
    """`forms` gives B's and C's: "shared", "constant" or a number of groups."""
    torch.manual_seed(seed)
    shapes = {"shared": (batch, size, length), "constant": (dim, size)}
    B, C = (torch.randn(shapes.get(form, (batch, form, size, length))) for form in forms)
    extras = dict(D=torch.randn(dim), z=torch.randn(batch, dim, length), delta_bias=torch.rand(dim))
    return dict(
        u=torch.randn(batch, dim, length),
        delta=torch.rand(batch, dim, length) ** 4,
        A=-torch.randn(dim, size).exp(),
        B=B,
        C=C,
        **{name: extras[name] for name in optional},
    )


def output_and_gradients(function, inputs, device="cpu", dtype=None, **options):
    leaves = {name: x.detach().to(device, dtype).requires_grad_() for name, x in inputs.items()}
    y = function(**leaves, **options)
    grad = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    gradients = torch.autograd.grad(y, list(leaves.values()), grad.to(y), materialize_grads=True)
    return {"y": y.detach(), **dict(zip(leaves, gradients, strict=True))}


def assert_matches_loop(function, float64_loop, inputs, device="cpu", tolerance=1e-4, **options):
    """The worst error in the output and in each gradient, as a share of that tensor's largest value."""
    actual = output_and_gradients(function, inputs, device, **options)
    for name, expected in output_and_gradients(float64_loop, inputs, dtype=torch.float64, **options).items():
        assert actual[name].shape == expected.shape, name
        error = (actual[name].cpu().double() - expected).abs().max() / expected.abs().max().clamp(min=0.05)
        assert error < tolerance, f"{name} is off by {error:.1e}"


def on_backends(*names):
    """Run a test with the fixture `device` for each "backend:device"."""
    cases = [pytest.param(name, marks=[pytest.mark.gpu] if name.endswith("cuda") else []) for name in names]
    return pytest.mark.parametrize("device", cases, indirect=True)
