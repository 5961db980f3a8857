"""Reading and writing rasters by window with GDAL, through rasterio."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from .rasters import MAX_PIXELS, ImageHeader, Raster, Window, masked, reading, require_at_most
from .side_files import side_file

MAX_WINDOWED_PIXELS = 5_000_000_000
# GDAL's own limit is 5% of the machine's memory. This holds the blocks that two rows of tiles share.
CACHE_BYTES = 192 * 2**20
_one_at_a_time = threading.Lock()  # the limit is the whole process's, and is put back after each use
if hasattr(os, "register_at_fork"):  # a child would never see another thread release the lock
    release = _one_at_a_time.release
    os.register_at_fork(before=_one_at_a_time.acquire, after_in_parent=release, after_in_child=release)


@contextmanager
def using_gdal(path: Path, side_files: bool = False) -> Iterator[None]:
    """Set GDAL up for work on `path`, and report its errors as an `InputError`.

    With `side_files`, ask for metadata only. Asking for pixels or masks would make GDAL open overviews and masks of
    any format, and some formats point to other files and hosts.
    """
    settings = dict(GDAL_CACHEMAX=CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN="TRUE" if side_files else "EMPTY_DIR")
    with _one_at_a_time, reading(path), rasterio.Env(**settings):
        try:
            yield
        except RasterioIOError as error:
            raise error.__cause__ or error from None  # its own message only points to its cause


def open_dataset(address: Path | str, driver: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(address, driver=driver)


def save_window(path: Path, pixels: np.ndarray, to_map: Any, crs: Any, left: int, top: int) -> None:
    """Write a part of a georeferenced image as a GeoTIFF. Its top left pixel is at `left` and `top` in the whole."""
    height, width, count = pixels.shape
    place = dict(crs=crs, transform=to_map @ rasterio.Affine.translation(left, top))
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(
            path, "w", "GTiff", width, height, count, dtype=pixels.dtype, compress="deflate", **place
        ) as file,
    ):
        file.write(np.ma.getdata(pixels).transpose(2, 0, 1))
        if np.ma.is_masked(pixels):
            file.write_mask(~np.ma.getmaskarray(pixels).all(2))


class GdalRaster(Raster):
    """A raster that stays on disk. `address` is its name for GDAL, and `as_shown` gives stored values their meaning."""

    def __init__(
        self, path: Path, driver: str, address: Path | str, as_shown: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> None:
        with using_gdal(path):
            self._file = open_dataset(address, driver)
            self._has_mask = self._file.mask_flag_enums[0] == [MaskFlags.per_dataset]
            self._no_data = self._file.nodata
            self.is_rgb = self._file.colorinterp[:3] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
            mask_path = side_file(path, "mask")
            self._mask_file = open_dataset(mask_path.absolute(), "GTiff") if mask_path else None
            if self._mask_file and self._mask_file.shape != self._file.shape:
                raise ValueError(f"its mask {mask_path} has another size")
            if self._file.dtypes[0].startswith("complex"):
                raise ValueError("its values are complex numbers. Save their magnitudes")
        if side_file(path, "metadata"):
            with using_gdal(path, side_files=True), open_dataset(address, driver) as described:
                self._no_data = described.nodata
        self._as_shown = as_shown
        self.name: Path = path
        self.height, self.width = self._file.shape
        self.block = self._file.block_shapes[0][::-1]
        shown = as_shown(np.zeros((1, 1, self._file.count), self._file.dtypes[0]))
        self.bands = shown.shape[2]
        self.dtype = shown.dtype
        require_at_most(MAX_WINDOWED_PIXELS, self.width, self.height, path)
        require_at_most(MAX_PIXELS, self.block[0], self.block[1], f"A block of {path}")

    def read(self, window: Window) -> np.ndarray:
        left, top, right, bottom = map(int, window)
        spans = (top, bottom), (left, right)
        # GDAL gives a band at a time. Reading into this view of the array interleaves them with no second copy.
        pixels = np.empty((bottom - top, right - left, self._file.count), self._file.dtypes[0])
        with using_gdal(self.name):
            self._file.read(window=spans, out=pixels.transpose(2, 0, 1))
            shown = self._as_shown(pixels)
            if self._has_mask:
                return masked(shown, self._file.read_masks(1, window=spans)[..., None] == 0)
            if self._mask_file:
                return masked(shown, self._mask_file.read(1, window=spans)[..., None] == 0)
        return masked(shown, None if self._no_data is None else pixels[..., : self.bands] == self._no_data)


class GdalFile:
    """An opened file of a format that only GDAL reads, such as JPEG 2000."""

    def __init__(self, path: Path, driver: str) -> None:
        self._raster = GdalRaster(path, driver, path.absolute())
        self.header = ImageHeader(self._raster.width, self._raster.height, self._raster.bands)

    def close(self) -> None:
        """The raster keeps the file open for as long as it is used."""

    def frame_count(self, model_bands: int | None) -> int:
        return 1

    def rasters(self, model_bands: int | None) -> Iterator[Raster]:
        yield self._raster
