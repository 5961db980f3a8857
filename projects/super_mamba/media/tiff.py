"""TIFF files: which pages hold the image, whether they are bands or frames, and what their values mean.

tifffile knows the pages, and decodes small plain images quickest. GDAL reads by window, and knows colour spaces, masks
and side files.
"""

import logging
import struct
from collections.abc import Iterator
from functools import partial
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from ..errors import InputError
from .rasters import MAX_PIXELS, ArrayRaster, ImageHeader, Raster, masked, require_at_most
from .side_files import side_file

MAX_DECODED_BYTES = 8_000_000_000
_SMALL_PIXELS = 2**24  # a plain TIFF of up to this size is quicker to decode whole
_PLAIN = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE
_OTHER_COLOUR_SPACES = PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB
tifffile.logger().addHandler(logging.NullHandler())  # a bad file is reported once, as an InputError


def _all_pages(pages: Any, seen: set[int]) -> Iterator[Any]:
    """Yield each page, and after it those in its SubIFDs."""
    for page in pages or ():
        if page.offset not in seen:
            seen.add(page.offset)
            yield page
            yield from _all_pages(page.pages, seen)


def _full_size_pages(pages: list[Any]) -> list[Any]:
    """Leave out masks, and previews, which need not be flagged as such."""
    pages = [page for page in pages if not page.is_mask and page.shape]
    pages = [page for page in pages if not page.is_reduced] or pages
    if not pages:
        raise ValueError("it is cut off, or holds no pixels")
    largest = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    full_size = []
    for page in pages:
        shrunk_height = largest.imagelength * page.imagewidth / largest.imagewidth
        if (page.shape, page.dtype) == (largest.shape, largest.dtype):
            full_size.append(page)
        elif page.imagewidth == largest.imagewidth or abs(page.imagelength - shrunk_height) > 1.5:
            raise ValueError("its pages are images of different sizes or types. Save each as a file of its own")
    return full_size


def _needs_conversion(page: Any) -> bool:
    """Whether the colours that tifffile decodes are not RGB."""
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and page.planarconfig == PLANARCONFIG.CONTIG
    return page.photometric in _OTHER_COLOUR_SPACES and not (page.photometric == PHOTOMETRIC.YCBCR and is_jpeg)


def _has_palette(page: Any) -> bool:
    """GDAL may call such a page grey. ImageJ's table of 256 colours for a deep image is only a way to show it."""
    return page.colormap is not None and page.colormap.shape[-1] == 2**page.bitspersample


def _as_shown(page: Any, pixels: np.ndarray) -> np.ndarray:
    """Apply a page's palette or its inverted grey to its stored values, [height, width, bands]."""
    if _has_palette(page):
        palette = page.colormap.T
        return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[pixels[..., 0].astype(np.intp)]
    white = 2**page.bitspersample - 1 if pixels.dtype.kind in "bu" and isinstance(page.bitspersample, int) else 0
    if 0 < white < 255:
        pixels = (pixels * (255 / white)).round().astype(np.uint8)
        white = 255
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        grey = pixels[..., :1]
        pixels = np.dstack([~grey if grey.dtype.kind == "i" else white - grey, pixels[..., 1:]])
    return pixels


def _decoded(page: Any) -> np.ndarray:
    pixels = np.moveaxis(page.asarray(), [page.axes.index("Y"), page.axes.index("X")], [0, 1])
    return pixels.reshape(*pixels.shape[:2], -1)


