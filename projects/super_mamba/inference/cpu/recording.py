"""The maps of a network that is being traced, and the instructions that fill them."""

import math
import mmap
from typing import Any

import torch
from torch import Tensor

from . import instructions as codes
from .instructions import INPUT, OTHER, OUT, Buffer, Instruction, Operand, Unsupported


def require(condition: Any) -> None:
    if not condition:
        raise Unsupported


class Recorder:
    """Gives out tensors that stand for maps, and turns views of them into operands. Wide maps are float32."""

    def __init__(self, is_wide: bool) -> None:
        self._is_wide = is_wide
        self.instructions: list[Instruction] = []
        self._maps: dict[int, tuple[Tensor, Buffer]] = {}  # by their memory's address, which the tensor keeps taken

    def _is_map(self, x: Tensor) -> bool:
        return x.untyped_storage().data_ptr() in self._maps

    def new_map(self, *shape: int, wide: bool = False) -> Tensor:
        # A map is only an address. On the heap, the holes that it left would fill with small objects, size after size.
        x = torch.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), dtype=torch.float32).view(shape)
        self._maps[x.data_ptr()] = x, Buffer(x.numel(), wide or self._is_wide)
        return x

    def _new_like(self, x: Tensor) -> Tensor:
        order = sorted(range(x.ndim), key=x.stride().__getitem__, reverse=True)
        return self.new_map(*x.permute(order).shape).permute([order.index(axis) for axis in range(x.ndim)])

    def buffer(self, x: Tensor) -> Buffer:
        return self._maps[x.untyped_storage().data_ptr()][1]

    def matrix(self, x: Tensor) -> Operand:
        """`x` is [..., channels]. It is copied unless its pixels are evenly spaced, with their channels together."""
        rows = x.reshape(-1, x.shape[-1])
        if not self._is_map(rows) or (rows.stride(1) != 1 and rows.shape[1] > 1):
            return self.matrix(self._copy(x, torch.contiguous_format))
        return Operand(self.buffer(rows), int(rows.storage_offset()), rows.stride(0))

    def _narrow_matrix(self, x: Tensor) -> Operand:
        operand = self.matrix(x)
        return self.matrix(self._copy(x)) if self.buffer(x).wide and not self._is_wide else operand

    def emit(self, kind: int, operands: dict[int, Operand], **settings: Any) -> None:
        self.instructions.append(Instruction(dict(kind=kind, **settings), operands))

    def _elementwise(self, out: Tensor, *inputs: Tensor | float, **settings: Any) -> Tensor:
        tensors = [
            x if isinstance(x, Tensor) and self._is_map(x) else torch.as_tensor(x).float() for x in (out, *inputs)
        ]
        tensors = [(x if self._is_map(x) else self._constant_like(x, out)).expand(out.shape) for x in tensors]
        axes: list[tuple[int, list[int]]] = []  # innermost first, and merged wherever all tensors allow it
        for axis in sorted((axis for axis in range(out.ndim) if out.shape[axis] > 1), key=out.stride):
            strides = [x.stride(axis) for x in tensors]
            if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1]]:
                axes[-1] = axes[-1][0] * out.shape[axis], axes[-1][1]
            else:
                axes.append((out.shape[axis], strides))
        if not axes or axes[0][1][0] != 1 or max(axes[0][1]) > 1:
            axes.insert(0, (1, [1] * len(tensors)))
        whole = len(axes) == 1 and all(self._is_map(x) and self.buffer(x).size == out.numel() for x in tensors)
        if len(axes) == 1:  # threads divide the rows
            size, steps = axes[0]
            run = math.gcd(axes[0][0], 1024)
            axes = [(run, steps), (size // run, [run * step for step in steps])]
        if len(axes) == 2:
            axes.insert(1, (1, [0] * len(tensors)))
        require(len(axes) == 3)
        (channels, steps), (columns, pitches), (rows, row_pitches) = axes
        operands = {
            role: Operand(self.buffer(x) if self._is_map(x) else x, int(x.storage_offset()) * self._is_map(x), *strides)
            for role, x, *strides in zip((OUT, INPUT, OTHER), tensors, pitches, row_pitches, steps, strict=False)
        }
        self.emit(codes.ELEMENTWISE, operands, rows=rows, columns=columns, channels=channels, **settings)
        self.instructions[-1].whole = whole and all(steps)
        return out

    @staticmethod
    def _constant_like(x: Tensor, out: Tensor) -> Tensor:
        return torch.empty_like(out).copy_(x) if x.numel() == out.numel() else x

    def _copy(self, x: Tensor, memory_format: torch.memory_format = torch.preserve_format) -> Tensor:
        return self._elementwise(self._new_like(torch.empty_like(x, memory_format=memory_format)), x)
