"""Writing small datasets for tests, and converting them."""

import json
import tempfile
from pathlib import Path

from PIL import Image

from super_mamba.apis.convert import convert


def write(folder, files, size=(100, 50)):
    """A text of None makes an image, and a dict makes JSON."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", size).save(folder / name)
        else:
            (folder / name).write_bytes((json.dumps(text) if isinstance(text, dict) else text).encode())
    return folder


def converted(format_name, source, **options):
    with tempfile.TemporaryDirectory() as out:
        return convert(format_name, source, Path(out), **options)


def boxes_of(scenes):
    return [(box.name, box.corners) for scene in scenes for box in scene.boxes]
