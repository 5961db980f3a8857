"""Sliced inference beside SAHI. Needs the extra [bench].

    python benchmarks/slicing.py scene data/hit-uav    a 5,120 px mosaic of val frames: time and mAP
    python benchmarks/slicing.py merges data/hit-uav   mAP of each merge and tile size, on two such mosaics
    python benchmarks/slicing.py frames data/hit-uav   mAP of val frames one by one, and as sliced mosaics of 48
    python benchmarks/slicing.py perfect data/dota     each merge of a perfect detector's boxes, on real labels
    python benchmarks/slicing.py huge data/hit-uav     memory for a 20,000 px GeoTIFF, and merging 200,000 boxes

Each folder is one that `super-mamba convert` wrote.
"""

import argparse
import logging
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import rasterio
import shapely
from PIL import Image
from sahi import AutoDetectionModel
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

from contestants import checkpoint_of
from super_mamba import Detector
from super_mamba.apis.prediction import Settings, predict_files
from super_mamba.evaluation.scoring import score
from super_mamba.inference.loading import load_model
from super_mamba.labels.coco_file import read_split
from super_mamba.labels.scenes import Box, Scene, Split
from super_mamba.media.frames import read_image
from super_mamba.memory import keep_freed_memory
from super_mamba.slicing.detection import detect, merge
from super_mamba.slicing.grid import tile_grid
from super_mamba.slicing.settings import Slicing
from super_mamba.structures import Instances
from super_mamba.weights import shipped_weights
from workloads import median_times, print_header, print_row

WEIGHTS = "super-mamba_n_hit-uav"
SIDE = 5120
COMMON_CLASSES = "Person", "Car", "Bicycle"  # val has only 12 other vehicles
TILE = 640
MERGES = {
    "Ours (stitch)": {},
    "Greedy NMM, IoS": dict(merge="greedy_nmm"),
    "NMM, IoS": dict(merge="nmm"),
    "NMS, IoS": dict(merge="nms"),
    "NMS, IoU": dict(merge="nms", metric="iou"),
}


