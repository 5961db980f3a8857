"""Working as one of several processes. A single process gets by without importing PyTorch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


@contextmanager
def processes(launcher: str, device_name: str | None = None, patience_hours: float = 0.5) -> Iterator[str]:
    """Join the other processes, if there are any, and give the launcher. Under torchrun it is "pytorch" unasked.

    Only the first process prints. It waits `patience_hours` for one that is late or busy, and notices one that dies.
    """
    if launcher == "none" and "TORCHELASTIC_RUN_ID" not in os.environ:
        yield launcher
        return
    from .process_group import joined

    launcher = "slurm" if launcher == "slurm" else "pytorch"
    with joined(launcher, device_name, patience_hours):
        yield launcher


def _torch_distributed() -> ModuleType | None:
    """Give PyTorch's module if this process is in a group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def rank_and_count() -> tuple[int, int]:
    group = _torch_distributed()
    return (group.get_rank(), group.get_world_size()) if group else (0, 1)


def barrier() -> None:
    if group := _torch_distributed():
        group.barrier()


def gather[T](item: T) -> list[T]:
    """Give every process the items of all, in their order."""
    items: list[Any] = [item] * rank_and_count()[1]
    if group := _torch_distributed():
        group.all_gather_object(items, item)
    return items
