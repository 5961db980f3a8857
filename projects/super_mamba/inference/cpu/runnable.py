"""A network for one size of image, as plain arrays that the kernels run. None of this needs PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from . import kernels

CACHE_LINE = 64
IN_MEMORY = -1


def aligned_bytes(*shape: int) -> ndarray:
    """Give zeros that start on a cache line."""
    size = int(np.prod(shape))
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].reshape(shape)


@dataclass(eq=False)
class Program:
    settings: ndarray  # of each instruction
    layouts: ndarray  # [instructions, roles, 5]: each operand's offset in its home, its strides, and whether it is wide
    homes: ndarray  # [instructions, roles]: IN_MEMORY, a constant's number from 1, or 0 for no operand
    constants: list[ndarray]
    memory_bytes: int  # for each image
    is_wide: bool  # whether all maps are float32

    @cached_property
    def _kernels(self) -> ndarray:
        return kernels.addresses(self.settings, np.float32 if self.is_wide else np.uint16)

    @cached_property
    def _constants_addresses(self) -> ndarray:
        return np.array([0, *(constant.ctypes.data for constant in self.constants)])[self.homes.clip(min=0)]

    def run(self, memories: Sequence[ndarray], parts: int, scratch: ndarray) -> None:
        """Run on the image in each of the `memories`, with `parts` threads for each."""
        operands = np.stack([self.layouts] * len(memories))
        for own, memory in zip(operands, memories, strict=True):
            own[..., 0] += np.where(self.homes == IN_MEMORY, memory.ctypes.data, self._constants_addresses)
        kernels.run(self._kernels, self.settings, operands, parts, scratch)


class Plan(NamedTuple):
    """A detector's program, and where its input and outputs are."""

    program: Program
    levels: ndarray  # [bands or 1, 256]: each byte's value as the network takes it
    outputs: ndarray  # [head's levels, 3]: the offsets of the class logits and of the box tower's output; the points
    points: ndarray  # [points, 2] of all levels
    strides: ndarray  # [points, 1]
