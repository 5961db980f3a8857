"""Running a detector over files, into predictions.json, pictures, videos and GeoJSON."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..console import progress
from ..datasets.profile import DataProfile
from ..distributed import barrier, gather, rank_and_count
from ..files import absolute, relative_names
from ..inference.predictor import Predictor
from ..media.frames import Frame, read_frames
from ..media.sources import Input, InputSearch
from ..outputs import OutputFolder
from .sinks.base import Job, Sink
from .sinks.drawings import DrawingSink
from .sinks.geojson import GeoJsonSink
from .sinks.predictions_json import PredictionsSink, publish_predictions

logger = logging.getLogger("super_mamba")


@dataclass
class Outcome:
    failures: list[str]
    notes: list[str]
    images: int = 0  # a video's frames each count
    objects: int = 0


def _distinct(inputs: list[Input], search: InputSearch) -> list[Input]:
    """Take each file once, however many sources or links lead to it."""
    firsts: dict[Path, Input] = {}
    for source in inputs:
        path = Path(str(source.content))
        first = Path(str(firsts.setdefault(path.resolve(), source).content))
        if absolute(first) != absolute(path):
            search.skipped[path] = "the same file as another source"
    for source in firsts.values():  # a file may be given by name as well as be passed over in its folder
        search.skipped.pop(Path(str(source.content)), None)
    return list(firsts.values())


def _detect_own_share(predictor: Predictor, inputs: Sequence[Input], job: Job, sinks: Sequence[Sink]) -> Outcome:
    """Give the sinks the results of this process's inputs."""
    rank, count = rank_and_count()
    preprocessing = job.profile.preprocessing
    sources = [read_frames(x, preprocessing) if index % count == rank else () for index, x in enumerate(inputs)]
    outcome = Outcome(job.failures, job.notes)
    with ExitStack() as stack:
        report = stack.enter_context(progress())
        for sink in sinks:
            stack.enter_context(sink)

        def on_progress(index: int, frame: Frame, share: float) -> None:
            if position := frame.position:
                share = (position.number + share) / max(position.length, position.number + 1)
            report((index + share) / len(inputs), f"Detecting {index + 1}/{len(inputs)}")

        for result in predictor.run(sources, lambda error: job.failures.append(str(error)), on_progress):
            outcome.images += 1
            outcome.objects += len(result.detections)
            for sink in sinks:
                sink.add(result)
    return outcome


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        [failure for outcome in outcomes for failure in outcome.failures],
        [note for outcome in outcomes for note in outcome.notes],
        sum(outcome.images for outcome in outcomes),
        sum(outcome.objects for outcome in outcomes),
    )


def predict_files(
    predictor: Predictor,
    profile: DataProfile,
    sources: Sequence[str],
    folder: Path,
    draw: bool,
    infrared: str | None = None,
) -> Outcome:
    """Find the objects in files, and write the results into `folder`. An unreadable file does not stop the others.

    Of several processes, the first gives the outcome of all.
    """
    search = InputSearch(folder)
    inputs = _distinct(search.find(sources, infrared), search)
    files, partners = ([x for x in column if isinstance(x, Path)] for column in zip(*inputs, strict=True))
    job = Job(OutputFolder(folder), profile, files, [name.as_posix() for name in relative_names(files)])
    predictions = PredictionsSink(job)
    sinks = [predictions, GeoJsonSink(job)]
    if draw:
        sinks.append(DrawingSink(job, partners))
    barrier()  # no process may find another's pictures among the sources
    is_first = rank_and_count()[0] == 0
    for line in search.skipped.summary() if is_first else ():
        logger.warning(line)

    try:
        outcome = _joined(gather(_detect_own_share(predictor, inputs, job, sinks)))
        parts = [path for path in gather(predictions.path) if path]
        if is_first and (outcome.images or not outcome.failures):
            outcome.notes += publish_predictions(job.out, parts, job.names, is_whole=not outcome.failures)
            job.out.write_list("skipped.txt", search.skipped.lines())
    except BaseException:
        if predictions.path and predictions.path.exists():
            logger.warning(f"The boxes found so far are in {predictions.path}.")
        raise
    barrier()
    return outcome
