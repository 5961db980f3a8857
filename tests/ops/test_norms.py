import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from super_mamba.ops.norms import layer_norm, norm_and_activate


def results(function, x, norm=None):
    y = function(x.requires_grad_())
    pattern = torch.arange(y.numel()).sin().view(y.shape).bfloat16().to(y.dtype)
    return [
        y,
        *torch.autograd.grad(y, [x, *(norm.parameters() if norm else ())], pattern),
        *(norm.buffers() if norm else ()),
    ]


def assert_near(actual, expected, dtype):
    for found, wanted in zip(actual, expected, strict=True):
        assert (found - wanted).abs().max() <= (1e-4 if dtype == torch.float32 else 2e-2) * wanted.abs().max()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@given(st.sampled_from([3, 8, 12, 16, 40, 64]), st.integers(1, 9), st.sampled_from([None, nn.ReLU(), nn.SiLU()]))
def test_batch_norm_equals_pytorchs_in_float64(dtype, channels, height, activation):
    torch.manual_seed(height)
    norm, x = nn.BatchNorm2d(channels), (torch.randn(4, channels, height, 4) * 3 + 20).to(dtype)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    exact = copy.deepcopy(norm).double()
    expected = results(nn.Sequential(exact, activation or nn.Identity()), x.double(), exact)
    actual = results(lambda x: norm_and_activate(x, norm, activation), x, norm)
    assert "_BatchNorm" in actual[0].grad_fn.name()
    assert_near(actual, expected, dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@given(st.integers(1, 5), st.integers(1, 40))
def test_layer_norm_equals_pytorchs_in_float64(dtype, vectors, length):
    torch.manual_seed(length)
    x = (torch.randn(length, 2, 16 * vectors) * 3 + 20).to(dtype).transpose(0, 1)
    expected = results(lambda x: F.layer_norm(x, x.shape[2:]), x.double())
    assert_near(results(lambda x: layer_norm(x, 16 * vectors), x), expected, dtype)
