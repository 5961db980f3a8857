"""From an input to its frames: one for an image or an array, and many for a video or a stack of images."""

import logging
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .live import LiveSource
from .opening import has_image_suffix, opened
from .preprocessing import Preprocessing, View
from .rasters import ArrayRaster, Raster
from .sources import UNREAD_FORMATS, Content, Input
from .videos import Video, is_video

STACK_RATE = 10  # frames a second, at which a stack of images is drawn


class Position(NamedTuple):
    """Where a frame lies in its video or stack, and how that is played."""

    number: int
    time: float | None  # in seconds from the first frame; a stack has none
    length: int  # in frames; an estimate, or 0
    rate: float
    pixel_aspect: Fraction | None = None
    is_live: bool = False


class Frame(NamedTuple):
    view: View
    position: Position | None = None  # None for a single image
    number: int | None = None  # a single image's place among the numbered frames of its folder

    def facts(self) -> dict[str, Any]:
        """Give what results say of their frame: its number and its time, where it has them."""
        if self.position is None:
            return {} if self.number is None else dict(frame=self.number)
        time = self.position.time
        return dict(frame=self.position.number) | ({} if time is None else dict(time=round(time, 6)))


def _video_rasters(path: Path, every: int) -> Iterator[tuple[Raster, Position]]:
    with closing(Video(path, every)) as video:
        if video.stream_count > 1:
            logging.getLogger("super_mamba").warning(f"{path} has {video.stream_count} videos; the first is read.")
        for count, (raster, time) in enumerate(video):
            yield raster, Position(count * every, time, video.length, video.rate / every, video.pixel_aspect)


def _rasters(content: Content, model_bands: int | None, every: int) -> Iterator[tuple[Raster, Position | None]]:
    if isinstance(content, np.ndarray):
        yield ArrayRaster(content), None
    elif isinstance(content, LiveSource):
        with closing(content.frames(every)) as frames:
            for raster, number, time in frames:
                yield raster, Position(number, time, 0, content.rate / every, is_live=True)
    elif reason := UNREAD_FORMATS.get(content.suffix.lower()):
        raise InputError(f"{content} is in {reason}.")
    elif not has_image_suffix(content) and is_video(content):
        yield from _video_rasters(content, every)
    else:
        with opened(content) as file:
            count = file.frame_count(model_bands)
            for number, raster in islice(enumerate(file.rasters(model_bands)), 0, None, every):
                yield raster, Position(number, None, count, STACK_RATE) if count > 1 else None


def read_image(path: Path | str, partner: Path | str | None, preprocessing: Preprocessing) -> Iterator[Frame]:
    """Yield a labelled image as one frame. A file that holds several is an error."""
    yield Frame(preprocessing.open(path, partner))


def read_frames(source: Input, preprocessing: Preprocessing, every: int = 1) -> Iterator[Frame]:
    """Yield an input's first frame, and then one in `every`."""
    if source.infrared is None:
        for raster, position in _rasters(source.content, preprocessing.pages_as_bands(preprocessing.bands), every):
            yield Frame(View(preprocessing, raster), position, source.number)
        return
    colours = _rasters(source.content, preprocessing.pages_as_bands(3), every)
    for colour, infrared in zip_longest(colours, _rasters(source.infrared, 1, every)):
        if colour is None or infrared is None or (colour[1] is None) != (infrared[1] is None):
            content, partner = (part if isinstance(part, Path) else "an array" for part in source[:2])
            raise InputError(f"{partner} is not as long as its partner {content}.")
        yield Frame(View(preprocessing, colour[0], infrared[0]), colour[1], source.number)
