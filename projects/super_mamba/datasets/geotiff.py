"""TIFFs read by window, and their place on the Earth. This needs rasterio, from the extra [geo]."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.transform
import rasterio.warp
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from ..errors import InputError
from .images import as_shown, masked, no_data_mask, reading
from .rasters import Raster, Window

# GDAL's own limit is 5% of the machine's memory. This holds the blocks that two rows of tiles share.
CACHE_BYTES = 192 * 2**20
_one_at_a_time = threading.Lock()  # the limit is the whole process's, and is put back after each use


@contextmanager
def _gdal(path: Path | str) -> Iterator[None]:
    # GDAL is kept from the files beside a TIFF, since those may be of any format, and may point anywhere.
    settings = dict(GDAL_CACHEMAX=CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
    with _one_at_a_time, reading(path), rasterio.Env(**settings):
        try:
            yield
        except RasterioIOError as error:
            raise error.__cause__ or error from None  # its own message only points to its cause


class WindowedTiff(Raster):
    """`page` is tifffile's, so that values mean what they do when the file is read whole."""

    def __init__(self, path: Path | str, page: Any) -> None:
        with _gdal(path), warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            self._file = rasterio.open(Path(path).absolute(), driver="GTiff")
            self._has_mask = self._file.mask_flag_enums[0] == [MaskFlags.per_dataset]
            points, points_crs = self._file.gcps
        self._page, self.name, self.width, self.height = page, path, self._file.width, self._file.height
        shown = as_shown(np.zeros((1, 1, self._file.count), page.dtype), page)
        self.bands, self.dtype, self.block = shown.shape[2], shown.dtype, self._file.block_shapes[0][::-1]
        self._to_map = points or self._file.transform
        self._crs = points_crs if points else None if self._file.transform.is_identity else self._file.crs

    def read(self, window: Window) -> np.ndarray:
        left, top, right, bottom = map(int, window)
        spans = (top, bottom), (left, right)
        # GDAL gives a band at a time. Reading into this view of the array interleaves them with no second copy.
        pixels = np.empty((bottom - top, right - left, self._file.count), self._file.dtypes[0])
        with _gdal(self.name):
            self._file.read(window=spans, out=pixels.transpose(2, 0, 1))
            outside = self._file.read_masks(1, window=spans)[..., None] == 0 if self._has_mask else None
        pixels = pixels.astype(self._page.dtype, copy=False)
        return masked(as_shown(pixels, self._page), no_data_mask(pixels, self._page) if outside is None else outside)

    def longitudes_latitudes(self, points: np.ndarray) -> np.ndarray:
        if not self._crs or not (self._crs.is_geographic or self._crs.is_projected):
            raise InputError(f"{self.name} gives no GeoJSON: it does not say where on the Earth it lies.")
        if not points.size:
            return points
        columns, rows = points.reshape(-1, 2).T
        try:
            with rasterio.Env():
                on_map = rasterio.transform.xy(self._to_map, rows, columns, offset="ul")
                degrees = np.column_stack(rasterio.warp.transform(self._crs, "EPSG:4326", *on_map))
            if not (np.abs(degrees) <= (360, 90)).all():
                raise ValueError("its coordinates lie outside its coordinate system")
        except Exception as error:  # PROJ's errors have no public base class
            raise InputError(f"{self.name} gives no GeoJSON: {error}.") from error
        return degrees.reshape(points.shape)
