"""Layers against their definitions."""

import pytest
import torch
from torch.nn import functional as F

from scan_cases import on_backends
from super_mamba.models import FEMBiFPN, SuperMamba
from super_mamba.models.layers import vss
from super_mamba.models.layers.attention import SpatialAttention, SqueezeExcitation
from super_mamba.models.layers.fem import FEM
from super_mamba.models.layers.rfaconv import RFAConv
from super_mamba.models.necks.fem_bifpn import BiFPNLayer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("channels", "stride"), [(1, 2), (5, 2), (3, 1)])
def test_rfaconv_equals_the_tiled_original(channels, stride):
    layer, x = RFAConv(channels, 7, 3, stride).double(), torch.randn(2, channels, 11, 14).double()
    logits = F.conv2d(F.avg_pool2d(x, 3, stride, 1), layer.attention.t().reshape(-1, 1, 1, 1), groups=channels)
    features = F.conv2d(x, layer.filters.transpose(0, 1).reshape(-1, 1, 3, 3), None, stride, 1, groups=channels)
    features = F.batch_norm(features, None, None, training=True, eps=1e-3).relu()
    weighted = logits.unflatten(1, (channels, 9)).softmax(2).flatten(1, 2) * features
    kernel = layer.mix.view(7, 3, 3, channels).permute(0, 3, 1, 2)
    mixed = F.conv2d(F.pixel_shuffle(weighted, 3), kernel, stride=3)
    torch.testing.assert_close(layer(x), F.silu(F.batch_norm(mixed, None, None, training=True, eps=1e-3)))


def test_spatial_attention_worked_case():
    layer = SpatialAttention()
    layer.load_state_dict({"conv.weight": torch.tensor([3.0, -2.0]).view(1, 2, 1, 1), "conv.bias": torch.zeros(1)})
    # The mean is 2 and the maximum 3, so the gate is sigmoid(0).
    assert layer(torch.tensor([[[[1.0, 3.0]]]])).flatten().tolist() == [0.5, 1.5]


def test_squeeze_excitation_gives_each_channel_one_weight():
    x = torch.rand(2, 3, 4, 32) + 1
    weights = SqueezeExcitation(32)(x) / x
    torch.testing.assert_close(weights, weights[:, :1, :1].expand_as(x))
    assert 0 < weights.min() < weights.max() < 1


def test_fem_sees_six_pixels_away():
    x = torch.randn(1, 64, 21, 21, requires_grad=True)
    FEM(64, 32).eval()(x)[0, :, 10, 10].sum().backward()
    rows, columns = x.grad[0].abs().sum(0).nonzero().t()
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (4, 16, 4, 16)


def test_every_bifpn_output_hears_every_input():
    maps = [torch.randn(1, 8, size, size, requires_grad=True) for size in (13, 7, 4)]
    for output, source in zip(BiFPNLayer(3, 8).eval()(maps), maps, strict=True):
        assert output.shape == source.shape
        assert all(grad.any() for grad in torch.autograd.grad(output.sum(), maps, retain_graph=True))


@pytest.mark.parametrize("gated", [True, False])
def test_a_vss_block_sees_the_whole_map(gated):
    x = torch.randn(1, 6, 7, 16, requires_grad=True)
    vss.VSSBlock(16, gated=gated)(x)[0, 3, 3].square().sum().backward()
    assert x.grad.abs().sum(3).all()


@on_backends("numba:cpu", "torch:cpu", "triton:cuda", "torch:cuda")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("size", [1, 16])
def test_extreme_values_under_autocast(device, dtype, size, monkeypatch):
    """4,096 steps, with the scan's input up to 50, steps of ±11 before the softplus, and B and C of ±20."""
    block, real_scan, peaks = vss.VSSBlock(32, size).to(device), vss.cross_scan, []
    block.scan.delta_bias.data.uniform_(-11, 11)

    def stretched(u, delta, A, B, C, *parameters):
        u, B, C = (x * (peak / x.detach().abs().max()) for x, peak in ((u, 50), (B, 20), (C, 20)))
        y = real_scan(u, delta, A, B, C, *parameters)
        peaks.append(y.abs().max())
        return y

    monkeypatch.setattr(vss, "cross_scan", stretched)
    x, grad = (torch.rand(2, 1, 64, 64, 32, device=device) * 2 - 1).unbind()
    x, results = (50 * x).requires_grad_(), []
    for mixed in (False, True):
        with torch.autocast(device, dtype, enabled=mixed):
            y = block(x)
        results.append([y.float(), *torch.autograd.grad(y, [x, *block.parameters()], (grad / 16).to(y))])
    assert peaks[0] > 10_000
    for exact, mixed in zip(*results, strict=True):
        assert (mixed - exact).norm() < (0.1 if dtype == torch.bfloat16 else 0.03) * exact.norm()


@on_backends("numba:cpu", "torch:cpu", "triton:cuda")
def test_sums_past_float16_stay_finite(device):
    layer = vss.SS2D(16).to(device)
    layer.D.data.uniform_(1e6, 2e6)
    with torch.autocast(device, torch.float16):
        assert layer(torch.randn(1, 8, 8, 16, device=device)).isfinite().all()


def test_dense_convolutions_keep_the_shapes_and_all_learn():
    backbone, neck = SuperMamba(1, widths=[16] * 4, local_indices=[1, 2]), FEMBiFPN([16] * 3, 8, dense=True)
    maps = neck(backbone(torch.randn(2, 1, 64, 96)))
    assert [x.shape[1:] for x in maps] == [(8, 8, 12), (8, 4, 6), (8, 2, 3)]
    sum((x * torch.randn_like(x)).sum() for x in maps).backward()
    added = [stage.entry[1].conv for stage in backbone.stages[1:3]] + [neck.layers[0].top_down[0].pointwise]
    assert all(each.conv.kernel_size == (3, 3) and each.conv.weight.grad.any() for each in added)
