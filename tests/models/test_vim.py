"""Vision Mamba's layer and encoder, and the fusion with GELAN."""

import pytest
import torch
from torch.nn import functional as F

from detectors import as_if_trained, detector
from scan_cases import on_backends
from super_mamba.apis.cost import count_parameters
from super_mamba.models import VimEncoder, VimPyramid
from super_mamba.models.layers.bimamba import BiMamba


def one_way(layer, way, u):
    """Mamba over the tokens [length, E], one at a time."""
    past, state, outputs = torch.zeros_like(layer.conv_weight[way]), torch.zeros_like(layer.A_log[way]), []
    for token in u:
        past = torch.cat([past[:, 1:], token[:, None]], 1)
        x = F.silu((past * layer.conv_weight[way]).sum(1) + layer.conv_bias[way])
        low_rank, B, C = (layer.control_projs[way].weight @ x).split(layer.control_sizes)
        step = F.softplus(low_rank @ layer.delta_weight[way] + layer.delta_bias[way])[:, None]
        state = (-step * layer.A_log[way].exp()).exp() * state + step * B * x[:, None]
        outputs.append(state @ C + layer.D[way] * x)
    return torch.stack(outputs)


@on_backends("numba:cpu", "torch:cpu", "triton:cuda", "mamba_ssm:cuda")
@pytest.mark.parametrize("length", [1, 3, 21])
def test_the_layer_equals_a_float64_loop(device, length, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    layer, x = BiMamba(24).double(), torch.randn(length, 24).double()
    layer.delta_bias.data += 4  # steps large enough for the state to matter
    u, gate = layer.in_proj(x / (x.square().mean(1, keepdim=True) + 1e-5).sqrt() * layer.norm.weight).chunk(2, 1)
    expected = x + layer.out_proj((one_way(layer, 0, u) + one_way(layer, 1, u.flip(0)).flip(0)) / 2 * F.silu(gate))
    expected = [expected, *torch.autograd.grad(expected.square().sum(), layer.parameters(), materialize_grads=True)]
    actual = layer.float().to(device)(x[None].to(device))[0]
    actual = [actual, *torch.autograd.grad(actual.square().sum(), layer.parameters())]
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5, check_dtype=False, check_device=False)


def test_sizes_are_the_originals():
    assert count_parameters(BiMamba(192)) == 282_048
    assert VimEncoder(width=16, depth=1)(torch.zeros(1, 3, 224, 224))[1].shape == (1, 16, 27, 27)


def test_positions_stretch_to_any_aspect():
    encoder = VimEncoder(in_channels=1, width=2, depth=0)
    encoder.norm = torch.nn.Identity()
    torch.nn.init.zeros_(encoder.patches.bias)
    encoder.positions.data = torch.stack(torch.meshgrid(*[(torch.arange(27) + 0.5) / 27] * 2, indexing="ij"), 2)
    down, across = encoder(torch.zeros(1, 1, 48, 408))[1][0]
    torch.testing.assert_close(down[:, 0], (torch.arange(5) + 0.5) / 5, rtol=0, atol=0.01)
    torch.testing.assert_close(across[0], (torch.arange(50) + 0.5) / 50, rtol=0, atol=0.01)


def test_the_pyramid_has_each_stride():
    maps = VimPyramid(8, (4, 8, 16, 32), width=16, depth=1)(torch.zeros(2, 3, 64, 160))
    assert [x.shape[1:] for x in maps] == [(8, 64 // stride, 160 // stride) for stride in (4, 8, 16, 32)]


def test_soar_sees_further_than_convolutions_reach():
    def far_pixels_matter(name):
        backbone = as_if_trained(detector(name)).backbone
        image = torch.randn(1, 3, 32, 1536, requires_grad=True)
        backbone(image)[1][..., 0].sum().backward()
        return bool(image.grad[..., 1400:].any())

    assert far_pixels_matter("soar_t")
    assert not far_pixels_matter("yolov9_t")
