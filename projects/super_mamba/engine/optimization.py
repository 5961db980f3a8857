"""Precision, weight decay and weight averaging."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from mmdet.registry import MODELS, OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from mmengine.model import BaseAveragedModel
from mmengine.optim import OptimWrapper
from torch import Tensor, nn

from ..errors import InputError
from ..ops.convolution import KernelConvolutions
from ..ops.precision import PRECISIONS, has_fast_bfloat16


@OPTIM_WRAPPERS.register_module()
class AutocastOptimWrapper(OptimWrapper):
    """Mixed precision on CPUs as well as GPUs.

    `precision` is "fp32", "bf16", "fp16", or a choice by hardware. Where that has no fast bf16, "auto" is fp32, and
    "mixed" is fp16 on a GPU.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, precision: str = "auto", **settings: Any) -> None:
        super().__init__(optimizer, **settings)
        self.device_type = optimizer.param_groups[0]["params"][0].device.type
        if precision in ("auto", "mixed"):
            otherwise = "fp16" if precision == "mixed" and self.device_type == "cuda" else "fp32"
            precision = "bf16" if has_fast_bfloat16(self.device_type) else otherwise
        if precision not in PRECISIONS:
            raise InputError(
                f"optim_wrapper.precision is {precision!r}. Choose from auto, mixed, {', '.join(PRECISIONS)}."
            )
        self.precision = precision
        self.scaler = torch.GradScaler(self.device_type, enabled=precision == "fp16")
        self.diverged = False  # the last gradient was not finite, and no smaller loss scale will mend that

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        autocast = torch.autocast(self.device_type, PRECISIONS[self.precision], enabled=self.precision != "fp32")
        kernels = KernelConvolutions() if (self.device_type, self.precision) == ("cpu", "fp32") else nullcontext()
        with super().optim_context(model), autocast, kernels:
            yield

    def backward(self, loss: Tensor, **settings: Any) -> None:
        super().backward(self.scaler.scale(loss), **settings)

    def step(self, **settings: Any) -> None:
        self.scaler.unscale_(self.optimizer)
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        if self.clip_grad_kwargs:
            norm = self.clip_func(parameters, **self.clip_grad_kwargs)
        else:
            norm = nn.utils.get_total_norm([x.grad for x in parameters if x.grad is not None])
        # One overflowing batch must not reach the weights.
        if finite := norm is None or bool(norm.isfinite()):
            self.scaler.step(self.optimizer, **settings)
        self.diverged = not finite and self.scaler.get_scale() <= 1
        self.scaler.update()

    def state_dict(self) -> dict:
        return super().state_dict() | dict(scaler=self.scaler.state_dict())

    def load_state_dict(self, state_dict: dict) -> None:
        if scaler := state_dict.pop("scaler", None):
            self.scaler.load_state_dict(scaler)
        # A run under another recipe may not have stored the rate that a scheduler starts from.
        earlier = [dict(group) for group in self.optimizer.param_groups]
        super().load_state_dict(state_dict)
        for group, settings in zip(self.optimizer.param_groups, earlier, strict=True):
            group.update(settings | group)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class DecayMatricesConstructor:
    """Two parameter groups, so that fused optimisers stay fast. Vectors and the scan's own parameters do not decay."""

    def __init__(self, optim_wrapper_cfg: dict, paramwise_cfg: dict | None = None) -> None:
        if paramwise_cfg:
            raise InputError("paramwise_cfg needs optim_wrapper.constructor=DefaultOptimWrapperConstructor.")
        self.settings = optim_wrapper_cfg

    def __call__(self, model: Any) -> OptimWrapper:
        spared = {
            x for module in model.modules() if hasattr(module, "no_weight_decay") for x in module.no_weight_decay()
        }
        spared |= {x for x in model.parameters() if x.ndim < 2}
        groups = [
            dict(params=[x for x in model.parameters() if x not in spared]),
            dict(params=[x for x in model.parameters() if x in spared], weight_decay=0.0),
        ]
        optimizer = OPTIMIZERS.build(dict(self.settings["optimizer"], params=groups))
        return OPTIM_WRAPPERS.build(dict(self.settings, optimizer=optimizer))


@MODELS.register_module()
class GrowingWindowEMA(BaseAveragedModel):
    """A moving average over about the last `window_share` of the steps so far, which suits any length of run."""

    def __init__(self, model: nn.Module, window_share: float = 0.02) -> None:
        super().__init__(model, update_buffers=True)
        self.window_share = window_share
        self._pairs: list[list[Tensor]] = []

    def avg_func(self, averaged_param: Any, source_param: Any, steps: int) -> None:
        torch._foreach_lerp_(averaged_param, source_param, 1 / (1 + self.window_share * steps))

    def update_parameters(self, model: nn.Module) -> None:
        if not self._pairs:  # walking the modules on every step would cost more than the arithmetic
            states = self.module.state_dict(), model.state_dict()
            self._pairs = [[x for x in state.values() if x.is_floating_point()] for state in states]
        self.avg_func(self._pairs[0], self._pairs[1], int(self.steps))
        self.steps += 1
