"""Each sequence's tracks in MOTChallenge's text format."""

from contextlib import ExitStack
from typing import Any

from ...inference.predictor import Result
from .base import Job, Sink


class MotSink(Sink):
    """Writes labels/mot/<sequence>.txt, with a row for each detection that has a track. Frames count from 1."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._sequence = -1
        self._stack = ExitStack()
        self._file: Any = None

    def add(self, result: Result) -> None:
        if "frame" not in result.frame.facts():  # a photo by itself
            return
        if (sequence := self.job.sequences[result.source]) != self._sequence:
            self._stack.close()
            self._sequence = sequence
            path = self.job.out.path / f"labels/mot/{self.job.sequence_names[sequence]}.txt"
            self._file = self._stack.enter_context(self._stack.enter_context(self.job.out.writing(path)).open("w"))
        frame = result.frame.facts()["frame"] + 1
        found = result.detections[result.detections.track_ids > 0]
        for number, box, score in zip(
            *(x.tolist() for x in (found.track_ids, found.coco_boxes, found.scores)), strict=True
        ):
            self._file.write(f"{frame},{number},{','.join(f'{x:.2f}' for x in box)},{score:.5f},-1,-1,-1\n")

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)