def mosaic(frames, path, columns=SIDE // 640, rows=SIDE // 512):
    """Frames of 640x512 as one scene, with their labels."""
    picture = Image.new("L", (640 * columns, 512 * rows))
    boxes = []
    for index, frame in enumerate(frames[: columns * rows]):
        corner = index % columns * 640, index // columns * 512
        picture.paste(Image.open(frame.path), corner)
        boxes += [Box(tuple(np.add(box.corners, corner * 2)), box.name, box.ignored) for box in frame.boxes]
    picture.save(path, quality=95)
    return Scene(path, *picture.size, boxes)


def scores(scenes, classes, by_scene, only=None):
    """mAP50 and mAP50-95 in percent, of all classes or `only` some."""
    detections = Instances.concatenate(own.in_image(index) for index, own in enumerate(by_scene))
    metrics = score(Split(Path(), scenes, {}, {}), classes, detections).metrics
    if only:
        metrics = {f"m{kind}": np.mean([metrics[f"{kind}/{name}"] for name in only]) for kind in ("AP50", "AP")}
    return f"{100 * metrics['mAP50']:.1f} / {100 * metrics['mAP']:.1f}"


class OurNetworkInSahi(DetectionModel):
    """SAHI gets the very network that we use. Like its own wrappers, this shrinks a whole image to a tile."""

    def set_model(self, model):
        self.model = model

    def perform_inference(self, image):
        self.scale = max(max(image.shape) / TILE, 1)
        picture = Image.fromarray(image)
        small = picture.resize([round(side / self.scale) for side in picture.size], Image.Resampling.NEAREST)
        preprocessing = self.model.preprocessing
        pixels = preprocessing.resized(preprocessing.conformed(np.array(small), "A tile"))
        self.scale /= preprocessing.scale
        (self._original_predictions,) = self.model.predictor.network(pixels[None])

    def _create_object_prediction_list_from_original_predictions(self, shift_amount_list, full_shape_list):
        shift, shape = (np.ravel(x).tolist() for x in (shift_amount_list, full_shape_list))
        found = self._original_predictions.scaled(self.scale)
        objects = zip(found.boxes.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True)
        self._object_prediction_list_per_image = [
            [ObjectPrediction(box, label, "", None, value, shift, shape) for box, label, value in objects]
        ]


def run_sahi(model, path):
    found = get_sliced_prediction(str(path), model, TILE, TILE, verbose=0).object_prediction_list
    return Instances.of(
        [x.bbox.to_xyxy() for x in found], [x.category.id for x in found], scores=[x.score.value for x in found]
    )


def run_ours(detector, path):
    return next(detector.predictor.run([read_image(path, None, detector.preprocessing)])).detections


def scene(data, folder, rounds):
    from peers import YOLO, their_files

    keep_freed_memory()
    big = mosaic(read_split(data / "val.json").scenes[::3], folder / "scene.jpg")
    ours, untrained = (Detector(checkpoint_of(x, folder), slicing=dict(size=TILE)) for x in (WEIGHTS, "super-mamba_n"))
    yolo26n = YOLO(their_files("yolo26n", folder, TILE, TILE)[2], "detect")
    on_openvino = AutoDetectionModel.from_pretrained("ultralytics", model=yolo26n, device="cpu")
    trained = {
        f"Ours, {WEIGHTS}": partial(run_ours, ours, big.path),
        "SAHI, given the same network": partial(
            run_sahi, OurNetworkInSahi(model=ours, confidence_threshold=0.25), big.path
        ),
    }
    jobs = trained | {
        "Ours, an untrained super-mamba_n": partial(run_ours, untrained, big.path),
        "SAHI, an untrained YOLO26n on OpenVINO": partial(run_sahi, on_openvino, big.path),
    }
    print_header(
        f"A {SIDE}x{SIDE} JPEG in tiles of {TILE} px, from the file to boxes", "Tool", "Seconds", "mAP50 / mAP50-95"
    )
    for name, milliseconds in median_times(jobs, rounds).items():
        print_row(
            name, f"{milliseconds / 1000:.2f}", scores([big], ours.classes, [jobs[name]()]) if name in trained else ""
        )


class Remembering:
    """A network that sees each batch once, for trying several merges."""

    def __init__(self, network):
        self.network = network
        self.found = {}
        self.score_thr = 0

    def __call__(self, images):
        if (key := hash(images.tobytes())) not in self.found:
            self.found[key] = self.network(images)
        return [own[own.scores >= self.score_thr] for own in self.found[key]]


def merges(data, folder, _):
    frames = read_split(data / "val.json").scenes
    scenes = [mosaic(frames[n::3], folder / f"{n}.png") for n in range(2)]
    detector = Detector(WEIGHTS, score_thr=0.001, precision="fp32")
    network = Remembering(detector.predictor.network)
    views = [detector.preprocessing.open(x.path) for x in scenes]

    def quality(threshold, **settings):
        network.score_thr = threshold
        found = (detect(network, view, Slicing(**settings)) for view in views)
        return scores(scenes, detector.classes, [own[own.scores >= threshold] for own in found])

    print_header(f"mAP50 / mAP50-95 of {WEIGHTS} on 160 val frames", "Slicing", "From score 0.001", "From 0.25")
    cases = MERGES | {
        "Ours, with the whole image": dict(whole_image=True),
        "Greedy NMM, IoS, with the whole image": dict(merge="greedy_nmm", whole_image=True),
        "NMS, IoU, with the whole image": dict(merge="nms", metric="iou", whole_image=True),
        "Ours, tiles of 448 px": dict(size=448),
        "Ours, tiles of 1,024 px": dict(size=1024),
    }
    for name, settings in cases.items():
        print_row(name, *(quality(threshold, **settings) for threshold in (0.001, 0.25)))

    print_header("Every tenth val frame, repeated to fill a larger one", "Size", "Whole", f"In tiles of {TILE} px")
    for columns, rows in ((2, 1), (2, 2), (3, 2)):
        scenes = [mosaic([x] * columns * rows, folder / f"{n}.png", columns, rows) for n, x in enumerate(frames[::10])]
        views = [detector.preprocessing.open(x.path) for x in scenes]
        print_row(f"{640 * columns}x{512 * rows}", *(quality(0.001, size=size) for size in (SIDE, TILE)))


def frames(data, folder, _):
    all_frames = read_split(data / "val.json").scenes
    groups = [all_frames[n::6][:48] for n in range(6)]
    singles = [frame for group in groups for frame in group]
    mosaics = [mosaic(group, folder / f"{n}.bmp", 6, 8) for n, group in enumerate(groups)]
    print_header("mAP50 / mAP50-95", "Weights", "Frames one by one", "Sliced mosaics")
    for name in shipped_weights():
        detector = Detector(name, score_thr=0.001)
        found = [[run_ours(detector, x.path) for x in scenes] for scenes in (singles, mosaics)]
        for title, classes in (name, None), ("The same, without OtherVehicle", COMMON_CLASSES):
            print_row(title, *map(partial(scores, only=classes), (singles, mosaics), [detector.classes] * 2, found))


def perfect_boxes(outlines, labels, windows, random):
    """In each tile, the box around the part of every outline that is inside it."""
    found = {}
    for index, window in enumerate(windows):
        parts = shapely.clip_by_rect(outlines, *window)
        objects = Instances.of(shapely.bounds(parts), labels, scores=random.uniform(0.5, 1, len(parts)))
        found[index] = objects[shapely.area(parts) > 0]
    return found


def perfect(data, *_):
    splits = [read_split(data / f"{name}.json") for name in ("train", "val")]
    scenes = splits[0].scenes + splits[1].scenes
    classes = list(splits[0].category_ids)
    print_header(
        f"A perfect detector on {sum(len(x.boxes) for x in scenes)} objects: boxes returned, mAP50 / mAP50-95",
        *("A tile sees part of the", "Tile", *MERGES),
    )
    shapes = {
        "box": lambda box: shapely.box(*box.corners),
        "polygon": lambda box: shapely.MultiPoint(np.reshape(box.polygons, (-1, 2))).convex_hull,
    }
    for kind, shape in shapes.items():
        for size in (256, 512, 1024):
            random = np.random.default_rng(0)
            cases = []
            for each in scenes:
                windows = tile_grid(each.width, each.height, size, 0.2)
                labels = [classes.index(x.name) for x in each.boxes]
                cases.append((perfect_boxes(list(map(shape, each.boxes)), labels, windows, random), windows))
            results = ([merge(*case, Slicing(**settings)) for case in cases] for settings in MERGES.values())
            print_row(kind, size, *(f"{sum(map(len, x))}, {scores(scenes, classes, x)}" for x in results))


def write_huge_geotiff(path, picture, dtype, bands, side=20_000):
    place = dict(crs="EPSG:32631", transform=rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000))
    layout = dict(tiled=True, blockxsize=512, blockysize=512, compress="zstd", zstd_level=1, bigtiff="yes")
    with rasterio.open(path, "w", "GTiff", side, side, bands, dtype=dtype, **place, **layout) as file:
        for _, window in file.block_windows():
            block = picture[window.row_off % SIDE :, window.col_off % SIDE :][: window.height, : window.width]
            file.write(np.stack([block.astype(dtype)] * bands), window=window)


