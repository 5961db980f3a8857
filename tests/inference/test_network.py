"""The ways to run a detector, against MMDetection's own `test_step` on the unfolded model."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmcv.cnn import ConvModule
from mmdet.structures import DetDataSample
from torch import nn
from torch.nn import functional as F

from detectors import as_if_trained, detector
from super_mamba.inference.cpu.instructions import Unsupported
from super_mamba.inference.cpu.kernels.operands import SCRATCH_BYTES
from super_mamba.inference.cpu.program import link
from super_mamba.inference.cpu.tracing import Tracer
from super_mamba.inference.folding import folded
from super_mamba.inference.torch_network import TorchNetwork
from super_mamba.models.layers.bimamba import BiMamba
from super_mamba.models.layers.rfaconv import RFAConv
from super_mamba.models.layers.vss import VSSBlock
from super_mamba.structures.mmdetection import from_instance_data

PRECISIONS = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])


def noise(*shape):
    return np.random.default_rng(0).normal(114, 60, shape).clip(0, 255).astype(np.uint8)


def by_mmdetection(model, images):
    shape = dict(img_shape=images.shape[1:3], ori_shape=images.shape[1:3], scale_factor=(1.0, 1.0))
    inputs = list(torch.from_numpy(images).permute(0, 3, 1, 2))
    with torch.no_grad():
        samples = model.test_step(dict(inputs=inputs, data_samples=[DetDataSample(metainfo=shape) for _ in inputs]))
    found = [from_instance_data(sample.pred_instances) for sample in samples]
    return [objects[objects.sizes.min(1) > 0] for objects in found]


def share_matched(expected, actual, pixels, of_score):
    close = np.abs(expected.boxes[:, None] - actual.boxes).max(2) < pixels
    close &= expected.labels[:, None] == actual.labels
    return (close & (np.abs(expected.scores[:, None] / actual.scores - 1) < of_score)).any(1).mean()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["super-mamba_n", "paper", "soar_t", "vim_t", "yolov8_n", "yolov5_n"])
def test_both_precisions_give_mmdetections_boxes(name, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, images = as_if_trained(detector(name, **{"test_cfg.score_thr": 0.0002})).to(device), noise(3, 70, 90, 3)
    expected = by_mmdetection(model, images)
    for precision, least_share, pixels, of_score in [("fp32", 0.99, 0.01, 1e-3), ("bf16", 0.85, 2, 0.1)]:
        network = TorchNetwork(model, precision=precision)
        for wanted, found in zip(expected, network(images), strict=True):
            assert len(wanted) > 10
            assert share_matched(wanted, found, pixels, of_score) >= least_share
            assert share_matched(found, wanted, pixels, of_score) >= least_share
        assert bool(network.fused) == (device == "cpu" and name != "yolov5_n")


def test_an_image_gets_the_same_boxes_whatever_came_before_or_beside_it(request):
    network, images = TorchNetwork(as_if_trained(detector()), 0.0002), noise(3, 70, 90, 3)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)  # which share an image that is alone, and else take one each
    (alone,) = network(images[1:2])
    network(255 - noise(2, 130, 45, 3))
    np.testing.assert_equal(network(images)[1].columns(), alone.columns())


def test_a_layer_with_no_kernel_runs_on_pytorch():
    model, images = as_if_trained(detector("paper")), noise(1, 64, 64, 3)
    model.neck.laterals[0] = nn.Sequential(model.neck.laterals[0], nn.Softsign())
    network = TorchNetwork(model)
    assert share_matched(network(images)[0], by_mmdetection(model, images)[0], 2, 0.1) > 0.85
    assert not network.fused


@pytest.mark.parametrize(
    ("settings", "is_folded"),
    [
        ({}, True),
        (dict(order=("norm", "act", "conv")), False),
        (dict(order=("conv", "act", "norm")), False),
        (dict(conv_cfg=dict(type="ConvWS")), False),
        (dict(conv_cfg=dict(type="ConvAWS")), False),
        (dict(padding_mode="reflect"), False),
        (dict(norm_cfg=dict(type="BN", track_running_stats=False)), False),
        (dict(norm_cfg=dict(type="GN", num_groups=2)), False),
    ],
)
def test_a_norm_is_folded_only_where_that_is_exact(settings, is_folded):
    block = as_if_trained(ConvModule(4, 4, 3, padding=1, **dict(norm_cfg=dict(type="BN")) | settings), bands=4)
    x = torch.randn(2, 4, 9, 9)
    torch.testing.assert_close(folded(block)(x), block(x))
    assert folded(block).with_norm != is_folded


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_threshold_moves_no_box_that_passes_it(precision):
    model, images = as_if_trained(detector()), noise(1, 64, 64, 3)
    (everything,) = TorchNetwork(model, 0, precision)(images)
    threshold = everything.scores[19:21].mean()
    np.testing.assert_allclose(TorchNetwork(model, threshold, precision)(images)[0].boxes, everything.boxes[:20])


def on_kernels(function, x, threads, dtype):
    """`function` of the channels-last map `x`, in memory that starts full of NaN."""
    tracer = Tracer({}, dtype)
    traced = tracer.new_map(*x.permute(0, 2, 3, 1).shape)
    with torch.inference_mode(), tracer:
        result = function(traced.permute(0, 3, 1, 2))
    out = tracer.buffer(result)
    program = link(tracer.instructions, tracer.buffer(traced), [out])
    memory = torch.full((program.memory_bytes // dtype.itemsize,), torch.nan, dtype=dtype)
    memory[: x.numel()] = x.permute(0, 2, 3, 1).flatten()
    program.run([memory.view(torch.uint8).numpy()], threads, np.zeros((threads, SCRATCH_BYTES), np.uint8))
    own = memory[out.offset // dtype.itemsize :].clone()
    return own.as_strided(result.shape, result.stride(), result.storage_offset())


def assert_kernels_agree(function, dtype, channels, height, width, threads=2):
    x = torch.randn(1, channels, height, width).bfloat16().float()
    with torch.no_grad():
        expected = function(x)
    tolerance = 0.02 if dtype == torch.bfloat16 else 5e-5
    assert (on_kernels(function, x, threads, dtype) - expected).abs().max() <= tolerance * expected.abs().max()


sizes = st.integers(3, 9), st.integers(3, 70), st.integers(1, 3)


@PRECISIONS
@given(st.integers(1, 40), st.integers(1, 70), st.sampled_from([(1, 1), (1, 3), (3, 3)]), st.integers(1, 2), *sizes)
def test_convolutions(dtype, inputs, outputs, window, stride, height, width, threads):
    torch.manual_seed(width)
    stride, dilation = stride if window != (1, 1) else 1, 1 + height % 2 * 4
    conv = nn.Conv2d(inputs, outputs, window, stride, [side // 2 * dilation for side in window], dilation)
    assert_kernels_agree(lambda x: F.silu(conv(x)), dtype, inputs, height, width, threads)


@given(st.sampled_from([16, 48]), st.integers(1, 70), st.integers(8, 23), st.integers(8, 40), st.integers(1, 3))
def test_winograds_convolution(inputs, outputs, height, width, threads):
    torch.manual_seed(width)
    first, second = (nn.Conv2d(inputs, channels, 3, padding=1) for channels in (inputs, outputs))
    assert_kernels_agree(lambda x: second(x + F.silu(first(x))), torch.float32, inputs, height, width, threads)


@PRECISIONS
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.max_pool2d(x, 5, 1, 2),
        lambda x: F.avg_pool2d(x, 2, 1).relu(),
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: F.pad(x, (1, 2, 0, 3)),
        lambda x: torch.add(x, x.sigmoid(), alpha=0.1).relu(),
        lambda x: torch.cat([x[:, 1:], F.gelu(x) * 3], 1),
        lambda x: F.layer_norm(x.permute(0, 2, 3, 1), x.shape[1:2]),
        lambda x: x * x.permute(0, 2, 3, 1).mean(3)[:, None] + x.permute(0, 2, 3, 1).max(3).values[:, None],
        lambda x: x * x.permute(0, 2, 3, 1).mean((1, 2))[..., None, None],
    ],
)
@given(st.integers(3, 20), *sizes)
def test_other_operators(function, dtype, half_channels, height, width, threads):
    torch.manual_seed(width)
    assert_kernels_agree(function, dtype, 2 * half_channels, height, width, threads)


@PRECISIONS
def test_whole_layers(dtype):
    torch.manual_seed(0)
    stem, block, mamba = RFAConv(3, 16, 3, 2).eval(), VSSBlock(48, state_size=2), BiMamba(24)
    stem.fold_norm()
    assert_kernels_agree(stem, dtype, 3, 9, 37)
    assert_kernels_agree(lambda x: block(x.permute(0, 2, 3, 1)), dtype, 48, 9, 15)
    assert_kernels_agree(lambda x: mamba(x.flatten(2).mT), dtype, 24, 9, 15)


@pytest.mark.parametrize(
    "function", [lambda x: x.cumsum(1), lambda x: x.add_(1), lambda x: x.mean(), nn.Conv2d(2, 2, 3, padding="same")]
)
def test_what_has_no_kernel_is_refused(function):
    with pytest.raises(Unsupported):
        on_kernels(function, torch.ones(1, 2, 2, 2), 1, torch.float32)
