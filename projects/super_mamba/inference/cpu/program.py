"""From traced instructions to the tables that the kernels run: fused, and with their buffers placed in memory."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...ops.cpu.launch import as_array
from . import instructions as codes
from .instructions import INPUT, OTHER, OUT, ROLES, SETTINGS, Buffer, Instruction, Operand
from .runnable import CACHE_LINE, IN_MEMORY, Program


def _buffers(instruction: Instruction) -> list[Buffer]:
    return [operand.source for operand in instruction.operands.values() if isinstance(operand.source, Buffer)]


def _absorb(producer: Instruction, consumer: Instruction, role: int) -> bool:
    """Let `producer` also do the elementwise `consumer`, which takes its output in `role`, if a kernel can."""
    made = producer.settings
    wanted = consumer.settings
    out = producer.operands[OUT]
    convolves = made["kind"] in (codes.CONVOLVE, codes.WINOGRAD) and not made.get("combine")
    if not wanted.get("combine"):
        if made.get("activation") or not (convolves or made["kind"] in (codes.DEPTHWISE, codes.ELEMENTWISE)):
            return False
        made["activation"] = wanted.get("activation", codes.NONE)
    elif convolves and not wanted.get("activation") and (role == INPUT or wanted["factor"] == 1):
        made.update(combine=wanted["combine"], factor=wanted["factor"])
        producer.operands[OTHER] = out._replace(source=consumer.operands[INPUT + OTHER - role].source)
    else:
        return False
    producer.operands[OUT] = out._replace(source=consumer.operands[OUT].source)
    return True


def fused(instructions: Sequence[Instruction], outputs: Sequence[Buffer]) -> list[Instruction]:
    """Activations first, since a sum that has one can no longer move into a convolution."""
    instructions = list(instructions)
    for combining in (False, True):
        users: dict[Any, list[Instruction]] = defaultdict(list)
        for instruction in instructions:
            for buffer in _buffers(instruction):
                users[buffer].append(instruction)
        for consumer in [x for x in instructions if x.whole and bool(x.settings.get("combine")) == combining]:
            for role in (INPUT, OTHER)[: 1 + combining]:
                source = consumer.operands[role].source
                producer = users[source][0]
                sole = len(users[source]) == 2 and producer.operands[OUT].source is source and source not in outputs
                if sole and _absorb(producer, consumer, role):
                    instructions.remove(producer)
                    instructions[instructions.index(consumer)] = producer
                    for buffer in _buffers(consumer):
                        users[buffer] = [producer if user is consumer else user for user in users[buffer]]
                    break
    return instructions


def _place_buffers(instructions: Sequence[Instruction], first: Buffer, outputs: Sequence[Buffer]) -> int:
    """Give each buffer the lowest offset that is free while it lives, so that the caches stay warm. Gives the total."""
    last_use = {buffer: index for index, each in enumerate(instructions) for buffer in _buffers(each)}
    last_use |= dict.fromkeys(outputs, len(instructions))
    ends: dict[Buffer, int] = {}
    needed = 0
    for index, instruction in enumerate(instructions):
        ends = {buffer: end for buffer, end in ends.items() if last_use[buffer] >= index}
        for buffer in [first] * (index == 0) + _buffers(instruction):
            if buffer not in ends:
                size = (
                    buffer.size * (4 if buffer.wide else 2) // CACHE_LINE + 2
                ) * CACHE_LINE  # with room past the end
                buffer.offset = 0
                for other in sorted(ends, key=lambda other: other.offset):
                    if buffer.offset + size > other.offset:
                        buffer.offset = max(buffer.offset, ends[other])
                ends[buffer] = buffer.offset + size
                needed = max(needed, ends[buffer])
    return needed


def _layout(operand: Operand) -> tuple[int, ...]:
    source = operand.source
    wide = source.wide if isinstance(source, Buffer) else source.dtype == torch.float32
    offset = (source.offset if isinstance(source, Buffer) else 0) + operand.start * (4 if wide else 2)
    return offset, operand.pitch, operand.row_pitch, operand.step, wide


def _memory_of(constant: torch.Tensor) -> np.ndarray:
    """Give a tensor's bytes from its first value on, whatever its strides."""
    size = constant.untyped_storage().nbytes() // constant.element_size() - constant.storage_offset()
    return as_array(constant.as_strided([size], [1])).view(np.uint8)


def link(instructions: Sequence[Instruction], image: Buffer, outputs: Sequence[Buffer]) -> Program:
    """Make a program whose memory starts with the `image`, and which leaves the `outputs` there."""
    instructions = fused(instructions, outputs)
    memory_bytes = _place_buffers(instructions, image, outputs)
    settings = np.zeros(len(instructions), SETTINGS)
    layouts = np.zeros((len(instructions), len(ROLES), 5), np.int64)
    homes = np.zeros(layouts.shape[:2], np.int64)
    constants = []
    for index, instruction in enumerate(instructions):
        for name, value in instruction.settings.items():
            settings[name][index] = value
        for role, operand in instruction.operands.items():
            layouts[index, role] = _layout(operand)
            if isinstance(operand.source, Buffer):
                homes[index, role] = IN_MEMORY
            else:
                constants.append(_memory_of(operand.source))
                homes[index, role] = len(constants)
    return Program(settings, layouts, homes, constants, memory_bytes, is_wide=image.wide)
