"""The one way for a frame: from its source, through the network and the merge of its tiles, to a result."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ..errors import InputError
from ..media.frames import Frame
from ..slicing.detection import Network, detect
from ..slicing.settings import Slicing
from ..structures import Instances
from ..threads import prefetch


class Result(NamedTuple):
    source: int  # the index of the file or array that the frame is from
    frame: Frame
    detections: Instances
    open_ids: Set[int] = frozenset()  # when tracking, the ids that later frames may still have


def _raise(error: InputError) -> None:
    raise error


def _read(sources: Iterable[Iterable[Frame]]) -> Iterator[tuple[int, Frame | InputError]]:
    """Yield each frame after its source's index. If a source fails, yield the error and go on to the next."""
    for index, frames in enumerate(sources):
        try:
            for frame in frames:
                yield index, frame
        except InputError as error:
            yield index, error


@dataclass
class Predictor:
    """Finds objects in frames. `predict`, `Detector`, `test` and validation differ in what they do with the results."""

    network: Network
    slicing: Slicing
    score_thr: float = 0  # applied after merging, which lowers the scores of unfinished pieces
    agnostic: bool = False  # merge the tiles' boxes whatever their classes
    fixed_size: Sequence[int] | None = None  # the width and height of the largest input that the network takes
    prepare: Callable[[], None] = lambda: None  # does now any loading that a new size of frame could ask for later

    def run(
        self,
        sources: Iterable[Iterable[Frame]],
        on_error: Callable[[InputError], None] = _raise,
        on_progress: Callable[[int, Frame, float], None] = lambda *_: None,
        is_live: bool = False,
    ) -> Iterator[Result]:
        """Yield a result for each frame, while another thread reads the next.

        Args:
            sources: The frames of each file or array, which are read only as they are asked for.
            on_error: Takes the error of a source that fails. If it does not raise, the next source follows.
            on_progress: Takes a source's index, its frame, and the share of that frame that is done.
            is_live: Read no frame ahead, since it would be stale by its turn.
        """
        failed = None
        for index, frame in _read(sources) if is_live else prefetch(_read(sources)):
            if index == failed:
                continue
            try:
                if isinstance(frame, InputError):
                    raise frame
                report = partial(on_progress, index, frame)
                detections = detect(self.network, frame.view, self.slicing, report, self.agnostic, self.fixed_size)
            except InputError as error:
                on_error(error)
                failed = index
            else:
                yield Result(index, frame, detections[detections.scores >= self.score_thr])
