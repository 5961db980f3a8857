"""A learning-rate schedule that fits a budget of steps or of time."""

import math
from typing import Any

from mmdet.registry import PARAM_SCHEDULERS
from mmengine import MessageHub
from mmengine.optim import _ParamScheduler

TIME_SPENT = "time_spent"  # the message hub's key for the share of a time budget that is gone


@PARAM_SCHEDULERS.register_module()
class BudgetLR(_ParamScheduler):
    """Warms up, holds, and over the budget's last `decay_share` falls to `final_share` of the optimiser's rate.

    The fall is linear, or with `cosine` half a cosine wave. The budget runs from `begin` to `end`, or to the end of
    `BudgetTrainLoop`'s time if that comes first. It sets the rate anew at each step, so it does not chain with others.
    """

    def __init__(
        self,
        optimizer: Any,
        by_epoch: bool,
        warmup_steps: int = 100,
        decay_share: float = 2 / 3,
        final_share: float = 0.01,
        cosine: bool = False,
        **span: Any,
    ) -> None:
        self.warmup_steps = warmup_steps
        self.decay_share = decay_share
        self.final_share = final_share
        self.cosine = cosine
        super().__init__(optimizer, "lr", by_epoch=by_epoch, **span)

    def share_of_rate(self, step: int, spent: float) -> float:
        warmth = max((step + 1) / max(self.warmup_steps, 1), 10 * spent)  # a short run warms up in its first tenth
        left = min((1 - spent) / self.decay_share, 1.0)
        return min(warmth, max(math.sin(left * math.pi / 2) ** 2 if self.cosine else left, self.final_share))

    def _get_value(self) -> list[float]:
        by_time = MessageHub.get_current_instance().get_info(TIME_SPENT) or 0
        spent = min(max(self.last_step / (self.end - self.begin), by_time), 1)
        return [rate * self.share_of_rate(self.last_step, spent) for rate in self.base_values]
