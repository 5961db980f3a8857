"""Tracking beside ByteTrack and BoT-SORT from the package `trackers`. Needs the extra [bench].

python benchmarks/tracking.py cows path/to/cow-tracks      boxes made from labels, with no pictures
python benchmarks/tracking.py flights data/hit-uav         real frames under a simulated moving camera
python benchmarks/tracking.py clips path/to/halmstad       real clips, which have boxes but no identities
python benchmarks/tracking.py cost data/hit-uav            the time and the memory of `predict --track`
"""

import argparse
import csv
import logging
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
import supervision
import trackers

from super_mamba import Detector, Tracker
from super_mamba.apis.prediction import Settings, predict_files
from super_mamba.apis.tracked_results import with_tracks
from super_mamba.evaluation.tracks import score_tracks
from super_mamba.evaluation.truth import ground_truth
from super_mamba.inference.loading import load_model
from super_mamba.inference.predictor import Result
from super_mamba.labels.coco_file import read_split
from super_mamba.media.frames import Frame
from super_mamba.media.preprocessing import Preprocessing, View
from super_mamba.media.rasters import ArrayRaster
from super_mamba.media.video_writer import VideoWriter
from super_mamba.media.videos import Video
from super_mamba.memory import keep_freed_memory
from super_mamba.structures import Instances
from super_mamba.structures.mmdetection import from_instance_data
from workloads import median_times, print_header, print_row

WEIGHTS = "super-mamba_n_hit-uav"


def ours(start_score, use_images=True):
    tracker = Tracker(start_score)
    return lambda found, image: tracker.update(found.boxes, found.scores, found.labels, image if use_images else None)


def peer(kind, start_score):
    """It gets the threshold for new tracks that ours has, which suits these detectors better than its own."""
    tracker = kind(track_activation_threshold=start_score, high_conf_det_threshold=start_score)

    def update(found, image):
        places = dict(place=np.arange(len(found)))
        given = supervision.Detections(found.boxes, confidence=found.scores, class_id=found.labels, data=places)
        tracked = tracker.update(given, image if kind is trackers.BoTSORTTracker else None)
        ids = np.full(len(found), -1)
        if len(tracked):
            ids[tracked.data["place"]] = tracked.tracker_id
        return ids

    return update


TRACKERS = {
    "`predict --track`": None,
    "`Tracker`": ours,
    "`Tracker`, from boxes alone": partial(ours, use_images=False),
    "ByteTrack": partial(peer, trackers.ByteTrackTracker),
    "BoT-SORT": partial(peer, trackers.BoTSORTTracker),
}


def tracked(make, frames):
    """`frames` has each one's detections and image. Tracks start as in `predict`, or with no images as in `Tracker`."""
    if make is None:
        results = (Result(0, Frame(View(Preprocessing(), ArrayRaster(image))), found) for found, image in frames)
        return Instances.concatenate(x.detections.in_image(n) for n, x in enumerate(with_tracks(results, 0.25)))
    update = make(Tracker().start_score if frames[0][1] is None else 0.25)
    return Instances.concatenate(
        replace(found, track_ids=update(found, image)).in_image(index) for index, (found, image) in enumerate(frames)
    )


def quality(make, cases):
    """The mean HOTA and IDF1 of the cases, and their tracks for each object."""
    scores = [score_tracks(truth, tracked(make, frames), np.zeros(len(frames), int)) for truth, frames in cases]
    sums = {key: sum(each[key] for each in scores) for key in ("hota", "idf1", "count", "true_count")}
    return "{:.1f}, {:.1f}, {:.2f}".format(
        *(100 * sums[key] / len(scores) for key in ("hota", "idf1")), sums["count"] / sums["true_count"]
    )


def cow_case(rows, every, random):
    """Drop 15% of the boxes, move each side by 5% of the size, and add half a false box a frame."""
    rows = rows[(rows[:, 6] == 0) & (rows[:, 5] % every == 0)]
    zeros = np.zeros(len(rows))
    truth = Instances.of(rows[:, 1:5], zeros, images=rows[:, 5] // every, track_ids=rows[:, 0], ignored=zeros)
    frames = []
    for frame in range(truth.images.max() + 1):
        seen = truth[(truth.images == frame) & (random.random(len(truth)) > 0.15)]
        boxes = seen.boxes + random.normal(0, 0.05, seen.boxes.shape) * np.tile(seen.sizes, 2)
        low = random.uniform(0, (1860, 1020), (random.poisson(0.5), 2))
        boxes = np.vstack([boxes, np.hstack([low, low + random.uniform(30, 70, low.shape)])])
        scores = np.append(random.uniform(0.5, 0.95, len(seen)), random.uniform(0.25, 0.6, len(low)))
        frames.append((Instances.of(boxes, np.zeros(len(boxes)), scores=scores), None))
    return replace(truth, mask_areas=truth.areas), frames


def cows(data, _):
    files = [np.loadtxt(path, usecols=range(7)) for path in sorted(data.glob("*.txt"))]
    rates = 2, 6, 12
    cases = [[cow_case(rows, x, np.random.default_rng(seed)) for rows in files for seed in (7, 8, 9)] for x in rates]
    print_header("HOTA, IDF1, and tracks for each animal", "Tracker", *(f"One frame in {every}" for every in rates))
    for name in "`Tracker`", "ByteTrack", "BoT-SORT":
        print_row(name, *(quality(TRACKERS[name], own) for own in cases))


def detected(detector, image):
    return from_instance_data(detector(image)[0].pred_instances), image


def flight_case(scene, detector, speed, random):
    """A camera of 320x256 circles over a frame at about `speed` pixels a frame, and shakes and turns."""
    picture = cv2.imread(str(scene.path))
    objects = ground_truth([scene], detector.classes)
    objects = replace(objects, track_ids=np.arange(len(objects)))
    truth = []
    frames = []
    for frame in range(30):
        phase = frame * speed / 120
        centre = np.array([320 + 130 * np.cos(phase), 256 + 100 * np.sin(phase)]) + random.normal(0, speed / 4, 2)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), 6 * np.sin(phase), 1)
        matrix[:, 2] += (160, 128) - centre
        centres = objects.centres @ matrix[:, :2].T + matrix[:, 2]
        moved = objects.with_shapes(np.hstack([centres - objects.sizes / 2, centres + objects.sizes / 2]))
        inside = moved.clipped((320, 256))
        truth.append(replace(inside, ignored=moved.ignored | (inside.areas < moved.areas / 2))[inside.areas > 0])
        frames.append(detected(detector, cv2.warpAffine(picture, matrix, (320, 256))))
    return Instances.concatenate(own.in_image(index) for index, own in enumerate(truth)), frames


