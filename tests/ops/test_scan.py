"""Every backend against float64 loops."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scan_cases import (
    assert_matches_loop,
    bidirectional_inputs,
    bidirectional_loop,
    cross_inputs,
    cross_loop,
    on_backends,
    output_and_gradients,
    plain_inputs,
    plain_loop,
)
from super_mamba.ops import bidirectional_scan, cross_scan, selective_scan, torch_scan

CPU = ["numba:cpu", "torch:cpu", "reference:cpu"]
GPU = ["triton:cuda", "torch:cuda", "mamba_ssm:cuda"]
seeds = st.integers(0, 999)


@on_backends(*CPU)
@given(
    st.integers(1, 3),
    st.integers(1, 13),
    st.integers(1, 13),
    st.integers(1, 50),
    st.integers(1, 17),
    st.integers(1, 5),
    seeds,
)
def test_cross_scan_of_any_shape(device, batch, height, width, channels, size, rank, seed):
    assert_matches_loop(cross_scan, cross_loop, cross_inputs(batch, height, width, channels, size, rank, seed))


@on_backends(*CPU)
@given(st.integers(1, 2), st.integers(1, 140), st.integers(1, 35), st.integers(1, 5), seeds)
def test_bidirectional_scan_of_any_shape(device, batch, length, channels, size, seed):
    assert_matches_loop(
        bidirectional_scan, bidirectional_loop, bidirectional_inputs(batch, length, channels, size, 3, seed)
    )


@on_backends(*CPU)
@given(
    st.integers(1, 140),
    st.integers(1, 7),
    st.integers(1, 5),
    st.tuples(*[st.sampled_from(["shared", "constant", 1, 2, 3])] * 2),
    st.sets(st.sampled_from(["D", "z", "delta_bias"])),
    st.booleans(),
    seeds,
)
def test_selective_scan_with_any_options(device, length, sixths, size, forms, optional, softplus, seed):
    inputs = plain_inputs(2, 6 * sixths, length, size, forms, sorted(optional), seed)
    assert_matches_loop(selective_scan, plain_loop, inputs, delta_softplus=softplus)


@on_backends(*CPU, *GPU, "triton:cpu")
@pytest.mark.parametrize("size", [1, 3])
def test_ragged_shapes(device, size):
    assert_matches_loop(cross_scan, cross_loop, cross_inputs(1, 5, 7, 37, size, 2), device)
    assert_matches_loop(bidirectional_scan, bidirectional_loop, bidirectional_inputs(2, 19, 5, size, 17), device)
    assert_matches_loop(selective_scan, plain_loop, plain_inputs(1, 6, 37, size, (2, 2)), device, delta_softplus=True)


@on_backends(*CPU, *GPU, "triton:cpu")
def test_last_state(device):
    inputs = plain_inputs(2, 6, 70, 3, optional=())
    y, state = selective_scan(
        **{name: x.to(device).requires_grad_() for name, x in inputs.items()}, return_last_state=True
    )
    expected = plain_loop(**{name: x.detach().double() for name, x in inputs.items()}, return_last_state=True)
    torch.testing.assert_close((y.cpu().double(), state.cpu().double()), expected, rtol=1e-4, atol=1e-4)
    assert not state.requires_grad


@on_backends("numba:cpu", "torch:cpu", *GPU)
@pytest.mark.parametrize("size", [1, 16])
@pytest.mark.slow
def test_thousands_of_steps_with_slow_decay(device, size, monkeypatch):
    monkeypatch.setattr(torch_scan, "STATES_AT_ONCE", 2**17)  # several stretches
    inputs = cross_inputs(1, 50, 61, 32, size, 2)
    inputs["A"] *= 0.2
    assert_matches_loop(cross_scan, cross_loop, inputs, device)


@on_backends(*CPU)
def test_worked_case(device):
    """The state halves at each step and then takes in the input: 8, 4 + 0, 2 + 2."""
    ones = torch.ones(1, 1, 3)
    y = selective_scan(
        torch.tensor([[[8.0, 0, 2]]]), ones, torch.tensor([[math.log(0.5)]]), ones, ones, D=torch.tensor([10.0])
    )
    assert y.flatten().tolist() == pytest.approx([88, 4, 24])


@on_backends("numba:cpu", "torch:cpu", *GPU)
@pytest.mark.parametrize("size", [1, 16])
def test_bfloat16_inputs(device, size):
    inputs = cross_inputs(2, 20, 23, 64, size, 4)
    inputs |= {name: inputs[name].bfloat16() for name in ("u", "delta", "B", "C")}
    assert_matches_loop(cross_scan, cross_loop, inputs, device, tolerance=3e-2)


@on_backends("numba:cpu", "triton:cuda")
def test_gradients_repeat_exactly(device):
    inputs = cross_inputs(3, 40, 33, 37, 3, 2)
    loose = output_and_gradients(cross_scan, inputs, device)
    torch.use_deterministic_algorithms(device == "cuda")  # the CPU needs no asking
    try:
        first, *others = (output_and_gradients(cross_scan, inputs, device) for _ in range(4))
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(others, [first] * 3, rtol=0, atol=0)
    torch.testing.assert_close(loose, first, rtol=1e-3, atol=1e-2)


@on_backends("numba:cpu", "triton:cuda")
@pytest.mark.parametrize("name", ["u", "delta", "A", "B"])
def test_nan_is_not_hidden(device, name):
    inputs = {key: x.clone().to(device) for key, x in cross_inputs(1, 5, 7, 37, 1, 2).items()}
    inputs[name].view(-1)[0] = math.nan
    assert cross_scan(**inputs).isnan().any()


@pytest.mark.parametrize("name", ["u", "delta", "A", "B", "C", "D", "delta_bias", "delta_weight"])
def test_wrong_shapes_never_reach_a_kernel(name):
    inputs = cross_inputs(1, 4, 4, 16, 2, 2)
    inputs[name] = inputs[name][..., :-1]
    with pytest.raises(ValueError, match="does not fit"):
        cross_scan(**inputs)


def test_empty_batch():
    results = output_and_gradients(cross_scan, cross_inputs(0, 4, 4, 16, 2, 2))
    assert results["y"].shape == (0, 4, 4, 16)
    assert not results["A"].any()


@on_backends("onnx:cpu")
@given(st.integers(1, 13), st.integers(1, 13), st.integers(1, 3), seeds)
def test_the_exported_form_scans_alike(device, height, width, size, seed):
    inputs = cross_inputs(2, height, width, 5, size, 2, seed)
    expected = cross_loop(**{name: x.double() for name, x in inputs.items()})
    assert (cross_scan(**inputs) - expected).abs().max() < 1e-4 * expected.abs().max()
