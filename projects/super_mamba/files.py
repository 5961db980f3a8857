"""Naming and writing output files."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content).encode())


def relative_names(paths: Sequence[Path]) -> list[Path]:
    """Each path from the deepest folder that holds them all, so that no name can lead out of an output folder."""
    whole = [path.parent.resolve() / path.name for path in paths]
    root = os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(root) for path in whole]
