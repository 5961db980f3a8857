"""Input past a limit is refused, in a process whose memory and time are capped."""

import json
import struct
import subprocess
import sys
import zlib

import pytest
import tifffile
from PIL import Image

from super_mamba.labels.scenes import MAX_BOXES_AN_IMAGE
from super_mamba.labels.text import MAX_JSON_BYTES, MAX_TEXT_BYTES

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from super_mamba.cli import main
from super_mamba.media.opening import open_raster
sys.exit(main(sys.argv[1:]) if sys.argv[1] == "convert" else open_raster(sys.argv[1]))
"""


def last_line(*words):
    done = subprocess.run([sys.executable, "-c", CAPPED, *words], capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr.splitlines()[-1]


def hollow(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def yaml_that_spells_out_a_billion_names(folder):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}' if n else 'x'] * 10)}]" for n in range(9)]
    (folder / "data.yaml").write_text("\n".join([*levels, "train: images", "names: *l8"]))


def crowded_coco(folder):
    boxes = [dict(image_id=1, category_id=1, bbox=[1, 1, 4, 4])] * (MAX_BOXES_AN_IMAGE + 1)
    coco = dict(images=[dict(id=1, file_name="images/a.png")], categories=[dict(id=1, name="x")], annotations=boxes)
    (folder / "train.json").write_text(json.dumps(coco))


@pytest.mark.parametrize(
    ("kind", "write", "message"),
    [
        ("coco", lambda x: hollow(x / "train.json", MAX_JSON_BYTES + 1), "train.json has 2,000,000,001 bytes"),
        ("coco", lambda x: (x / "train.json").write_text("[" * 10**6), "train.json is not JSON"),
        ("coco", crowded_coco, "gives a.png 100,001 boxes"),
        ("yolo", lambda x: hollow(x / "labels/a.txt", MAX_TEXT_BYTES + 1), "a.txt has 100,000,001 bytes"),
        ("yolo", lambda x: (x / "labels/a.txt").write_text("0 .5 .5 .1 .1\n" * 100_001), "gives a.png 100,001 boxes"),
        ("yolo", yaml_that_spells_out_a_billion_names, "data.yaml has lists inside `names`"),
        ("voc", lambda x: hollow(x / "Annotations/a.xml", MAX_TEXT_BYTES + 1), "a.xml has 100,000,001 bytes"),
    ],
)
def test_labels(tmp_path, kind, write, message):
    for name in ("images", "labels", "Annotations"):
        (tmp_path / name).mkdir()
    Image.new("L", (64, 64)).save(tmp_path / "images/a.png")
    (tmp_path / "classes.txt").write_text("x")
    write(tmp_path)
    line = last_line("convert", kind, tmp_path, tmp_path / "out")
    assert line.startswith("super-mamba: error:")
    assert message in line


def test_a_png_that_claims_too_many_pixels(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "huge.png")
    header, rest = b"IHDR" + struct.pack(">II5B", 40_000, 40_000, 8, 0, 0, 0, 0), path.read_bytes()
    path.write_bytes(rest[:12] + header + struct.pack(">I", zlib.crc32(header)) + rest[33:])
    assert "huge.png is 40000x40000; the limit is 1,000,000,000 pixels" in last_line(path)


def test_a_tiff_with_too_many_bands_for_its_size(tmp_path):
    tifffile.imwrite(tmp_path / "deep.tif", shape=(4000, 4000, 200), dtype="float32", planarconfig="contig")
    assert "deep.tif would take 12,800,000,000 bytes" in last_line(tmp_path / "deep.tif")
