"""A model's size and arithmetic."""

import copy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ..ops import use_scan_backend


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def count_flops(model: nn.Module, bands: int, height: int, width: int) -> tuple[int, int]:
    """Twice the multiply-adds of convolutions, matrix products and scans for one image, and the scans' part of that."""
    model = copy.deepcopy(model).cpu().eval()
    with use_scan_backend("numba"), torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, bands, height, width))
    return counter.get_total_flops(), counter.get_flop_counts()["Global"].get(torch.ops.super_mamba.scan, 0)
