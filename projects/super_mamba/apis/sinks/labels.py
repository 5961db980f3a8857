"""The detections as label files, for correcting in a labelling tool."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from ...evaluation.results import rounded
from ...inference.predictor import Result
from ...labels.formats import WRITERS
from ...labels.scenes import Box, Scene
from ...media.opening import has_image_suffix
from ...structures import Instances
from .base import Job, Sink

FOLDER = "labels"
Entry = tuple[int, Scene, Instances]  # a source's index, and one of its frames with no boxes yet


class LabelsSink(Sink):
    """Keeps every frame's detections. Most formats label only images, so a video's frames are saved for them."""

    def __init__(self, job: Job, formats: Sequence[str]) -> None:
        super().__init__(job)
        self.entries: list[Entry] = []
        self._needs_images = set(formats) != {"csv"}
        photos = [
            Scene(x, 1, 1, file_name=name) for x, name in zip(job.files, job.names, strict=True) if has_image_suffix(x)
        ]
        for name in formats:  # so that names which a format cannot hold are refused before any work
            WRITERS[name](photos, job.profile.classes)

    def _save_frame(self, result: Result, name: str) -> str:
        """Save a frame under `name` with a suffix that suits its pixels, and give the whole name."""
        raster = result.frame.view.raster
        pixels = np.asarray(raster.read((0, 0, raster.width, raster.height)))
        is_photo = pixels.dtype == np.uint8 and raster.bands in (1, 3)
        name += ".jpg" if is_photo else ".tif"
        with self.job.out.writing(self.job.out.path / FOLDER / "frames" / name) as scratch:
            if is_photo:
                Image.fromarray(pixels[..., 0] if raster.bands == 1 else pixels).save(
                    scratch, quality=95, subsampling=0
                )
            else:
                tifffile.imwrite(scratch, pixels, photometric="minisblack", planarconfig="contig", compression="zlib")
        return name

    def add(self, result: Result) -> None:
        view, position, _ = result.frame
        name = self.job.names[result.source]
        scene = Scene(self.job.files[result.source], view.width, view.height, file_name=name)
        if position:
            scene.sequence = name
            scene.frame = position.number
            if self._needs_images:
                scene.file_name = self._save_frame(result, f"{name}/frame_{position.number:06d}")  # CVAT's name for it
        self.entries.append((result.source, scene, rounded(result.detections)))


def _boxes(detections: Instances, classes: Sequence[str]) -> list[Box]:
    boxes = []
    for index, (corners, label) in enumerate(zip(detections.boxes.round(2).tolist(), detections.labels, strict=True)):
        box = Box(tuple(corners), classes[label], score=float(detections.scores[index]))
        if detections.is_oriented:
            box.polygons = [detections.quads[index].ravel().tolist()]
        if detections.track_ids is not None and detections.track_ids[index] > 0:
            box.track_id = int(detections.track_ids[index])
        boxes.append(box)
    return boxes


def publish_labels(job: Job, entries: Sequence[Entry], formats: Sequence[str]) -> list[str]:
    """Write each format into its folder, and give notes for the user."""
    scenes = []
    for _, scene, detections in sorted(entries, key=lambda entry: entry[0]):
        scene.boxes = _boxes(detections, job.profile.classes)
        scenes.append(scene)
    folders: list[Path] = [job.out.path / FOLDER / name for name in formats]
    for name, folder in zip(formats, folders, strict=True):
        files = {folder / file: content for file, content in WRITERS[name](scenes, job.profile.classes).items()}
        for path in folder.rglob("*"):  # an earlier run's labels would pass for this one's
            if path not in files and job.out.wrote(path):
                path.unlink()
        for path, content in files.items():
            with job.out.writing(path) as scratch:
                scratch.write_bytes(content)
    notes = [f"Wrote labels to {', '.join(map(str, folders))}"]
    if any(scene.sequence not in (None, scene.file_name) for scene in scenes):
        notes.append(f"The frames that they label are in {job.out.path / FOLDER / 'frames'}")
    return notes
