"""What every sink is given, and what it must do."""

from dataclasses import dataclass, field
from pathlib import Path

from ...datasets.profile import DataProfile
from ...evaluation.results import to_records
from ...inference.predictor import Result
from ...outputs import OutputFolder


@dataclass
class Job:
    """One process's share of a run."""

    out: OutputFolder
    profile: DataProfile
    files: list[Path]  # those of all processes, which a result's `source` indexes
    names: list[str]  # what the outputs call each file
    sequences: list[int]  # the index of each file's video or folder of numbered frames
    sequence_names: list[str]
    failures: list[str] = field(default_factory=list)  # a message for each file that could not be done to its end
    notes: list[str] = field(default_factory=list)

    def records(self, result: Result) -> list[dict]:
        """Make a frame's entries of predictions.json."""
        image = dict(file_name=self.names[result.source], **result.frame.facts())
        return to_records(result.detections.in_image(0), [image], self.profile.classes, self.profile.category_ids)


class Sink:
    """Takes each frame's result in order. It is a context manager, and its exit comes however the run ends."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def add(self, result: Result) -> None:
        raise NotImplementedError

    def __enter__(self) -> "Sink":
        return self

    def __exit__(self, *error: object) -> None:
        pass
