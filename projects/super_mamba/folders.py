"""Listing the files under a folder, and naming those that a command does not use."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from .outputs import RECORD_FOLDER, OutputFolder

# What operating systems and tools leave in folders. macOS also puts a `._name` beside each file on foreign disks.
_LITTER = {RECORD_FOLDER, ".ds_store", ".git", "__macosx", "desktop.ini", "thumbs.db", "@eadir"}
MOST_VISITS = 32  # to one folder, by different links
NAMES_A_KIND = 5
KINDS_TO_SHOW = 30


class Skipped(dict[Path, str]):
    """The reason for each file or folder that was not used."""

    def lines(self) -> list[str]:
        return [f"{path}: {reason}" for path, reason in sorted(self.items())]

    def summary(self) -> list[str]:
        """Give a line for each reason and type of file, with the first few names. Rare kinds come first."""
        kinds = defaultdict(list)
        for path, reason in sorted(self.items()):
            kinds[reason, path.suffix.lower()].append(path)
        lines = []
        for (reason, _), paths in sorted(kinds.items(), key=lambda kind: len(kind[1])):
            others = paths[1:NAMES_A_KIND]
            names = [str(paths[0]), *(x.name if x.parent == paths[0].parent else str(x) for x in others)]
            more = f" and {len(paths) - len(names)} more" if len(paths) > len(names) else ""
            lines.append(f"Skipped {', '.join(names)}{more}: {reason}.")
        if len(lines) > KINDS_TO_SHOW:
            lines[KINDS_TO_SHOW:] = [f"Skipped {len(self)} files in all."]
        return lines


def is_litter(name: str) -> bool:
    return name.lower() in _LITTER or name.startswith(("._", ".partial."))


def _entries(folder: Path, skipped: Skipped) -> Iterator[os.DirEntry]:
    """Yield the files and subfolders that can be used, by name."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        skipped[folder] = f"the folder cannot be read ({error.strerror})"
        return
    for entry in entries:
        if is_litter(entry.name):
            continue
        if entry.name.startswith("."):
            skipped[Path(entry)] = "hidden"
        elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
            skipped[Path(entry)] = "a link to nothing"
        elif entry.is_dir() or entry.is_file():
            yield entry
        else:
            skipped[Path(entry)] = "not an ordinary file"


def walk(root: Path, skipped: Skipped, out: Path | None = None, most_depth: int | None = None) -> list[Path]:
    """List the files in `root` and its subfolders, in order of name. Links are followed, and keep their own names.

    Results that an earlier command wrote into a subfolder, or into `out`, are left out.
    """
    files: list[Path] = []
    visits: Counter[Path] = Counter()
    real_out = out.resolve() if out else None

    def visit(folder: Path, above: list[Path], outputs: OutputFolder | None) -> None:
        real = folder.resolve()
        visits[real] += 1
        if visits[real] > MOST_VISITS or any(parent.is_relative_to(real) for parent in above):
            skipped[folder] = "a link that leads back to a folder that is already read"
            return
        if (above or real == real_out) and (folder / RECORD_FOLDER).is_dir():
            outputs = OutputFolder(folder)
        for entry in _entries(folder, skipped):
            path = folder / entry.name
            if not entry.is_dir():
                if not (outputs and outputs.wrote(path)):
                    files.append(path)
            elif most_depth is None or len(above) < most_depth:
                visit(path, [*above, real], outputs)

    visit(root, [], None)
    return files
