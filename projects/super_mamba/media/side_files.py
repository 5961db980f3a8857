"""The files that GIS programs keep beside an image."""

from pathlib import Path


def _endings(suffix: str) -> dict[str, list[str]]:
    """What takes the place of an image's suffix in the name of each kind of side file."""
    return {
        "world": [suffix[:2] + suffix[-1:] + "w", suffix + "w", ".wld", ".tab"],
        "projection": [".prj", suffix + ".prj"],
        "metadata": [suffix + ".aux.xml"],
        "mask": [suffix + ".msk"],
        "overviews": [suffix + ".ovr"],
    }


def side_file_paths(image: Path, kind: str | None = None) -> list[Path]:
    """List the paths that an image's side files of one kind, or of any, may have."""
    by_kind = _endings(image.suffix)
    endings = by_kind[kind] if kind else [ending for endings in by_kind.values() for ending in endings]
    spellings = dict.fromkeys(x for ending in endings for x in (ending, ending.lower(), ending.upper()))
    return [image.with_name(image.stem + ending) for ending in spellings]


def side_file(image: Path, kind: str) -> Path | None:
    return next(filter(Path.is_file, side_file_paths(image, kind)), None)