class TiffFile:
    """An opened file whose pixels are not yet decoded."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = tifffile.TiffFile(path, _multifile=False)
        try:
            pages = list(_all_pages(self._file.pages, set()))
            self._pages = _full_size_pages(pages)
            self._first = first = self._pages[0]
            if first.photometric not in _PLAIN + _OTHER_COLOUR_SPACES:
                raise ValueError(f"its photometry, {getattr(first.photometric, 'name', 'unknown')}, is not supported")
            self._require_whole()
        except BaseException:
            self.close()
            raise
        self._has_mask = any(page.is_mask for page in pages)
        self._orientation = int(first.tags.valueof("Orientation", 1))
        is_colour = _has_palette(first) or first.photometric in _OTHER_COLOUR_SPACES
        self._page_bands = 3 if is_colour else first.size // (first.imagewidth * first.imagelength)
        bands = self._page_bands * self._frames(None).shape[1]
        self.header = ImageHeader(first.imagewidth, first.imagelength, bands).turned(self._orientation)

    def close(self) -> None:
        self._file.close()

    def _require_whole(self) -> None:
        """Find a cut now, and not after minutes of work. tifffile would pass over the pages that are lost."""
        handle = self._file.filehandle
        layout = self._file.tiff
        handle.seek(self._file.pages.next_page_offset or 0)
        (next_page,) = struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))
        ends = (max(map(add, page.dataoffsets, page.databytecounts)) for page in self._pages)
        if max(next_page, *ends) > handle.size:
            raise ValueError("it is cut off")
        if (self._file.imagej_metadata or {}).get("images", 1) > len(self._file.pages):
            raise ValueError("it is an ImageJ stack with no page for each image. Save it as OME-TIFF or as a sequence")

    def _frames(self, model_bands: int | None) -> np.ndarray:
        """Give the pages' indices as [frames, pages of a frame].

        Pages are channels or times where the header says so. Grey pages that it does not explain are bands, unless the
        model takes another number of them.
        """
        indices = np.arange(len(self._pages))
        if len(indices) == 1 or self._page_bands > 1:
            return indices[:, None]
        series = self._file.series[0]
        axes = series.axes[:-2]
        shape = series.shape[:-2]
        if "C" in axes and np.prod(shape) == len(indices):
            by_channel = np.moveaxis(indices.reshape(shape), axes.index("C"), -1)
            return by_channel.reshape(-1, by_channel.shape[-1])
        return indices[:, None] if "T" in axes or model_bands not in (None, len(indices)) else indices[None]

    def frame_count(self, model_bands: int | None) -> int:
        return len(self._frames(model_bands))

    def _whole(self, pages: list[Any]) -> Raster:
        first = self._first
        require_at_most(MAX_PIXELS, first.imagewidth, first.imagelength, self._path)
        if (size := first.nbytes * len(pages)) > MAX_DECODED_BYTES:
            raise InputError(
                f"The bands of {self._path} would take {size:,} bytes; the limit is {MAX_DECODED_BYTES:,}."
            )
        stored = list(map(_decoded, pages))
        shown = [_as_shown(first, pixels) for pixels in stored]
        # The page's own `nodata` is 0 for a value that it cannot parse, or that its type cannot hold.
        no_data = first.tags.valueof("GDAL_NODATA")
        mask = None if no_data is None else np.dstack(stored) == float(no_data.replace(",", "."))
        return ArrayRaster(masked(shown[0] if len(shown) == 1 else np.dstack(shown), mask), self._path)

    def _by_window(self, page: Any) -> Raster:
        from .gdal import GdalRaster  # rasterio takes longer to import than a small TIFF takes to read

        name = self._path.absolute()
        address = name if page.offset == self._file.pages[0].offset else f"GTIFF_DIR:off:{page.offset}:{name}"
        if not _needs_conversion(page):
            return GdalRaster(self._path, "GTiff", address, partial(_as_shown, page))
        raster = GdalRaster(self._path, "GTiff", address, lambda pixels: pixels[..., :3])
        # GDAL does not convert JPEG planes, though it calls them RGB, and it would mirror each strip by itself.
        is_jpeg_planes = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        if not raster.is_rgb or is_jpeg_planes or self._orientation != 1:
            raise ValueError(f"its kind of {page.photometric.name} colour is not supported. Save it as RGB")
        return raster

    def rasters(self, model_bands: int | None) -> Iterator[Raster]:
        first = self._first
        is_large = first.imagewidth * first.imagelength > _SMALL_PIXELS
        has_masks = self._has_mask or any(side_file(self._path, kind) for kind in ("mask", "metadata"))
        needs_gdal = is_large or first.is_geotiff or has_masks or _needs_conversion(first)
        for indices in self._frames(model_bands):
            pages = [self._pages[index] for index in indices]
            raster = self._by_window(*pages) if needs_gdal and len(pages) == 1 else self._whole(pages)
            yield raster.turned(self._orientation)
