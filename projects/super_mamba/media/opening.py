"""The one way to open an image file, for conversion, training and prediction. Its content chooses the reader."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from ..errors import InputError
from .images import PillowFile
from .rasters import ImageHeader, Raster, reading
from .tiff import TiffFile

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".pgm", ".ppm", ".pnm"}
    | {".tif", ".tiff", ".jp2", ".j2k"}
)
# GDAL is always told the format, since some of those that it would find point to other files and hosts.
_GDAL_DRIVERS = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "GTiff",
    (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"): "JP2OpenJPEG",
    (b"\xff\xd8",): "JPEG",
    (b"\x89PNG",): "PNG",
    (b"BM",): "BMP",
}


class ImageFile(Protocol):
    """An opened image file. `model_bands` decides whether a TIFF's unexplained pages are bands or frames."""

    header: ImageHeader

    def frame_count(self, model_bands: int | None) -> int: ...
    def rasters(self, model_bands: int | None) -> Iterator[Raster]: ...
    def close(self) -> None: ...


def has_image_suffix(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def gdal_driver(path: Path) -> str | None:
    """Give GDAL's name for a file's format, by its first bytes."""
    with path.open("rb") as file:
        start = file.read(16)
    return next((driver for signatures, driver in _GDAL_DRIVERS.items() if start.startswith(signatures)), None)


@contextmanager
def opened(path: Path) -> Iterator[ImageFile]:
    with reading(path):
        driver = gdal_driver(path)
        file: ImageFile
        if driver == "GTiff":
            file = TiffFile(path)
        elif driver in (None, "JPEG", "PNG", "BMP"):
            file = PillowFile(path)
        else:
            from .gdal import GdalFile

            file = GdalFile(path, str(driver))
        with closing(file):
            yield file


def _require_one_frame(file: ImageFile, model_bands: int | None, path: Path | str) -> None:
    if (count := file.frame_count(model_bands)) > 1:
        raise InputError(f"{path} holds {count} frames, where one image is needed. Save each as a file of its own.")


def read_header(path: Path | str) -> ImageHeader:
    """Give a single image's size, as a viewer shows it, and its number of bands."""
    with opened(Path(path)) as file:
        _require_one_frame(file, None, path)
        return file.header


def open_raster(path: Path | str, model_bands: int | None = None) -> Raster:
    """Open a single image. A GeoTIFF or a large TIFF stays on disk, and any other image is decoded now."""
    with opened(Path(path)) as file:
        _require_one_frame(file, model_bands, path)
        return next(file.rasters(model_bands))
