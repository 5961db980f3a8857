"""Naming and writing drawn pictures."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from PIL import Image

from ..errors import InputError
from ..files import relative_names
from ..outputs import OutputFolder, numbered


class DrawingPaths:
    """Gives each source a JPEG or MP4 path in `out`, which is no other source's, and holds no file of the user's."""

    def __init__(self, sources: Sequence[Path], out: OutputFolder, partners: Sequence[Path] = ()) -> None:
        self.out = out
        self._paths = [out.path / name for name in relative_names(sources)]
        self._taken = set(self._paths)
        self.moved: list[Path] = []  # the paths that were given in place of the usual ones
        same_format = (path for path in self._paths if path.suffix.lower() in (".jpg", ".jpeg", ".mp4"))
        self._sources = {source.resolve() for source in (*sources, *partners)}
        if clash := {path.resolve() for path in same_format} & self._sources:
            raise InputError(f"A drawn picture would overwrite {min(clash)}. Choose another output folder.")

    def usual(self, index: int, is_video: bool = False) -> Path:
        """Give a.jpg for a.jpg, and a.png.jpg for a.png."""
        own = self._paths[index]
        suffixes = [".mp4"] if is_video else [".jpg", ".jpeg"]
        return own if own.suffix.lower() in suffixes else own.with_name(own.name + suffixes[0])

    def claim(self, index: int, is_video: bool = False) -> Path:
        """Give the usual path, or a.boxes.jpg where that is taken."""
        own = self._paths[index]
        usual = self.usual(index, is_video)

        def is_free(path: Path) -> bool:
            is_taken = (path != own and path in self._taken) or path.resolve() in self._sources
            return not is_taken and not self.out.holds_users_file(path)

        path = next(filter(is_free, chain([usual], numbered(usual, "boxes"))))
        self._taken.add(path)
        if path != usual:
            self.moved.append(path)
        return path

    def notes(self) -> list[str]:
        return [f"Other files have the usual names of {len(self.moved)} drawings, such as {x}." for x in self.moved[:1]]


def save_picture(picture: Image.Image, path: Path, out: OutputFolder) -> None:
    with out.writing(path) as scratch:
        picture.save(scratch, quality=92, subsampling=0)  # full colour resolution keeps thin frames sharp
