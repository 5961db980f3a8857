"""The scan in standard PyTorch operators, parallel over time, for any device and for ONNX export."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .problem import Scan
from .sequences import step_sizes, to_output, to_sequences

# States held at once for each image. Longer scans go in stretches, which the backward pass recomputes.
STATES_AT_ONCE = 2**21


def _states_before(decay: Tensor, drive: Tensor, state: Tensor) -> Tensor:
    """The state that enters each step of h = decay * h + drive, along dim 1, starting from `state` [batch, 1, ...].

    Neighbouring steps compose into one, which halves the problem: linear work, logarithmic depth, and no division.
    """
    length = decay.shape[1]
    if length == 1:
        return state
    if length % 2:
        decay, drive = (torch.cat([x, x[:, -1:]], 1) for x in (decay, drive))
    (decay_0, decay_1), (drive_0, drive_1) = (x.unflatten(1, (-1, 2)).unbind(2) for x in (decay, drive))
    even = _states_before(decay_0 * decay_1, decay_1 * drive_0 + drive_1, state)
    return torch.stack([even, decay_0 * even + drive_0], 2).flatten(1, 2)[:, :length]


def run(scan: Scan) -> tuple[Tensor, Tensor]:
    def scan_stretch(state: Tensor, u: Tensor, delta: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
        step = step_sizes(scan, delta)
        decay = torch.exp(step[..., None] * scan.A)
        drive = (step * u)[..., None] * B[:, :, :, None]
        states = decay * _states_before(decay, drive, state) + drive
        y = states * C[:, :, :, None]
        y = y[..., 0] if y.shape[-1] == 1 else y.sum(-1)  # OpenVINO is slow to sum over an axis of one
        return y, states[:, -1:].clone()  # a view would keep all the states alive

    sequences = to_sequences(scan)
    u = sequences[0]
    state = u.new_zeros(u.shape[0], 1, *scan.A.shape)
    stretch_length = max(STATES_AT_ONCE // scan.A.numel(), 64)
    outputs = []
    for stretch in zip(*(x.split(stretch_length, 1) for x in sequences), strict=True):
        if torch.is_grad_enabled():
            y, state = checkpoint(scan_stretch, state, *stretch, use_reentrant=False)
        else:
            y, state = scan_stretch(state, *stretch)
        outputs.append(y)
    return to_output(scan, torch.cat(outputs, 1), u), state[:, 0]
