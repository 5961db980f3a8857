"""Running a detector over files, into predictions.json, pictures, videos, GeoJSON, tracks and labels."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path

from ..console import progress
from ..datasets.profile import DataProfile
from ..distributed import barrier, gather, rank_and_count
from ..files import absolute, relative_names
from ..inference.predictor import Predictor, Result
from ..media.flight_log import flight_log_path
from ..media.frames import Frame, read_frames
from ..media.live import PATIENCE, LiveSource
from ..media.opening import has_image_suffix
from ..media.sequences import name_sequences
from ..media.sources import Input, InputSearch, in_sequences, live_source
from ..outputs import OutputFolder
from ..stopping import Stopped, on_stop
from .sinks.base import Job, Sink
from .sinks.drawings import DrawingSink
from .sinks.geojson import GeoJsonSink
from .sinks.mot import MotSink
from .sinks.predictions_json import PredictionsSink, publish_predictions
from .sinks.tracks import TracksSink, publish_tracks

logger = logging.getLogger("super_mamba")


@dataclass(frozen=True)
class Settings:
    """The options of `predict` that say what to do with the frames."""

    draw: bool = True
    hits_only: bool = False
    every: int = 1
    track_from: float | None = None  # to track, the lowest score that is reported. The predictor's own is lower.
    reconnect: float = PATIENCE
    formats: Sequence[str] = ()  # of label files, apart from MOTChallenge's


@dataclass
class Outcome:
    failures: list[str]
    notes: list[str]
    images: int = 0  # a video's frames each count
    objects: int = 0
    tracks: Counter[str] = field(default_factory=Counter)  # by class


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


def _sequences(inputs: list[Input], search: InputSearch, settings: Settings) -> list[list[Input]]:
    """Group the inputs into the sequences that are tracked or thinned. Without that, each stands alone."""
    inputs = inputs if live_source(inputs) else _distinct(inputs, search)
    if settings.track_from is None and settings.every == 1:
        return [[source] for source in inputs]
    sequences = in_sequences(inputs, settings.every)
    if settings.track_from is not None:
        for video in (x.content for x in inputs if isinstance(x.content, Path) and not has_image_suffix(x.content)):
            search.skipped.pop(flight_log_path(video) or video, None)
    return sequences


def _file_of(content: object) -> Path:
    """A live source stands in the outputs as a video named for its host and its start."""
    if not isinstance(content, LiveSource):
        return Path(str(content))
    host = re.sub(r"[^\w.-]+", "_", content.name.rpartition("://")[2]).strip("_")
    return Path(f"{host}_{time.strftime('%Y%m%d_%H%M%S')}")


def _job(folder: Path, profile: DataProfile, sequences: list[list[Input]]) -> Job:
    files = [_file_of(source.content) for sequence in sequences for source in sequence]
    names = [name.as_posix() for name in relative_names(files)]
    owners = [index for index, sequence in enumerate(sequences) for _ in sequence]
    firsts = {owner: (file, name) for owner, file, name in reversed(list(zip(owners, files, names, strict=True)))}
    sequence_names = name_sequences([firsts[index] for index in range(len(sequences))])
    return Job(OutputFolder(folder), profile, files, names, owners, sequence_names)


def _tracked(results: Iterable[Result], job: Job, score_thr: float) -> Iterator[Result]:
    from .tracked_results import with_tracks  # SciPy's solvers are slow to import

    for _, own in groupby(results, lambda result: job.sequences[result.source]):
        yield from with_tracks(own, score_thr)


def _stop_live(source: LiveSource, number: int) -> None:
    """The first signal ends the stream, so that the run finishes as usual. A second one does not wait for that."""
    if source.is_stopped:
        raise Stopped(number)
    source.stop()


def _detect_own_share(
    predictor: Predictor, inputs: Sequence[Input], job: Job, sinks: Sequence[Sink], settings: Settings
) -> Outcome:
    """Give the sinks the results of this process's sequences."""
    rank, count = rank_and_count()
    sources = (
        read_frames(source, job.profile.preprocessing, settings.every) if sequence % count == rank else ()
        for source, sequence in zip(inputs, job.sequences, strict=True)
    )
    live = live_source(inputs)
    outcome = Outcome(job.failures, job.notes)
    with ExitStack() as stack:
        if live:
            stack.enter_context(on_stop(partial(_stop_live, live)))
            logger.info(f"Watching {live.name}. Ctrl-C ends the run and keeps its results.")
        report = stack.enter_context(progress())
        for sink in sinks:
            stack.enter_context(sink)

        def on_progress(index: int, frame: Frame, share: float) -> None:
            if live:
                report(0, f"{outcome.images} frames, {outcome.objects} boxes, {live.dropped} frames dropped")
                return
            if position := frame.position:
                share = (position.number + share) / max(position.length, position.number + 1)
            report((index + share) / len(inputs), f"Detecting {index + 1}/{len(inputs)}")

        results = predictor.run(sources, lambda error: job.failures.append(str(error)), on_progress, bool(live))
        for result in results if settings.track_from is None else _tracked(results, job, settings.track_from):
            outcome.images += 1
            outcome.objects += len(result.detections)
            for sink in sinks:
                sink.add(result)
    outcome.tracks = sum((sink.counts for sink in sinks if isinstance(sink, TracksSink)), Counter())
    return outcome


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        [failure for outcome in outcomes for failure in outcome.failures],
        [note for outcome in outcomes for note in outcome.notes],
        sum(outcome.images for outcome in outcomes),
        sum(outcome.objects for outcome in outcomes),
        sum((outcome.tracks for outcome in outcomes), Counter()),
    )


