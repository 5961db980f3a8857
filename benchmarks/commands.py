"""Time the commands on inputs of many shapes, from tiny videos to 100,000 images.

    python benchmarks/commands.py data/hit-uav [--only videos photos models scoring dataset]

Each time is that of a whole process. The inputs are made from the val frames.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
from mmengine import MMLogger

from contestants import SHIPPED, checkpoint_of, in_turn
from super_mamba import Detector
from super_mamba.labels.coco_file import read_split, write_split
from super_mamba.labels.scenes import Box, Scene
from workloads import median_times, print_header, print_row


def seconds(*words):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "super_mamba", *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def videos(frames, folder, args):
    print_header("predict on a video, frames a second", "Size", "Frames", "--no-draw", "Drawn", "Drawn, --track")
    for (width, height), count in ((320, 256), 1000), ((3840, 2160), 20):
        ground = np.block([[frames[row * 7 + column] for column in range(8)] for row in range(5)])
        with av.open(folder / "video.mp4", "w") as container:
            stream = container.add_stream("libx264", 25, width=width, height=height, options=dict(preset="veryfast"))
            for number in range(count):
                picture = np.ascontiguousarray(ground[100 : 100 + height, number : number + width])
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")))
            container.mux(stream.encode())
        predict = "predict", args.model, folder / "video.mp4", "--out", folder / "out"
        seconds(*predict, "--every", count, "--track"), seconds(*predict, "--every", count)
        print_row(
            f"{width}x{height}",
            count,
            *(f"{count / seconds(*predict, *x):.1f}" for x in (["--no-draw"], [], ["--track"])),
        )


def small_photos(frames, folder, count, side):
    """Write distinct crops of the frames, and give their paths."""
    folder.mkdir()
    random = np.random.default_rng(0)
    paths = [folder / f"photo{number}.jpg" for number in range(count)]
    for path, frame in zip(paths, itertools.cycle(frames), strict=False):
        top, left = random.integers(0, np.subtract(frame.shape, side))
        cv2.imwrite(str(path), np.rot90(frame[top : top + side, left : left + side], random.integers(4)))
    return paths


def photos(frames, folder, args):
    small_photos(frames, folder / "photos", 10_000, 128)
    seconds("predict", args.model, folder / "photos/photo0.jpg", "--out", folder / "out")
    print_header("predict on 10,000 photos of 128 px", "Options", "Seconds")
    for words in ["--no-draw"], [], ["--no-draw", "--format", "coco,yolo"]:
        print_row(
            " ".join(words), f"{seconds('predict', args.model, folder / 'photos', '--out', folder / 'out', *words):.1f}"
        )


def models(frames, folder, _):
    names = "super-mamba_n", "super-mamba_n_obb", "super-mamba_s", "yolov9_t", "yolov9_s", "soar_t", "vim_t"
    jobs = {name: in_turn(Detector(checkpoint_of(name, folder), "cpu"), frames) for name in names}
    print_header("Detector on an array of 640x512, untrained", "Model", "ms")
    for name, milliseconds in median_times(jobs, 3, 0.2).items():
        print_row(name, f"{milliseconds:.1f}")


def scoring(_, folder, __):
    random = np.random.default_rng(0)
    corners = random.uniform(0, 9980, (100_000, 2))
    boxes = [Box((x, y, x + 12, y + 12), "car") for x, y in corners.tolist()]
    write_split(folder / "val.json", [Scene(folder / "a.png", 10_000, 10_000, boxes)], ["car"])
    found = (corners + random.normal(0, 1.5, corners.shape)).tolist()
    entries = [dict(image_id=1, category_id=1, bbox=[x, y, 12, 12], score=random.random()) for x, y in found]
    (folder / "found.json").write_text(json.dumps(entries))
    print_header("evaluate on one image with 100,000 labels and as many detections", "Metric", "Seconds")
    for metric in "coco", "dota", "points":
        words = "evaluate", folder / "val.json", folder / "found.json", "--metric", metric, "--out", folder / "scores"
        print_row(metric, f"{min(seconds(*words), seconds(*words)):.1f}")


def dataset(frames, folder, args):
    print_header(
        "Datasets of 64 px photos with three labels each, seconds", "Images", "convert", "With --also", "audit"
    )
    for count in 10_000, 100_000:
        root = folder / str(count)
        root.mkdir()
        paths = small_photos(frames, root / "photos", count, 64)
        for name, own in dict(first=paths[::2], second=paths[1::2], whole=paths).items():
            rows = (f"{path.name},Car,{x},9,{x + 12},25" for path in own for x in (5, 25, 45))
            (root / f"{name}.csv").write_text("\n".join(["image,class,xmin,ymin,xmax,ymax", *rows]))
        images = "--images", root / "photos"
        times = [
            seconds("convert", "csv", root / "whole.csv", root / "whole", *images),
            seconds(
                "convert", "csv", root / "first.csv", root / "both", "--also", f"csv:{root / 'second.csv'}", *images
            ),
            seconds("audit", args.model, "--data", root / "both", "--out", root / "audit"),
        ]
        print_row(f"{count:,}", *(f"{x:.1f}" for x in times))


def main():
    parts = {part.__name__: part for part in (videos, photos, models, scoring, dataset)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=SHIPPED, help="weights that know the class Car")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    MMLogger.get_instance("benchmark", log_level="ERROR")
    frames = [cv2.imread(str(x.path), cv2.IMREAD_GRAYSCALE) for x in read_split(args.data / "val.json").scenes]
    for part in args.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](frames, Path(folder), args)


if __name__ == "__main__":
    main()
