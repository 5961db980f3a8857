"""The one image reader, for conversion, training and prediction. Pixels are [height, width, bands], colour as RGB."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

from ..errors import InputError

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
SUFFIXES = TIFF_SUFFIXES | {".bmp", ".jpeg", ".jpg", ".png", ".webp"}
MAX_PIXELS = 1_000_000_000  # DOTA's largest scenes have 400 to 800 million
MAX_DECODED_BYTES = 8_000_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
tifffile.logger().addHandler(logging.NullHandler())  # a bad file is reported once, as an InputError


class ImageHeader(NamedTuple):
    width: int
    height: int
    bands: int  # a fourth may turn out to be transparency


def is_image(path: Path) -> bool:
    """Hidden files are left out: macOS puts a `._name.jpg` beside each image on other systems' disks."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def _tiff_header(series: Any) -> ImageHeader:
    sizes = dict(zip(series.axes, series.shape, strict=True))
    bands = 3 if series.keyframe.colormap is not None else series.size // (sizes["X"] * sizes["Y"])
    return ImageHeader(sizes["X"], sizes["Y"], bands)


def _picture_header(image: Image.Image) -> ImageHeader:
    # Asking a PNG for its EXIF block decodes the whole image, unless the block came before the pixels.
    turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
    width, height = image.size[::-1] if turned else image.size
    return ImageHeader(width, height, 4 if image.mode == "RGBA" else 1 if Image.getmodebase(image.mode) == "L" else 3)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each codec has errors of its own
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"{path} cannot be read as an image: {cause}.") from error


@contextmanager
def opened(path: Path | str) -> Iterator[tuple[ImageHeader, Any]]:
    """The header, and a Pillow image or tifffile's series, not yet decoded."""
    with reading(path):
        if Path(path).suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(path) as tiff:
                if not tiff.series:
                    raise ValueError("it is cut off, or holds no pixels")
                yield _tiff_header(tiff.series[0]), tiff.series[0]
        else:
            with Image.open(path) as image:
                yield _picture_header(image), image


def read_header(path: Path | str) -> ImageHeader:
    """The size is as a viewer shows it, after any EXIF rotation."""
    with opened(path) as (header, _):
        return header


def require_at_most(limit: int, width: int, height: int, name: Path | str) -> None:
    if width * height > limit:
        raise InputError(f"{name} is {width}x{height}; the limit is {limit:,} pixels.")


def as_shown(pixels: np.ndarray, page: Any) -> np.ndarray:
    """A TIFF page's stored values, [height, width, bands], with its palette or its inverted grey applied."""
    if (palette := page.colormap) is not None:
        return (palette.T >> 8 if palette.max() > 255 else palette.T).astype(np.uint8)[pixels[..., 0]]
    return ~pixels if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "ub" else pixels


def no_data_mask(pixels: np.ndarray, page: Any) -> np.ndarray | None:
    """Where a TIFF page's stored values are its no-data value, if it has one."""
    # The page's own `nodata` is 0 for a value that it cannot parse, or that its type cannot hold.
    text = page.tags.valueof("GDAL_NODATA")
    return None if text is None else pixels == float(text.replace(",", "."))


def masked(pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return pixels if mask is None else np.ma.MaskedArray(pixels, np.broadcast_to(mask, pixels.shape))


def _tiff_pixels(series: Any) -> np.ndarray:
    pixels = np.moveaxis(series.asarray(), [series.axes.index("Y"), series.axes.index("X")], [0, 1])
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    return masked(as_shown(pixels, series.keyframe), no_data_mask(pixels, series.keyframe))


def _picture_pixels(image: Any, bands: int, path: Path | str) -> np.ndarray:
    if image.format == "PNG" and bands > 1 and ";16" in image.tile[0][3]:  # Pillow would keep the high bytes only
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        return np.asarray(pixels)[..., [2, 1, 0, 3][:bands]]
    if "exif" in image.info:
        ImageOps.exif_transpose(image, in_place=True)
    if not image.mode.startswith(("I", "F")):
        mode = {1: "L", 3: "RGB", 4: "RGBA"}[bands]
        image = image if image.mode == mode else image.convert(mode)  # which would copy it
    return np.atleast_3d(np.array(image))


def decode(header: ImageHeader, image: Any, path: Path | str) -> np.ndarray:
    """Every band of an opened file, in the file's own type. A TIFF with a no-data value gives a masked array."""
    require_at_most(MAX_PIXELS, header.width, header.height, path)
    if isinstance(image, Image.Image):
        return _picture_pixels(image, header.bands, path)
    if image.nbytes > MAX_DECODED_BYTES:
        raise InputError(f"The bands of {path} would take {image.nbytes:,} bytes; the limit is {MAX_DECODED_BYTES:,}.")
    return _tiff_pixels(image)


def read_pixels(path: Path | str) -> np.ndarray:
    with opened(path) as (header, image):
        return decode(header, image, path)


def has_transparency(pixels: np.ndarray) -> bool:
    """Whether the last of two or four bands is a mask. Files cannot say: tools flag near infrared as alpha too."""
    if pixels.shape[2] not in (2, 4):
        return False
    last = np.ma.getdata(pixels)[..., -1]
    opaque = np.iinfo(last.dtype).max if last.dtype.kind in "iu" else 1
    solid = np.count_nonzero(last == opaque)
    return bool(solid >= 0.9 * np.count_nonzero(last))
