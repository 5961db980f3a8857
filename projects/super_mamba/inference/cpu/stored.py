"""Plans kept in the user's cache folder, so that a later `predict` starts without PyTorch, which takes seconds."""

import hashlib
import json
import os
import platform
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from ...files import fingerprint
from ...ops.cpu.simd import target_has
from ...structures import Instances
from ...structures.selection import Selection
from .network import FusedNetwork, Head
from .runnable import Plan, Program, aligned_bytes

MOST_BYTES = 300_000_000  # of all plans; the least recently used go first
PLANS_A_RUN = 2  # a folder of photos of many sizes would only fill the cache
_SETTINGS = "CUDA_VISIBLE_DEVICES", "SUPER_MAMBA_SCAN"
_DAMAGED = OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile


class _NotStored(Exception):
    pass


class PlanStore:
    """The plans of one weights file under some `settings`, for this machine and this code."""

    def __init__(self, weights: Path, *settings: Any) -> None:
        sources = sorted(Path(__file__).parents[2].rglob("*.py"))
        code = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, sources)]
        gpus = platform.node(), Path("/dev/nvidiactl").exists(), version("torch"), *map(os.environ.get, _SETTINGS)
        facts = fingerprint(weights), settings, code, gpus, target_has("avx512f"), target_has("avx512bf16")
        self._key = hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
        self._folder = user_cache_path("super-mamba") / "plans"

    def _write(self, name: str, **arrays: Any) -> None:
        """A cache that cannot be written only costs time."""
        with suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            scratch = self._folder / f"{self._key}_{os.getpid()}.partial.npz"  # other processes may write the same
            np.savez(scratch, **arrays)
            scratch.replace(self._folder / f"{self._key}_{name}.npz")
            total = 0
            for file in sorted(self._folder.glob("*.npz"), key=lambda file: -file.stat().st_mtime):
                if (total := total + file.stat().st_size) > MOST_BYTES:
                    file.unlink()

    def _read(self, name: str) -> dict[str, np.ndarray]:
        path = self._folder / f"{self._key}_{name}.npz"
        with np.load(path) as file:
            arrays = dict(file)
        with suppress(OSError):
            path.touch()
        return arrays

    def write_facts(self, facts: dict) -> None:
        self._write("facts", text=json.dumps(facts))

    def read_facts(self) -> dict | None:
        with suppress(*_DAMAGED):
            return json.loads(str(self._read("facts")["text"]))
        return None

    def write_plan(self, shape: tuple[int, ...], plan: Plan) -> None:
        program = plan.program
        parts = dict(settings=program.settings, layouts=program.layouts, homes=program.homes)
        parts |= {f"constant{index}": constant for index, constant in enumerate(program.constants)}
        sizes = program.memory_bytes, program.is_wide, len(program.constants)
        others = {name: getattr(plan, name) for name in Plan._fields[1:]}
        self._write("x".join(map(str, shape)), sizes=sizes, **parts, **others)

    def read_plan(self, *shape: int) -> Plan:
        try:
            arrays = self._read("x".join(map(str, shape)))
            memory_bytes, is_wide, count = arrays["sizes"].tolist()
            constants = [aligned_bytes(len(arrays[f"constant{index}"])) for index in range(count)]
            for index, constant in enumerate(constants):
                constant[:] = arrays.pop(f"constant{index}")
            tables = arrays["settings"], arrays["layouts"], arrays["homes"]
            return Plan(
                Program(*tables, constants, memory_bytes, bool(is_wide)), *map(arrays.__getitem__, Plan._fields[1:])
            )
        except _DAMAGED as error:
            raise _NotStored from error


def describe(network: Any) -> dict:
    """Give what a `StoredNetwork` must know of a `TorchNetwork` that runs on the fused kernels."""
    return dict(head=network.fused.head, selection=asdict(network.fused.selection), text=str(network))


class StoredNetwork:
    """Runs stored plans. At the first size that has none, it has `load` make the `TorchNetwork`, and runs on that."""

    device = "cpu"

    def __init__(self, store: PlanStore, description: dict, load: Callable[[], Any]) -> None:
        self._store = store
        self._text = description["text"]
        self._load = load
        self._stored = FusedNetwork(store.read_plan, Head(*description["head"]), Selection(**description["selection"]))
        self._network: Any = None
        self._written: set[tuple[int, ...]] = set()

    def __str__(self) -> str:
        return self._text

    def load_fully(self) -> None:
        self._network = self._network or self._load()

    def __call__(self, images: np.ndarray) -> list[Instances]:
        if self._network is None:
            with suppress(_NotStored):
                return self._stored(images)
            self.load_fully()
        detections = self._network(images)
        shape = self._stored.padded_shape(images)
        if self._network.fused and shape not in self._written and len(self._written) < PLANS_A_RUN:
            self._written.add(shape)
            self._store.write_plan(shape, self._network.fused.plan_for(*shape))
        return detections
