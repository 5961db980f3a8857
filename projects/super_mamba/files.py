"""Naming and writing output files."""

import errno
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def naming_when_full(path: Path | str) -> Iterator[None]:
    """A write that finds no room does not say to which file."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """A hidden path with the same suffix to write to. Its file takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{path.name}")
    try:
        with naming_when_full(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is whole and on the disk."""
    with partial_path(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content).encode())


@contextmanager
def writing_json_list(path: Path, before: bytes = b"", after: bytes = b"") -> Iterator[Callable[[list], None]]:
    """Gives a function that adds items to the file's list, so that they need not all be in memory at once.

    `before` and `after` are any JSON text around the list.
    """

    def add(items: list) -> None:
        if items:
            file.write(b", " * (file.tell() > len(before) + 1) + json.dumps(items)[1:-1].encode())

    with replacing(path) as file:
        file.write(before + b"[")
        yield add
        file.write(b"]" + after)


def relative_names(paths: Sequence[Path]) -> list[Path]:
    """Each path from the deepest folder that holds them all, so that no name can lead out of an output folder."""
    whole = [path.parent.resolve() / path.name for path in paths]
    root = os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(root) for path in whole]