def cost_of_predicting(path, frame):
    """Seconds, objects, and the most memory above that of a model that has done one frame."""
    keep_freed_memory()
    model = load_model(WEIGHTS, score_thr=0.25)
    predictor = model.predictor(0.25)
    process = psutil.Process()
    done = threading.Event()
    next(predictor.run([read_image(frame, None, model.profile.preprocessing)]))
    sizes = [process.memory_info().rss]
    start = time.perf_counter()

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    outcome = predict_files(predictor, model.profile, [str(path)], path.parent / "out", Settings())
    done.set()
    return f"{time.perf_counter() - start:.0f}", outcome.objects, f"{(max(sizes) - sizes[0]) / 1e6:.0f}"


def huge(data, folder, rounds):
    random = np.random.default_rng(0)
    windows = tile_grid(20_000, 20_000, TILE, 0.2)
    low = random.uniform(0, 19_940, (122_000, 2))
    sides = random.uniform(8, 60, (122_000, 2))
    low[:50] = random.uniform(0, 15_000, (50, 2))
    sides[:50] = 5000
    objects = np.column_stack([low, low + sides])
    found = {}
    for index, window in enumerate(windows):
        inside = objects[((objects[:, :2] < window[2:]) & (objects[:, 2:] > window[:2])).all(1)]
        parts = (inside + random.normal(0, 0.5, inside.shape)).clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
        found[index] = Instances.of(parts, np.zeros(len(parts)), scores=random.random(len(parts)))
    jobs = {name: partial(merge, found, windows, Slicing(**settings)) for name, settings in MERGES.items()}
    print_header(
        f"Merging {sum(map(len, found.values())):,} boxes of one class, with 50 huge objects", "Merge", "Seconds"
    )
    for name, milliseconds in median_times(jobs, rounds).items():
        print_row(name, f"{milliseconds / 1000:.2f}")

    frames = read_split(data / "val.json").scenes
    picture = np.array(Image.open(mosaic(frames, folder / "scene.png").path))
    print_header(
        "`predict` on a 20,000x20,000 GeoTIFF, with its picture", "Pixels", "Seconds", "Objects", "MB above the model"
    )
    for dtype, bands in (("uint8", 3), ("float32", 1)):
        write_huge_geotiff(folder / "huge.tif", picture, dtype, bands)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print_row(
                f"{bands} x {dtype}", *fresh.submit(cost_of_predicting, folder / "huge.tif", frames[0].path).result()
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scene, merges, frames, perfect, huge)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="timed turns of each tool")
    args = parser.parse_args()
    logging.getLogger("sahi").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        parts[args.part](args.data, Path(name), args.rounds)
