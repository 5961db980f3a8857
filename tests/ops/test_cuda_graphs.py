"""Replayed work against the same work launched from Python."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from detectors import as_if_trained, batch, detector, losses
from super_mamba.engine.muon import MuonAdamW
from super_mamba.inference.torch_network import TorchNetwork
from super_mamba.ops.cuda_graphs import VARIABLE, is_recordable

MODELS = ["super-mamba_n", "super-mamba_n_obb", "paper", "soar_t", "vim_t", "yolov9_t", "yolov8_n"]


class UsersLayer(nn.Identity):
    pass


@pytest.fixture(autouse=True)
def replaying_with_exact_convolutions(monkeypatch):
    monkeypatch.setenv(VARIABLE, "1")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("name", MODELS)
def test_the_shipped_models_can_be_recorded(name):
    assert is_recordable(detector(name))


def test_a_model_that_works_in_python_is_not_recorded():
    hooked = nn.ReLU()
    hooked.register_forward_hook(lambda *_: None)
    for layer in (UsersLayer(), hooked, nn.SyncBatchNorm(4), nn.BatchNorm2d(4, momentum=None)):
        assert not is_recordable(nn.Sequential(nn.Conv2d(4, 4, 1), layer))


def _accumulate(model, steps):
    """Sum the gradients of `steps`, each of which is the sizes of the batches that come before one backward pass."""
    generator = torch.Generator().manual_seed(1)
    for sizes in steps:
        total = 0
        for size in sizes:
            data = batch([[10, 10, 40, 30]], [[30, 20, 50, 60]], size=size)
            data["inputs"] = [torch.randint(256, x.shape, generator=generator) for x in data["inputs"]]
            total = total + model.parse_losses(losses(model, data))[0]
        total.backward()
        with torch.no_grad():
            for x in model.parameters():
                x.mul_(0.98)  # so that a replay of stale weights shows
    gradients = torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None])
    return gradients, torch.cat([x.flatten().float() for x in model.buffers()])


def _assert_replay_is_plain_work(model, steps, monkeypatch):
    plain = copy.deepcopy(model)
    replayed = _accumulate(model, steps)
    monkeypatch.setenv(VARIABLE, "0")
    for actual, expected in zip(replayed, _accumulate(plain, steps), strict=True):
        assert (actual - expected).norm() < 2e-3 * expected.norm()
    assert plain.replayer.recording is None


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in MODELS if not name.endswith("obb")])
def test_replayed_steps_give_the_same_gradients_and_statistics(name, monkeypatch):
    model = detector(name).cuda()
    size = 96, 128
    _assert_replay_is_plain_work(model, [[size]] * 5 + [[size, size], [size]], monkeypatch)
    assert model.replayer.recording is not None
    assert copy.deepcopy(model).replayer.recording is None


@pytest.mark.gpu
def test_another_shape_frees_the_recording(monkeypatch):
    model = detector(**{"backbone.frozen_stages": 2}).cuda().train()
    _assert_replay_is_plain_work(model, [[(96, 128)]] * 5 + [[(64, 64)]] * 5, monkeypatch)
    assert model.replayer.recording is None


@pytest.mark.gpu
def test_replayed_muon_takes_the_same_steps():
    def trained(device):
        torch.manual_seed(0)
        weights = [nn.Parameter(torch.randn(shape).to(device)) for shape in [(32, 16, 3, 3), (48, 16), (48, 16)]]
        starts = [x.detach().clone() for x in weights]
        optimizer = MuonAdamW(weights, lr=0.1)
        for _ in range(8):
            for x in weights:
                x.grad = torch.randn(x.shape).to(device)
            optimizer.step()
        assert (optimizer._replayer.recording is not None) == (device == "cuda")
        return torch.cat([(x - start).flatten() for x, start in zip(weights, starts, strict=True)]).cpu()

    expected = trained("cpu")
    assert (trained("cuda") - expected).norm() < 0.05 * expected.norm()  # the GPU's products are bfloat16


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", MODELS)
def test_a_replayed_network_finds_the_same_boxes(name, precision, monkeypatch):
    network = TorchNetwork(as_if_trained(detector(name)).cuda(), 0.0002, precision)
    frames = np.random.default_rng(0).integers(256, size=(6, 1, 70, 90, 3), dtype=np.uint8)
    replayed = [network(frame)[0] for frame in frames]
    assert network._replayer.recording is not None
    monkeypatch.setenv(VARIABLE, "0")
    for actual, frame in zip(replayed, frames, strict=True):
        (expected,) = network(frame)
        assert len(expected) > 10
        np.testing.assert_allclose(actual.scores, expected.scores, rtol=1e-4)
        np.testing.assert_allclose(actual.boxes, expected.boxes, atol=1e-2)
