"""From an image file to a raster, by the route that suits the file."""

from importlib.util import find_spec
from operator import add
from pathlib import Path
from typing import Any

from PIL import Image
from tifffile import PHOTOMETRIC

from .images import MAX_PIXELS, decode, opened, require_at_most
from .rasters import ArrayRaster, Raster

MAX_WINDOWED_PIXELS = 5_000_000_000
_SMALL_PIXELS = 2**24  # a plain TIFF of up to this size is quicker to decode whole
# The kinds that GDAL and tifffile decode alike.
_WINDOWED_KINDS = {
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.YCBCR,
}


def _suits_windows(series: Any) -> bool:
    page = series.keyframe
    wanted = page.is_geotiff or page.imagewidth * page.imagelength > _SMALL_PIXELS
    return wanted and len(series.pages) == 1 and page.photometric in _WINDOWED_KINDS and page.dtype.kind in "buif"


def _windowed(path: Path | str, page: Any) -> Raster:
    from .geotiff import WindowedTiff

    require_at_most(MAX_WINDOWED_PIXELS, page.imagewidth, page.imagelength, path)
    block = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
    require_at_most(MAX_PIXELS, *block, f"A block of {path}")
    if max(map(add, page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
        raise ValueError("it is cut off")  # now, and not after minutes of work
    return WindowedTiff(path, page)


def open_raster(path: Path | str) -> Raster:
    """With rasterio installed, a GeoTIFF or a large TIFF stays on disk. Any other image is decoded now."""
    with opened(path) as (header, image):
        is_tiff = not isinstance(image, Image.Image)
        windowed = is_tiff and _suits_windows(image) and find_spec("rasterio")
        raster = _windowed(path, image.keyframe) if windowed else ArrayRaster(decode(header, image, path), path)
        raster.is_geotiff = is_tiff and image.keyframe.is_geotiff
        return raster
