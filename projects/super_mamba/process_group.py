"""Joining the processes that torchrun or Slurm has started. MMEngine's own way needs GPUs."""

import gc
import os
import subprocess
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from mmengine.dist import is_distributed
from torch import distributed

from .console import console
from .devices import choose_device
from .errors import InputError

_FROM_SLURM = dict(RANK="SLURM_PROCID", WORLD_SIZE="SLURM_NTASKS", LOCAL_RANK="SLURM_LOCALID")


def _require(launcher: str, starter: str, *variables: str) -> None:
    if missing := [name for name in variables if name not in os.environ]:
        raise InputError(f"--launcher {launcher} needs the variable {missing[0]}. Start the command with {starter}.")


def _read_slurm() -> None:
    _require("slurm", "srun", *_FROM_SLURM.values())
    os.environ.update({name: os.environ[source] for name, source in _FROM_SLURM.items()})
    if "MASTER_ADDR" not in os.environ:
        _require("slurm", "srun", "SLURM_NODELIST")
        nodes = os.environ.get("SLURM_STEP_NODELIST", os.environ["SLURM_NODELIST"])
        hosts = subprocess.check_output(["scontrol", "show", "hostnames", nodes], text=True)
        os.environ["MASTER_ADDR"] = hosts.split()[0]
    # Jobs that share a node need different ports.
    os.environ.setdefault("MASTER_PORT", str(20000 + int(os.environ.get("SLURM_JOB_ID", 9500)) % 10000))


def _join(launcher: str, wait: timedelta, device: torch.device) -> None:
    if launcher == "slurm":
        _read_slurm()
    _require(launcher, "torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")
    if device.index is not None and int(os.environ["WORLD_SIZE"]) > 1:
        raise InputError(f"Each process takes a GPU of its own, not {device}. Choose them with CUDA_VISIBLE_DEVICES.")
    if gpus := device.type == "cuda" and torch.cuda.device_count():
        own = 0 if launcher == "slurm" and gpus == 1 else int(os.environ["LOCAL_RANK"])  # Slurm may bind one to a task
        if own >= gpus:
            raise InputError(f"This machine has {gpus} GPUs, and more processes. Start one for each GPU.")
        torch.cuda.set_device(own if device.index is None else device.index)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=wait)


def _leave() -> None:
    """End the process group, and with it gloo's threads.

    They last as long as anything refers to the group, and a DDP model in the runner's reference cycles does. A thread
    that is still freeing a tensor when Python shuts down is killed inside C++ code, which aborts the process.
    """
    gc.collect()
    distributed.destroy_process_group()


@contextmanager
def joined(launcher: str, device_name: str | None, patience_hours: float) -> Iterator[None]:
    """Be in the process group for the length of the block."""
    device = choose_device(device_name)
    joined_before = is_distributed()  # by a program that calls the commands
    if not joined_before:
        _join(launcher, timedelta(hours=patience_hours), device)
    console.quiet = distributed.get_rank() > 0
    try:
        yield
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # they hold the model
        if not isinstance(error, RuntimeError) or "by peer" not in str(error):  # gloo has no class for this
            raise
        raise InputError("Another process of this run has stopped. Its own message says why.") from error
    finally:
        if not joined_before:
            _leave()


def highest(*values: float) -> list[float]:
    """Give each value's maximum over all processes."""
    if not is_distributed():
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(shared, distributed.ReduceOp.MAX)
    return shared.tolist()
