"""Paths, and writing a file so that it is either whole or absent."""

import errno
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO


@contextmanager
def naming_when_full(path: Path | str) -> Iterator[None]:
    """Add `path` to the error of a write that finds no room, which names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Give a hidden path with the same folder and suffix, and delete whatever is left there at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial.{path.name}")
    try:
        with naming_when_full(path):
            yield scratch
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a file to write, which takes the place of `path` once it is whole and on the disk."""
    with scratch_beside(path) as scratch:
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)


def fingerprint(path: Path) -> str:
    """Hash a file's bytes to 16 hexadecimal digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def absolute(path: Path) -> Path:
    """Make a path absolute and free of "..". Links keep their names, unless a ".." leads through them."""
    parts = path.parts
    if ".." not in parts:
        return path.absolute()
    end = len(parts) - parts[::-1].index("..")
    return Path(*parts[:end]).resolve().joinpath(*parts[end:])


def relative_path(path: Path | str, start: Path | str = ".") -> Path:
    """Give the way from `start` to `path`. Between two of Windows' drives there is none, so it is `path` in full."""
    try:
        return Path(os.path.relpath(path, start))
    except ValueError:
        return Path(os.path.abspath(path))  # noqa: PTH100


def relative_names(paths: Sequence[Path]) -> list[Path]:
    """Name each path from the deepest folder that holds them all, so that no name leads out of an output folder."""
    all_parts = [absolute(path).parts for path in paths]
    levels = zip(*{parts[:-1] for parts in all_parts}, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    if shared:
        return [Path(*parts[shared:]) for parts in all_parts]
    # The files are on several of Windows' drives, each of which becomes a folder.
    return [Path(drive.replace(":", "").strip("\\"), *rest) for drive, *rest in all_parts]
