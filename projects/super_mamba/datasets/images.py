"""The one image reader, for conversion, training and prediction."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageMode, ImageOps

from ..errors import InputError

SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
# An image goes through the network whole, which takes memory in proportion to its pixels.
MAX_PIXELS = 50_000_000


class ImageHeader(NamedTuple):
    width: int
    height: int
    bands: int


def is_image(path: Path) -> bool:
    """Hidden files are left out: macOS puts a `._name.jpg` beside each image on other systems' disks."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


@contextmanager
def _opened(path: Path | str) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{path} is {image.width}x{image.height}; the limit is {MAX_PIXELS:,} pixels.")
            if np.dtype(ImageMode.getmode(image.mode).typestr).itemsize > 1:
                raise InputError(f"{path} has more than 8 bits a band. Scale it to 8 bits first.")
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is too large; the limit is {MAX_PIXELS:,} pixels.") from error
    except (OSError, SyntaxError) as error:  # Pillow reports some broken PNG files as syntax errors
        raise InputError(f"{path} cannot be read as an image: {getattr(error, 'strerror', None) or error}.") from error


def read_header(path: Path) -> ImageHeader:
    """The size as a viewer shows it, after any EXIF rotation, and 1 band for grey or 3 for colour."""
    with _opened(path) as image:
        # Asking a PNG for its EXIF block decodes the whole image, unless the block came before the pixels.
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        width, height = image.size[::-1] if turned else image.size
        return ImageHeader(width, height, 1 if image.mode in ("1", "L", "LA") else 3)


def _with_bands(image: Image.Image, bands: int, name: Path | str) -> np.ndarray:
    if bands not in (1, 3):
        raise InputError(f"{name} is grey or colour, and the model takes {bands} bands.")
    return np.atleast_3d(np.array(image.convert("L" if bands == 1 else "RGB")))


def read_image(path: Path | str, bands: int) -> np.ndarray:
    """[height, width, bands] of uint8: grey, or red, green and blue."""
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return _with_bands(image, bands, path)


def conform_array(array: np.ndarray, bands: int) -> np.ndarray:
    """What `read_image` would give for a file with these pixels. Colour is in RGB order."""
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or not 0 < array.shape[0] * array.shape[1] <= MAX_PIXELS:
        raise InputError(
            f"An image array should be uint8 [height, width] or [height, width, bands], of at most {MAX_PIXELS:,} "
            f"pixels; this one is {array.dtype} {list(array.shape)}."
        )
    array = np.atleast_3d(array)
    if array.shape[2] == bands:
        return np.array(array, order="C")
    if array.shape[2] not in (1, 3):
        raise InputError(f"The array has {array.shape[2]} bands, and the model takes {bands}.")
    return _with_bands(Image.fromarray(array[..., 0] if array.shape[2] == 1 else array), bands, "The array")
