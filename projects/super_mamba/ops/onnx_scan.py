"""The scan as three of ONNX's `Scan` loops, so that an exported graph is small and takes any length.

Time is cut into chunks that all advance together. The first loop finds what each chunk adds to the state, the second
hands states from chunk to chunk, and the third runs the chunks again from their true starts.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .problem import Scan
from .sequences import step_sizes, to_output, to_sequences

CHUNK = 64


@torch.library.custom_op("super_mamba::advance", mutates_args=())
def _advance(state: Tensor, A: Tensor, steps: Tensor, drives: Tensor, B: Tensor) -> Tensor:
    """The state [..., N, E] after all steps. Time is the first axis of `steps`, `drives` and `B`."""
    for step, drive, b in zip(steps, drives, B, strict=True):
        state = (step * A).exp() * state + drive * b
    return state


@torch.library.custom_op("super_mamba::hand_on", mutates_args=())
def _hand_on(state: Tensor, decays: Tensor, gains: Tensor) -> Tensor:
    """The state before each step."""
    states = [state]
    for decay, gain in zip(decays[:-1], gains, strict=False):
        states.append(decay * states[-1] + gain)
    return torch.stack(states)


@torch.library.custom_op("super_mamba::walk", mutates_args=())
def _walk(state: Tensor, A: Tensor, steps: Tensor, drives: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """As `_advance`, but gives each step's output."""
    outputs = []
    for step, drive, b, c in zip(steps, drives, B, C, strict=True):
        state = (step * A).exp() * state + drive * b
        outputs.append(c.mT @ state)
    return torch.stack(outputs)


_STEP = """A_again = Identity(A)  exponent = Mul(step, A)  decay = Exp(exponent)
    kept = Mul(decay, h)  gain = Mul(drive, b)  after = Add(kept, gain)"""


class Loop(NamedTuple):
    """One of the operators above as a `Scan` node."""

    carried: int  # the number of inputs that go from step to step
    result: int  # the output that the operator gives
    rank: int  # of that output
    step: str  # in ONNX's text form


LOOPS = {
    "advance": Loop(2, 0, 5, f"(h, A, step, drive, b) => (after, A_again) {{ {_STEP} }}"),
    "hand_on": Loop(
        1, 1, 5, "(h, decay, gain) => (after, y) { kept = Mul(decay, h)  after = Add(kept, gain)  y = Identity(h) }"
    ),
    "walk": Loop(
        2,
        2,
        6,
        f"""(h, A, step, drive, b, c) => (after, A_again, y) {{ {_STEP}
        terms = Mul(after, c)  axis = Constant<value_ints = [-2]>()  y = ReduceSum(terms, axis) }}""",
    ),
}


def run(scan: Scan) -> tuple[Tensor, Tensor]:
    u, delta, B, C = to_sequences(scan)
    (batch, length), A, step = u.shape[:2], scan.A.transpose(1, 2), step_sizes(scan._replace(softplus=False), delta)
    if scan.softplus:  # ONNX Runtime's own is not vectorised
        step = step.relu() + (1 + (-step.abs()).exp()).log()
    chunks = length // CHUNK + 1

    def by_chunk(x: Tensor) -> Tensor:
        """[step in the chunk, chunk, batch, K, *]. The steps past the end have size 0, and change nothing."""
        return (
            F.pad(x, (0, 0, 0, 0, 0, chunks * CHUNK - length))
            .reshape(batch, chunks, CHUNK, *x.shape[2:])
            .permute(2, 1, 0, 3, 4)
        )

    steps, drives = (by_chunk(x)[..., None, :] for x in (step, step * u))
    B, C = (by_chunk(x)[..., None] for x in (B, C))
    zeros = u.new_zeros(chunks, batch, *A.shape)
    decays, gains = (steps.sum(0) * A).exp(), _advance(zeros, A, steps, drives, B)
    starts = _hand_on(zeros[0], decays, gains)
    y = _walk(starts, A, steps, drives, B, C)[..., 0, :].permute(2, 1, 0, 3, 4).flatten(1, 2).narrow(1, 0, length)
    return to_output(scan, y, u), (decays[-1] * starts[-1] + gains[-1]).transpose(2, 3)
