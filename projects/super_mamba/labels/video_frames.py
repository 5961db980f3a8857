"""Saving a video's labelled frames as images, which training can then read in any order."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from ..media.videos import Video
from ..outputs import OutputFolder
from .scenes import Scene
from .source import SourceFolder


def save_frames(
    video: Path, numbers: Collection[int], source: SourceFolder, out: OutputFolder
) -> Iterator[tuple[int, Scene]]:
    """Write the frames of these numbers, counted from 0, under `out`/frames as PNG. Yield each that the video has."""
    parts = source.own_parts(video)
    folder = out.path.joinpath("frames", *parts)
    last = max(numbers)
    with closing(Video(video)) as frames:
        for number, (raster, _) in enumerate(frames):
            if number in numbers:
                pixels = np.asarray(raster.read((0, 0, raster.width, raster.height)))
                is_grey = (pixels == pixels[..., :1]).all()
                is_encoded, content = cv2.imencode(".png", pixels[..., 0] if is_grey else pixels[..., ::-1])
                if not is_encoded:
                    raise InputError(f"Frame {number} of {video} cannot be saved as PNG.")
                path = folder / f"{video.stem}_{number:06d}.png"
                with out.writing(path) as scratch:
                    scratch.write_bytes(content.tobytes())
                yield number, Scene(path, raster.width, raster.height, sequence="/".join(parts), frame=number)
            if number >= last:
                return
