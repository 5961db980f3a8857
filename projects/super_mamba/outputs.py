"""Writing results into a folder that may also hold the user's own files."""

import filecmp
import json
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from typing import Any

from .files import fingerprint, scratch_beside

RECORD_FOLDER = ".super-mamba"
logger = logging.getLogger("super_mamba")


def numbered(path: Path, label: str) -> Iterator[Path]:
    """Yield a.label.json, a.label2.json and so on, for a.json."""
    for number in count(1):
        yield path.with_name(f"{path.stem}.{label}{number if number > 1 else ''}{path.suffix}")


def first_unused(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if not os.path.lexists(path))


def create_partial(path: Path) -> tuple[Path, FileIO]:
    """Create a.partial.json for a.json, or a numbered one where an earlier run or another process has that name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    paths = numbered(path, "partial")
    while True:
        with suppress(FileExistsError):
            return (partial := next(paths)), FileIO(partial, "x")


def keep_earlier(out: "OutputFolder", path: Path, replacement: Path) -> list[str]:
    """Rename an earlier result that differs from its replacement, and give a note of that."""
    if not out.wrote(path) or filecmp.cmp(path, replacement, shallow=False):
        return []
    return [f"The earlier run's results are kept in {path.rename(first_unused(numbered(path, 'earlier')))}."]


class OutputFolder:
    """A folder in which commands replace their own earlier results, and nothing else.

    A hidden record lists the name and fingerprint of each file written. Any other file is the user's, as is one that
    has been edited since. If a result needs its name, it is renamed to end in `.bak`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._record = path / RECORD_FOLDER / "written.txt"
        self._written = set(self._record.read_bytes().split(b"\n")) if self._record.is_file() else set()

    def _entry(self, path: Path, content: Path) -> bytes:
        return json.dumps([path.relative_to(self.path).as_posix(), fingerprint(content)]).encode()

    def wrote(self, path: Path) -> bool:
        """Whether `path` is an earlier result, unchanged."""
        return bool(self._written) and path.is_file() and self._entry(path, path) in self._written

    def holds_users_file(self, path: Path) -> bool:
        return os.path.lexists(path) and not self.wrote(path)

    def set_aside(self, path: Path) -> Path:
        """Rename a file to end in `.bak`, and give its new path."""
        backups = (path.with_name(f"{path.name}.bak{number if number > 1 else ''}") for number in count(1))
        return path.rename(first_unused(backups))

    def publish(self, finished: Path, path: Path) -> None:
        """Move a finished file to `path`."""
        entry = self._entry(path, finished)
        if self.holds_users_file(path) and not (path.is_file() and self._entry(path, path) == entry):
            if path.is_dir():
                raise IsADirectoryError(f"{path} cannot be written: it is a folder.")
            logger.warning(f"{path} held other content, which is kept as {self.set_aside(path).name}.")
        if entry not in self._written:  # recorded first, so that a killed run leaves no result unrecorded
            self._record.parent.mkdir(exist_ok=True)
            with self._record.open("ab") as record:
                record.write(b"\n" + entry)
            self._written.add(entry)
        finished.replace(path)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Give a hidden path to write to. Its file is moved to `path` if the block ends without an error."""
        with scratch_beside(path) as scratch:
            yield scratch
            self.publish(scratch, path)

    def write_bytes(self, name: str, content: bytes) -> None:
        """Write a file that is on the disk before it takes its name."""
        with self.writing(self.path / name) as scratch, scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def write_json(self, name: str, content: Any) -> None:
        self.write_bytes(name, json.dumps(content).encode())

    def write_list(self, name: str, lines: Iterable[str]) -> None:
        """Write lines of text. With none to write, remove an earlier run's list."""
        if text := "".join(f"{line}\n" for line in lines):
            self.write_bytes(name, text.encode(errors="backslashreplace"))
        elif self.wrote(self.path / name):
            (self.path / name).unlink()
