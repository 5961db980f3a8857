"""Writing videos for tests."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, pictures, codec="ffv1", pixel_format="gray", rate=25, milliseconds=None, turn=0, **options):
    """`pictures` are grey. `options` are the encoder's, but for `container`, which is the container's format."""
    with av.open(str(path), "w", options.pop("container", None)) as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape
        stream.codec_context.pix_fmt = pixel_format
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(turn)
        for index, picture in enumerate(pictures):
            layout = "gray" if picture.dtype == np.uint8 else pixel_format
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format=layout)
            frame.pts = milliseconds[index] if milliseconds else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
