"""Muon (Jordan et al., 2024) for weight matrices, and AdamW for everything else."""

from collections import defaultdict
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

from ..ops.cuda_graphs import Replayer
from ..ops.precision import has_fast_bfloat16

STEPS = 5
SMALLEST_SIDE = 16
SMALLEST_BFLOAT16_PRODUCT = 2**22  # multiply-adds; on a CPU, a bfloat16 product takes longer to start


def _newton_schulz_step(gram: Tensor, x: Tensor) -> Tensor:
    """Multiply `x` by the polynomial of `gram` that moves singular values towards 1."""
    return torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)


def _orthogonalised_by_gram(x: Tensor) -> Tensor:
    """Take the steps on the small square `x @ x.mT`, and apply their product to `x` once. It needs float32."""
    gram = x @ x.mT
    identity = torch.eye(x.shape[1]).expand_as(gram)
    factor = product = _newton_schulz_step(gram, identity)
    for _ in range(STEPS - 1):
        gram = factor @ gram @ factor
        factor = _newton_schulz_step(gram, identity)
        product = factor @ product
    return product @ x


def orthogonalised(matrices: Tensor) -> Tensor:
    """[count, rows, columns] with every singular value brought near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    small = x.is_cpu and x.numel() * x.shape[1] < SMALLEST_BFLOAT16_PRODUCT
    x = x.bfloat16() if has_fast_bfloat16(x.device.type) and not small else x
    if x.is_cpu and x.dtype == torch.float32 and x.shape[2] > 3 * x.shape[1]:
        return _orthogonalised_by_gram(x)
    for _ in range(STEPS):
        x = _newton_schulz_step(x @ x.mT, x)
    return x.to(matrices.dtype)


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Matrices and convolution kernels step along their orthogonalised momentum, scaled to suit AdamW's rate.

    PyTorch's own Muon takes no convolution kernels, and no other parameters beside its matrices.
    """

    def __init__(self, params: Any, momentum: float = 0.9, step_size: float = 0.2, **settings: Any) -> None:
        super().__init__(params, **settings)
        self.momentum = momentum
        self.step_size = step_size
        self._replayer = Replayer()

    def _directions(self, weights: list[Tensor]) -> Tensor:
        """Update the momentum of matrices of one shape, and stack its Nesterov form. Their gradients are used up."""
        for x in weights:
            if not self.state[x]:  # AdamW's loader expects a step in every state
                self.state[x].update(average=torch.zeros_like(x), step=torch.zeros(()))
        averages = [self.state[x]["average"] for x in weights]
        gradients: Any = [x.grad for x in weights]
        torch._foreach_lerp_(averages, gradients, 1 - self.momentum)
        torch._foreach_lerp_(gradients, averages, self.momentum)
        for x in weights:
            x.grad = None  # so that AdamW passes it over
        return torch.stack(gradients).flatten(2)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        by_shape = defaultdict(list)  # a group's matrices of one shape go through the products together
        for number, group in enumerate(self.param_groups):
            for x in group["params"]:
                if x.grad is not None and x.ndim in (2, 4) and min(len(x), x.shape[1:].numel()) >= SMALLEST_SIDE:
                    by_shape[number, x.shape].append(x)
        directions = map(self._directions, by_shape.values())
        all_updates = self._replayer(lambda *stacks: [orthogonalised(x) for x in stacks], *directions)
        for ((number, shape), weights), updates in zip(by_shape.items(), all_updates, strict=True):
            group = self.param_groups[number]
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            rate = group["lr"] * self.step_size * max(updates.shape[1:]) ** 0.5
            torch._foreach_add_(weights, updates.reshape(-1, *shape).unbind(), alpha=-rate)
        super().step()
