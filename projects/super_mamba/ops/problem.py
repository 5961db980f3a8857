"""The one form of the scan that every backend solves.

For each direction k, channel e and state n, with t running in the direction's order from h = 0:

    step    = softplus(delta[t, k] @ delta_weight[k] + delta_bias[k])
    h[n]    = exp(step * A[k, e, n]) * h[n] + step * B[t, k, n] * u[t, e]
    y[t, e] = sum over n of C[t, k, n] * h[n], plus D[k, e] * u[t, e]

Every tensor stays in pixel order, whatever order a direction walks in.
"""

from typing import NamedTuple

import torch
from torch import Tensor

FORWARD = 1
BOTH_WAYS = 2
CROSS = 4


class Scan(NamedTuple):
    """A scan with K directions over L pixels, E channels and N states.

    `ways` says how the directions walk:

    - FORWARD: all from first to last, each over its own input (these are mamba-ssm's groups).
    - BOTH_WAYS: one forward and one backward, each over its own input.
    - CROSS: by rows, by columns, and each reversed, over one shared map of `height` rows. Their outputs are summed.
    """

    u: Tensor  # [batch, L, K, E], or [batch, L, 1, E] for CROSS. The output has this shape.
    delta: Tensor  # [batch, L, K, R], or [batch, L, K, E] when there is no delta_weight
    A: Tensor  # [K, E, N], like every parameter in float32
    B: Tensor  # [batch, L, K, N]
    C: Tensor  # [batch, L, K, N]
    D: Tensor | None  # [K, E]
    delta_bias: Tensor | None  # [K, E]
    delta_weight: Tensor | None  # [K, R, E]
    softplus: bool
    ways: int
    height: int

    @property
    def rank(self) -> int:
        """R, or 0 when `delta` has a value for each channel."""
        return 0 if self.delta_weight is None else self.delta.shape[3]

    @property
    def output_dtype(self) -> torch.dtype:
        """The input's type, except that sums over thousands of steps would overflow float16."""
        return torch.float32 if self.u.dtype == torch.float16 else self.u.dtype


def pixel_orders(ways: int, height: int, length: int, device: torch.device | str) -> Tensor:
    """[ways, L]: the pixel that each way visits at each step. Direction k takes row `k % ways`."""
    orders = torch.arange(length, device=device)[None]
    if ways == CROSS:
        orders = torch.cat([orders, orders.view(height, -1).t().reshape(1, length)])
    return orders if ways == FORWARD else torch.cat([orders, orders.flip(1)])
