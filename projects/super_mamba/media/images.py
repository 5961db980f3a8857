"""JPEG, PNG and the other formats that Pillow reads. Pixels are [height, width, bands], with colour as RGB."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from .rasters import MAX_PIXELS, ArrayRaster, ImageHeader, Raster, require_at_most

FORMATS = "JPEG", "PNG", "BMP", "WEBP", "PPM", "GIF"
_limit_lock = threading.Lock()


def _open(path: Path) -> Any:
    """Read a file's header. Pillow has only a global limit on sizes, which is lifted for just that; ours follows."""
    with _limit_lock:
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            return Image.open(path, formats=FORMATS)
        except UnidentifiedImageError as error:
            raise ValueError("it is damaged, or is not JPEG, PNG, TIFF or another known format") from error
        finally:
            Image.MAX_IMAGE_PIXELS = limit


class PillowFile:
    """An opened file whose pixels are not yet decoded. An animated PNG or WebP has several frames."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._image = _open(path)
        image = self._image
        # Asking a PNG for its EXIF block decodes the whole image, unless the block came before the pixels.
        self._orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
        self._bands = 4 if image.mode == "RGBA" else 1 if Image.getmodebase(image.mode) == "L" else 3
        self.header = ImageHeader(image.width, image.height, self._bands).turned(self._orientation)

    def close(self) -> None:
        self._image.close()

    def frame_count(self, model_bands: int | None) -> int:
        # A camera's JPEG may hold previews or a thermal image after its picture.
        return 1 if self._image.format == "MPO" else getattr(self._image, "n_frames", 1)

    def _pixels(self) -> np.ndarray:
        image = self._image
        if image.format == "PNG" and self._bands > 1 and ";16" in image.tile[0][3]:  # Pillow keeps the high bytes only
            pixels = cv2.imdecode(np.fromfile(self._path, np.uint8), cv2.IMREAD_UNCHANGED)
            return np.asarray(pixels)[..., [2, 1, 0, 3][: self._bands]]
        if not image.mode.startswith(("I", "F")):
            mode = {1: "L", 3: "RGB", 4: "RGBA"}[self._bands]
            image = image if image.mode == mode else image.convert(mode)  # which would copy it
        return np.array(image)

    def draft(self, side: int) -> None:
        """Let a JPEG be decoded faster, in grey and at a fraction of its size that is still `side` pixels or more."""
        if self._image.draft("L", (side, side)) and self._image.mode == "L":
            self._bands = 1

    def rasters(self, model_bands: int | None) -> Iterator[Raster]:
        require_at_most(MAX_PIXELS, self.header.width, self.header.height, self._path)
        for number in range(self.frame_count(model_bands)):
            if number:
                self._image.seek(number)
            yield ArrayRaster(self._pixels(), self._path).turned(self._orientation)