def predict_files(
    predictor: Predictor,
    profile: DataProfile,
    sources: Sequence[str],
    folder: Path,
    settings: Settings,
    infrared: str | None = None,
) -> Outcome:
    """Find the objects in files, and write the results into `folder`. An unreadable file does not stop the others.

    Of several processes, the first gives the outcome of all.
    """
    search = InputSearch(folder, settings.reconnect)
    sequences = _sequences(search.find(sources, infrared), search, settings)
    inputs = [source for sequence in sequences for source in sequence]
    job = _job(folder, profile, sequences)
    if len(inputs) > 1 and not all(map(has_image_suffix, job.files)):
        predictor.prepare()  # such a run is long, and should not stall at a video of another size
    predictions = PredictionsSink(job)
    tracks = TracksSink(job, settings.draw)
    sinks = [predictions, GeoJsonSink(job)]
    if settings.track_from is not None:
        sinks += [tracks, MotSink(job)]
    if settings.formats:
        from .sinks.labels import LabelsSink, publish_labels  # the formats' libraries are slow to import

        sinks.append(labels := LabelsSink(job, settings.formats))
    if settings.draw:
        partners = [source.infrared for source in inputs if isinstance(source.infrared, Path)]
        sinks.append(DrawingSink(job, partners, settings.hits_only))
    barrier()  # no process may find another's pictures among the sources
    is_first = rank_and_count()[0] == 0
    for line in search.skipped.summary() if is_first else ():
        logger.warning(line)

    try:
        outcome = _joined(gather(_detect_own_share(predictor, inputs, job, sinks, settings)))
        parts = [path for path in gather(predictions.path) if path]
        track_parts = [path for path in gather(tracks.path) if path]
        entries = [entry for own in gather(labels.entries) for entry in own] if settings.formats else []
        if is_first and (outcome.images or not outcome.failures):
            # A live run cannot be made again, and the run before it may have been one too.
            is_whole = not outcome.failures and not live_source(inputs)
            outcome.notes += publish_predictions(job.out, parts, job.names, is_whole)
            if settings.track_from is not None:
                outcome.notes += publish_tracks(job.out, track_parts, job, is_whole)
            if entries:
                outcome.notes += publish_labels(job, entries, settings.formats)
            job.out.write_list("skipped.txt", search.skipped.lines())
    except BaseException:
        if predictions.path and predictions.path.exists():
            logger.warning(f"The boxes found so far are in {predictions.path}.")
        raise
    barrier()
    return outcome
