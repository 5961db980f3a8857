"""Giving a sequence's results their tracks' ids, from each track's first frame on."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..inference.predictor import Result
from ..tracking.image_motion import thumbnail_scale
from ..tracking.tracker import Tracker


class _Waiting(NamedTuple):
    result: Result
    keys: list[int]  # of its detections' tracks
    ids: dict[int, int]  # by key


def _release(waiting: deque[_Waiting], ids: dict[int, int]) -> Result:
    result, keys, own_ids = waiting.popleft()
    track_ids = np.array([own_ids.get(key, -1) for key in keys], int)
    open_ids = set(ids.values()).union(*(later.ids.values() for later in waiting))
    return result._replace(detections=replace(result.detections, track_ids=track_ids), open_ids=open_ids)


def with_tracks(results: Iterable[Result], score_thr: float) -> Iterator[Result]:
    """Track one sequence. Detections under `score_thr` help to follow an object, and are not passed on.

    Each frame is held back until its new tracks have got their ids or have ended, which takes at most 12 frames.
    """
    tracker = Tracker(start_score=score_thr)
    waiting: deque[_Waiting] = deque()
    for result in results:
        view = result.frame.view
        scale = thumbnail_scale(view.width, view.height)
        keys = tracker.follow(result.detections, view.thumbnail(scale), scale)
        is_reported = result.detections.scores >= score_thr
        reported = result._replace(detections=result.detections[is_reported])
        waiting.append(_Waiting(reported, keys[is_reported].tolist(), {}))
        ids = tracker.ids_by_key()
        for each in waiting:
            each.ids.update({key: ids[key] for key in each.keys if key in ids})
        while waiting and all(ids.get(key) != -1 for key in waiting[0].keys):
            yield _release(waiting, ids)
    while waiting:
        yield _release(waiting, {})
