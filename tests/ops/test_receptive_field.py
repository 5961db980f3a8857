import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from super_mamba.models.layers.rfaconv import RFAConv


def results(layer, x):
    y = layer(x)
    pattern = torch.arange(y.numel(), dtype=y.dtype).sin().view(y.shape)
    return [y, *torch.autograd.grad((y * pattern).sum(), [x, *layer.parameters()]), *layer.buffers()]


@given(st.sampled_from([1, 3, 6, 8, 17]), st.integers(3, 9), st.integers(3, 40), st.integers(1, 2), st.booleans())
def test_the_kernels_equal_standard_operators_in_float64(channels, height, width, stride, training):
    torch.manual_seed(width)
    layer, x = RFAConv(channels, 5, 3, stride).train(training), torch.randn(3, channels, height, width) * 2 + 1
    layer.feature_norm.bias.data.normal_()
    expected = results(copy.deepcopy(layer).double(), x.double().requires_grad_())
    for actual, wanted in zip(results(layer, x.requires_grad_()), expected, strict=True):
        assert (actual - wanted).abs().max() <= 2e-4 * wanted.abs().max()


@pytest.mark.parametrize("brightness", [1, 1000])
def test_bfloat16_stays_close_however_sharp_the_softmax(brightness):
    torch.manual_seed(0)
    layer, x = RFAConv(8, 16, 3, 2), (torch.randn(2, 8, 40, 40) * brightness).requires_grad_()
    expected = results(layer, x)
    with torch.autocast("cpu"):
        actual = results(layer, x)
    assert (actual[0] - expected[0]).norm() < 0.02 * expected[0].norm()
    assert all(each.isfinite().all() for each in actual)
