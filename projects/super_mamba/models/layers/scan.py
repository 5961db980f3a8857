"""What every layer around a selective scan holds."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MAMBA_STEPS = (1e-3, 0.1)


class ScanLayer(nn.Module):
    """Each direction's step projection, A and D, for `inner` channels. Steps start within `first_steps`."""

    def __init__(
        self, directions: int, channels: int, inner: int, state_size: int, first_steps: Sequence[float] = MAMBA_STEPS
    ) -> None:
        super().__init__()
        rank = math.ceil(channels / 16)
        self.control_sizes = [rank, state_size, state_size]  # of delta, B and C
        self.delta_weight = nn.Parameter(torch.empty(directions, rank, inner).uniform_(-(rank**-0.5), rank**-0.5))
        steps = torch.empty(directions, inner).uniform_(*map(math.log, first_steps)).exp()
        self.delta_bias = nn.Parameter(steps.expm1().log())  # softplus, inverted
        self.A_log = nn.Parameter(torch.arange(1.0, state_size + 1).log().repeat(directions, inner, 1))
        self.D = nn.Parameter(torch.ones(directions, inner))

    def no_weight_decay(self) -> list[nn.Parameter]:
        return [self.delta_bias, self.A_log, self.D]

    def scan_arguments(self, controls: Tensor) -> tuple[Tensor, ...]:
        """All that a scan takes after `u`, from `controls` [..., directions, sum of control_sizes]."""
        delta, B, C = controls.split(self.control_sizes, -1)
        return delta, -self.A_log.float().exp(), B, C, self.D, self.delta_bias, self.delta_weight
