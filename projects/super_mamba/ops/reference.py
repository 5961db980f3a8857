"""The scan as a plain loop over time. Slow; it works in float64 when given float64."""

import torch
from torch import Tensor

from .problem import Scan
from .sequences import step_sizes, to_output, to_sequences


def run(scan: Scan) -> tuple[Tensor, Tensor]:
    u, delta, B, C = to_sequences(scan)
    state = u.new_zeros(u.shape[0], *scan.A.shape)
    outputs = []
    for u_t, step, B_t, C_t in zip(*(x.unbind(1) for x in (u, step_sizes(scan, delta), B, C)), strict=True):
        state = torch.exp(step[..., None] * scan.A) * state + (step * u_t)[..., None] * B_t[:, :, None]
        outputs.append((state * C_t[:, :, None]).sum(-1))
    return to_output(scan, torch.stack(outputs, 1), u), state
