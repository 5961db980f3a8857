"""Choosing a backend, and how PyTorch's tools see the scan."""

import os
import subprocess
import sys

import onnxruntime
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from scan_cases import cross_inputs, cross_loop, on_backends
from super_mamba.errors import InputError
from super_mamba.ops import cross_scan, scan_backend, torch_scan, use_scan_backend
from super_mamba.ops.problem import CROSS


def test_auto_follows_the_device():
    with use_scan_backend("auto"):
        assert (scan_backend("cpu"), scan_backend("mps")) == ("numba", "torch")
        if not torch.cuda.is_available():
            assert scan_backend("cuda") == "torch"


@pytest.mark.gpu
def test_auto_takes_triton_on_a_gpu():
    with use_scan_backend("auto"):
        assert scan_backend("cuda") == "triton"


@pytest.mark.parametrize(("name", "cause"), [("fast", "not a scan backend"), ("mamba_ssm", "runs on cuda only")])
def test_a_backend_that_cannot_run_is_an_error(name, cause):
    with use_scan_backend(name), pytest.raises(InputError, match=cause):
        cross_scan(**cross_inputs(1, 2, 2, 4, 1, 1))


@pytest.mark.slow
def test_ops_need_no_openmmlab_and_compile_once():
    script = (
        "import sys, torch; from super_mamba.ops import selective_scan; from super_mamba.ops.cpu import launch;"
        "x = torch.ones(1, 1, 2);"
        "selective_scan(x, x, -torch.ones(1, 1), x, x);"
        "print(any(name.startswith('mm') and name != 'mmap' for name in sys.modules),"
        "launch.seconds_spent_compiling())"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", script], env=os.environ, text=True) for _ in range(2)]
    assert outputs[1].split() == ["False", "0.0"]


@pytest.mark.parametrize("backend", ["numba", "triton"])
def test_fake_tensors_match_the_kernels(backend):
    pytest.importorskip(backend)
    device = "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"
    u, delta, A, B, C, *parameters = (x.to(device) for x in cross_inputs(1, 5, 7, 37, 1, 2).values())
    arguments = (
        u.view(1, 35, 1, 37),
        delta.flatten(1, 2),
        A,
        B.flatten(1, 2),
        C.flatten(1, 2),
        *parameters,
        True,
        CROSS,
        5,
        backend,
    )
    y, states = torch.ops.super_mamba.scan(*arguments)
    for operator, extra in ((torch.ops.super_mamba.scan, ()), (torch.ops.super_mamba.scan_backward, (states, y))):
        assert torch.library.opcheck(operator.default, (*arguments, *extra), test_utils="test_faketensor") == {
            "test_faketensor": "SUCCESS"
        }


@on_backends("numba:cpu")
def test_flops_are_counted(device):
    with FlopCounterMode(display=False) as counter:
        cross_scan(**cross_inputs(2, 5, 6, 16, 3, 2))
    assert counter.get_total_flops() == 2 * (2 * 30 * 4 * 16) * (9 * 3 + 1 + 2)


@on_backends("torch:cpu")
def test_portable_scan_keeps_no_state_for_each_step(device, monkeypatch):
    monkeypatch.setattr(torch_scan, "STATES_AT_ONCE", 2**16)
    inputs = {name: x.requires_grad_() for name, x in cross_inputs(1, 32, 32, 32, 32, 2).items()}
    saved = {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        cross_scan(**inputs)
    assert 0 < sum(saved.values()) < 1024 * 4 * 32 * 32 * 4 / 4


@on_backends("torch:cpu")
def test_portable_scan_exports_to_onnx(device, tmp_path):
    class Core(torch.nn.Module):
        def forward(self, *inputs):
            return cross_scan(*inputs)

    with torch.no_grad():
        program = torch.onnx.export(Core().eval(), tuple(cross_inputs(2, 20, 23, 8, 2, 2).values()), dynamo=True)
    program.save(tmp_path / "scan.onnx")
    assert {node.domain for node in program.model_proto.graph.node} == {""}
    assert len(program.model_proto.graph.node) < 20 * 23
    session, unseen = onnxruntime.InferenceSession(tmp_path / "scan.onnx"), cross_inputs(2, 20, 23, 8, 2, 2, seed=7)
    (y,) = session.run(
        None, {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), unseen.values(), strict=True)}
    )
    expected = cross_loop(**{name: x.double() for name, x in unseen.items()})
    torch.testing.assert_close(torch.tensor(y).double(), expected, rtol=1e-4, atol=1e-4)
