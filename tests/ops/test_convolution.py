from contextlib import nullcontext
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from super_mamba.engine.optimization import AutocastOptimWrapper
from super_mamba.ops import use_scan_backend
from super_mamba.ops.convolution import KernelConvolutions, convolve_3x3

vectors = st.integers(1, 5).map(lambda count: 16 * count)
sides = st.integers(1, 23)


def with_gradients(function, *inputs):
    y = function(*(x.requires_grad_() for x in inputs))
    return y, *torch.autograd.grad(y, inputs, torch.arange(y.numel()).sin().view(y.shape).to(y.dtype))


def used_kernels(y):
    pending = [y.grad_fn]
    for node in pending:
        pending += [earlier for earlier, _ in node.next_functions if earlier]
    return any(node.name() == "_ConvolutionBackward" for node in pending)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@given(st.integers(1, 5), vectors, vectors, sides, sides)
def test_the_convolution_and_its_gradients_equal_pytorchs_in_float64(
    stride, layout, batch, inputs, outputs, rows, columns
):
    torch.manual_seed(rows)
    x = (torch.randn(batch, inputs, rows, columns) + 1).contiguous(memory_format=layout)
    arguments = x, torch.randn(outputs, inputs, 3, 3), torch.randn(outputs)
    expected = with_gradients(lambda *args: F.conv2d(*args, stride, 1), *(x.double() for x in arguments))
    actual = with_gradients(lambda *args: convolve_3x3(*args, stride), *arguments)
    for found, wanted in zip(actual, expected, strict=True):
        assert found.shape == wanted.shape
        assert (found - wanted).abs().max() <= 1e-4 * max(wanted.abs().max(), 1)


@pytest.mark.parametrize(
    ("settings", "is_ours"),
    [
        ({}, True),
        (dict(stride=2), True),
        (dict(bias=False), True),
        (dict(stride=3), False),
        (dict(stride=(1, 2)), False),
        (dict(padding=0), False),
        (dict(padding="same"), False),
        (dict(padding_mode="reflect"), False),
        (dict(dilation=2), False),
        (dict(groups=2), False),
        (dict(kernel_size=(3, 1)), False),
        (dict(out_channels=24), False),
        (dict(in_channels=3), False),
        (dict(dtype=torch.float64), False),
        (dict(dtype=torch.bfloat16), False),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_any_convolution_gives_the_same_in_the_context(settings, is_ours, layout):
    conv = nn.Conv2d(**dict(in_channels=32, out_channels=32, kernel_size=3, padding=1) | settings)
    x = torch.randn(max(torch.get_num_threads(), 2), conv.in_channels, 33, 32, dtype=conv.weight.dtype)
    x = x.contiguous(memory_format=layout)
    with KernelConvolutions():
        y = conv(x)
    assert used_kernels(y) == is_ours
    torch.testing.assert_close(y, conv(x), atol=1e-4, rtol=1e-4, check_stride=True)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_layer_may_change_the_output_in_place(stride):
    model = nn.Sequential(nn.Conv2d(16, 16, 3, stride, 1, bias=False), nn.SiLU(inplace=True))
    x = torch.randn(max(torch.get_num_threads(), 2), 16, 32, 32)
    expected = with_gradients(model, x)
    with KernelConvolutions():
        torch.testing.assert_close(with_gradients(model, x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: partial(checkpoint, model, use_reentrant=True),
        lambda model: partial(checkpoint, model, use_reentrant=False),
        partial(torch.compile, backend="aot_eager", fullgraph=True),
    ],
    ids=["reentrant checkpoint", "checkpoint", "compile"],
)
def test_checkpointed_and_compiled_models_train_in_the_context(wrap):
    model = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1), nn.SiLU(), nn.Conv2d(16, 16, 3, 2, 1))
    x = torch.randn(max(torch.get_num_threads(), 2), 16, 32, 32, requires_grad=True)
    with KernelConvolutions():
        y = wrap(model)(x)
    y.sum().backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad(model(x).sum(), x)[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("precision", "backend", "is_ours"), [("fp32", None, True), ("bf16", None, False), ("fp32", "torch", False)]
)
def test_training_in_float32_takes_the_kernels_unless_they_are_turned_off(precision, backend, is_ours):
    model = nn.Conv2d(16, 16, 3, padding=1)
    wrapper = AutocastOptimWrapper(torch.optim.SGD(model.parameters()), precision)
    with use_scan_backend(backend) if backend else nullcontext(), wrapper.optim_context(model):
        assert used_kernels(model(torch.randn(max(torch.get_num_threads(), 2), 16, 32, 32))) == is_ours