def flights(data, _):
    detector = Detector(WEIGHTS, score_thr=0.1)
    scenes = [scene for scene in read_split(data / "val.json").scenes if len(scene.boxes) >= 5][::14]
    speeds = 4, 16, 40
    cases = [[flight_case(scene, detector, x, np.random.default_rng(0)) for scene in scenes] for x in speeds]
    title = f"{len(scenes)} flights: HOTA, IDF1, and tracks for each object"
    print_header(title, "Tracker", *(f"{speed} px a frame" for speed in speeds))
    for name, make in TRACKERS.items():
        print_row(name, *(quality(make, own) for own in cases))


def clips(data, _):
    """A clip is taken to show as many objects as its fullest frame does."""
    detector = Detector("super-mamba_n_base", score_thr=0.1)
    by_clip = defaultdict(Counter)
    with (data / "val.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            by_clip[Path(row["video"]).stem][row["frame"]] += 1
    rates = 1, 6
    counts = defaultdict(list)
    for name in by_clip:
        with closing(Video(next(data.glob(f"val/{name}.*")))) as video:
            frames = [detected(detector, raster.read((0, 0, raster.width, raster.height))) for raster, _ in video]
        frames = [(found.without_classes(), image) for found, image in frames]  # the peers go by no class either
        for title, make in TRACKERS.items():
            counts[title].append([len(set(tracked(make, frames[::x]).track_ids.tolist()) - {-1}) for x in rates])
    expected = np.array([[max(frames.values())] for frames in by_clip.values()])
    title = f"{len(by_clip)} clips of {expected.sum()} objects: tracks, and clips counted right"
    print_header(title, "Tracker", *(f"One frame in {every}" for every in rates))
    for title, found in counts.items():
        print_row(title, *map("{}, {}".format, np.sum(found, 0), (found == expected).sum(0)))


def write_flight(path, picture, size, length):
    with closing(VideoWriter(path, 25)) as writer:
        for frame in range(length):
            left, top = (round(20 + 20 * wave(frame / 9)) for wave in (np.cos, np.sin))
            writer.add(picture[top:, left:][: size[1], : size[0]], frame / 25)
    return str(path)


def cost(data, folder):
    keep_freed_memory()
    scene = max(read_split(data / "val.json").scenes, key=lambda scene: len(scene.boxes))
    picture = np.pad(cv2.imread(str(scene.path)), [(20, 20), (20, 20), (0, 0)], "reflect")
    video = write_flight(folder / "a.mp4", picture, (640, 512), 100)

    def job(draw, track):
        least = 0.1 if track else 0.25
        model = load_model(WEIGHTS, score_thr=least)
        settings = Settings(draw, track_from=0.25 if track else None)
        return partial(predict_files, model.predictor(least), model.profile, [video], folder / "out", settings)

    title = f"A video of 640x512 with {job(False, False)().objects // 100} detections a frame, ms a frame"
    print_header(title, "Drawn", "Without --track", "With", "Added")
    for draw in True, False:
        plain, tracking = median_times({track: job(draw, track) for track in (False, True)}, 5).values()
        print_row(draw, f"{plain / 100:.1f}", f"{tracking / 100:.1f}", f"{tracking / plain - 1:.0%}")

    print_header("The whole command's peak memory, on a video of 96x96", "Frames", "MB")
    for length in 2, 1000, 20_000:  # the first run at a size also loads PyTorch
        video = write_flight(folder / "long.mp4", picture[200:, 250:], (96, 96), length)
        words = "predict", WEIGHTS, video, "--track", "--out", folder / "long"
        with psutil.Popen([sys.executable, "-m", "super_mamba", *words], stdout=subprocess.DEVNULL) as process:
            peak = 0
            while psutil.wait_procs([process], 0.2)[1]:
                peak = max(peak, process.memory_info().rss)
        print_row(length, f"{peak / 1e6:.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cows, flights, clips, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # BoT-SORT warns of each frame with little texture
    with tempfile.TemporaryDirectory() as name:
        parts[args.part](args.data, Path(name))
