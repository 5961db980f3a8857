"""The scan as ONNX's `Scan` loops, so that an exported graph is small and takes any length.

Time is cut into chunks that all advance together. The first loop finds what each chunk adds to the state, the second
hands states from chunk to chunk, and the third runs the chunks again from their true starts.

PyTorch sees the loops as one operator. Outside an export, that runs this same graph on ONNX Runtime.
"""
# mypy: ignore-errors
# ONNX Script reads these functions' source, and gives their annotations and operators meanings of its own.

from functools import cache

import onnxruntime
import torch
from onnxscript import FLOAT, graph, script
from onnxscript import opset18 as op
from torch import Tensor

from .problem import Scan
from .sequences import step_sizes, to_output, to_sequences

ThreeAxes = FLOAT[None, None, None]
FourAxes = FLOAT[None, None, None, None]


@script(default_opset=op)
def scan_graph(step: FourAxes, u: FourAxes, A: ThreeAxes, B: FourAxes, C: FourAxes) -> tuple[FourAxes, FourAxes]:
    """Give the output [batch, L, K, E] and the last state [batch, K, N, E]. `A` is [K, N, E]."""
    length = op.Shape(u, start=1, end=2)
    # This length makes the three loops' turns fewest.
    chunk_length = op.Cast(op.Ceil(op.Sqrt(op.Cast(length, to=1) / 2.0)), to=7)
    chunks = (length + chunk_length - 1) / chunk_length
    # The inputs become [step in the chunk, chunk, batch, K, *]. Steps past the end are 0, and change nothing.
    joined = op.Concat(step, step * u, B, C, axis=3)
    padded = op.Pad(joined, op.Concat([0, 0, 0, 0, 0], chunks * chunk_length - length, [0, 0], axis=0))
    chunked_shape = op.Concat(op.Shape(u, end=1), chunks, chunk_length, op.Shape(joined, start=2), axis=0)
    chunked = op.Transpose(op.Reshape(padded, chunked_shape), perm=[2, 1, 0, 3, 4])
    width = op.Shape(u, start=3)
    size = op.Shape(B, start=3)
    steps_flat, drives_flat, b_flat, c_flat = op.Split(chunked, op.Concat(width, width, size, size, axis=0), axis=4)
    steps = op.Unsqueeze(steps_flat, [-2])
    drives = op.Unsqueeze(drives_flat, [-2])
    inward = op.Unsqueeze(b_flat, [-1])
    outward = op.Unsqueeze(c_flat, [-1])

    # A goes from step to step beside the state, since OpenVINO cannot read it from outside a loop.
    @graph()
    def advance(state, rates, delta, drive, b):
        return op.Exp(delta * rates) * state + drive * b, op.Identity(rates)

    @graph()
    def hand_on(state, decay, gain):
        return decay * state + gain, op.Identity(state)

    @graph()
    def walk(state, rates, delta, drive, b, c):
        after = op.Exp(delta * rates) * state + drive * b
        return after, op.Identity(rates), op.ReduceSum(after * c, [-2], keepdims=0)

    state_shape = op.Concat(op.Shape(u, end=1), op.Shape(A), axis=0)
    zeros = op.ConstantOfShape(op.Concat(chunks, state_shape, axis=0))
    gains, _a = op.Scan(zeros, A, steps, drives, inward, body=advance, num_scan_inputs=3)
    decays = op.Exp(op.ReduceSum(steps, [0], keepdims=0) * A)
    last, starts = op.Scan(op.ConstantOfShape(state_shape), decays, gains, body=hand_on, num_scan_inputs=2)
    _state, _b, outputs = op.Scan(starts, A, steps, drives, inward, outward, body=walk, num_scan_inputs=4)
    shape = op.Concat(op.Shape(u, end=1), [-1], op.Shape(u, start=2), axis=0)
    in_order = op.Reshape(op.Transpose(outputs, perm=[2, 1, 0, 3, 4]), shape)
    return op.Slice(in_order, [0], length, [1]), last


@cache
def _session() -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(scan_graph.to_model_proto().SerializeToString())


@torch.library.custom_op("super_mamba::onnx_scan", mutates_args=())
def _loops(step: Tensor, u: Tensor, A: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    inputs = dict(step=step, u=u, A=A, B=B, C=C)
    y, state = _session().run(None, {name: x.detach().cpu().numpy() for name, x in inputs.items()})
    return torch.from_numpy(y).to(u.device), torch.from_numpy(state).to(u.device)


@_loops.register_fake
def _(step: Tensor, u: Tensor, A: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    return u.new_empty(u.shape), u.new_empty(u.shape[0], *A.shape)


def run(scan: Scan) -> tuple[Tensor, Tensor]:
    u, delta, B, C = to_sequences(scan)
    step = step_sizes(scan, delta)
    y, state = _loops(step, u, scan.A.transpose(1, 2), B, C)
    return to_output(scan, y, u), state.transpose(2, 3)
