"""A tracker for small objects seen from a moving camera."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from ..errors import InputError
from ..media.preprocessing import resize, scaled_size
from ..structures import Instances
from ..structures.assignment import best_pairs
from ..structures.overlap import overlapping_pairs, pair_overlaps
from .association import SHIFT_ERROR, Points, best_shift, likely_pairs
from .image_motion import ImageMotion, thumbnail_scale

# Standard deviations, in object sizes and frames
BOX_ERROR = 0.2
DRIFT = 0.05
ACCELERATION = 0.02
FIRST_SPEED = 0.6
LEAST_CAMERA_ERROR = 0.3
FIRST_CAMERA_ERROR = 3.0
TURN_ERROR = 0.02  # of the camera's turn and zoom in a frame, in radians and as a share
CAMERA_LEAK = 0.07  # the share of the camera's motion that is left as each object's own uncertainty
SEEN_LEAK = 0.015  # the same, where the image has shown that motion
CAMERA_MEMORY = 0.6  # the share of a surprise in the camera's motion that is expected again
LEAST_SIZE = 4.0  # in pixels: smaller boxes are placed no more exactly
CONFIRMING_SCORE = 1.5  # a track gets its id once its scores add up to this,
CONFIRMING_HITS = 4  # or once it has this many detections
MOST_EARLY_MISSES = 2  # until then, it ends with more frames missed than this in all
WEAK_MISS = 0.25  # and a frame with only a weak detection counts as this share of a miss
EDGE_SHARE = 0.15  # a box that ends within this share of its length of the frame's edge may be cut by it
STRONG_BONUS = 3.0  # these two are added to a pair's gain, where pairs compete
ID_BONUS = 2.0
SLACK = 0.3  # the share of the camera's error that is allowed for, until its turn has been fitted
MOST_MISSES_FOR_WEAK = 3  # after a longer gap, only a strong detection takes a track up again
ECHO_SHARE = 0.5
NO_CLASS = np.iinfo(np.int64).min  # the label of a detection that no track may take
SAME_OBJECT_IOU = 0.8


@dataclass
class _Tracks:
    """A table with a row for each track. Each has a Kalman filter on its centre and velocity, alike in x and y."""

    centres: ndarray
    velocities: ndarray  # the object's own, without the camera's
    sizes: ndarray
    aspects: ndarray
    labels: ndarray
    covariances: ndarray  # [tracks, 3]: the centre's variance, its covariance with the velocity, and the velocity's
    keys: ndarray  # numbers that tracks have from their first frame, unlike ids
    ids: ndarray
    hits: ndarray
    misses: ndarray  # in a row, or in all until it has an id
    total_scores: ndarray

    @classmethod
    def started(cls, detections: Points, scores: ndarray, first_key: int) -> Self:
        count = len(scores)
        covariances = detections.sizes[:, None] ** 2 * (BOX_ERROR**2, 0, FIRST_SPEED**2)
        counters = first_key + np.arange(count), np.full(count, -1), np.ones(count, int), np.zeros(count)
        return cls(detections.centres, np.zeros(count, complex), *detections[1:], covariances, *counters, scores)

    def renewed(self, is_kept: ndarray, new: Self) -> Self:
        return type(self)(*(np.concatenate([vars(self)[x.name][is_kept], vars(new)[x.name]]) for x in fields(self)))

    def points(self, chosen: Any = slice(None)) -> Points:
        return Points(self.centres[chosen], self.sizes[chosen], self.aspects[chosen], self.labels[chosen])

    @property
    def variances(self) -> ndarray:
        """Those of a detection's centre around each track's."""
        return self.covariances[:, 0] + (BOX_ERROR * self.sizes) ** 2

    def advance(self, turn: complex, shift: complex, leak: float) -> None:
        """Go on a frame, in which the camera takes each point p to turn * p + shift, to within the share `leak`."""
        own = self.centres + self.velocities
        self.centres = turn * own + shift
        self.velocities = turn * self.velocities
        position, mixed, velocity = self.covariances.T
        position += 2 * mixed + velocity + (DRIFT * self.sizes) ** 2 + (leak * abs(self.centres - own)) ** 2
        mixed += velocity
        velocity += (ACCELERATION * self.sizes) ** 2

    def correct(self, rows: ndarray, detections: Points) -> None:
        errors = detections.centres - self.centres[rows]
        position, mixed, velocity = self.covariances[rows].T
        variances = self.variances[rows]
        self.centres[rows] += position / variances * errors
        self.velocities[rows] += mixed / variances * errors
        left = 1 - position / variances
        self.covariances[rows] = np.column_stack([position * left, mixed * left, velocity - mixed**2 / variances])
        self.sizes[rows] = (self.sizes[rows] + detections.sizes) / 2
        self.aspects[rows] = (self.aspects[rows] + detections.aspects) / 2


def _chosen(points: Points, indices: ndarray) -> Points:
    return Points(*(column[indices] for column in points))


def _as_points(detections: Instances, extent: ndarray) -> Points:
    """Describe a frame's detections. One that the frame's edge cuts is taken to go on beyond it, toward a square.

    Its centre would otherwise move at half the object's speed while it comes into view.
    """
    sides = detections.sizes.clip(min=LEAST_SIZE)
    margins = EDGE_SHARE * sides.max(1, keepdims=True)
    outward = (detections.boxes[:, 2:] > extent - margins).astype(int) - (abs(detections.boxes[:, :2]) < margins)
    hidden = (sides[:, ::-1] - sides).clip(min=0) * abs(outward)
    centres = detections.centres + outward * hidden / 2
    width, height = (sides + hidden).T
    areas = detections.areas.clip(min=LEAST_SIZE**2) if detections.is_oriented else width * height
    return Points(centres @ np.array([1, 1j]), np.sqrt(areas), np.log(width / height), detections.labels.copy())


def _is_echo(detections: Instances, is_strong: ndarray) -> ndarray:
    """Mark the weak detections that lie mostly on a strong one of their class, and so are no other object."""
    is_echo = np.zeros(len(detections), bool)
    if not is_strong.all():
        pairs = overlapping_pairs(detections)
        pairs = pairs[is_strong[pairs].any(1)]
        is_echo[pairs[pair_overlaps(detections.shapes, pairs, True) > ECHO_SHARE]] = True
    return is_echo & ~is_strong


def _starters(detections: Instances, is_strong: ndarray, has_track: ndarray) -> ndarray:
    """Choose the detections that start tracks. An object that is found under two classes gets only one."""
    is_chosen = is_strong & ~has_track
    if is_chosen.any():
        pairs = overlapping_pairs(detections.without_classes())
        pairs = pairs[is_strong[pairs].all(1) & (pair_overlaps(detections.shapes, pairs, False) > SAME_OBJECT_IOU)]
        own, other = np.vstack([pairs, pairs[:, ::-1]]).T
        is_chosen[own[has_track[other] | (detections.scores[other] > detections.scores[own])]] = False
    return np.flatnonzero(is_chosen)


def _checked(boxes: ArrayLike, scores: ArrayLike, labels: ArrayLike) -> Instances:
    try:
        shapes = np.asarray(boxes, float)
        if shapes.size and shapes.shape[1:] not in ((4,), (8,), (4, 2)):
            raise ValueError(f"the boxes are {list(shapes.shape)}, not [objects, 4], [objects, 8] or [objects, 4, 2]")
        detections = Instances.of(shapes, np.ravel(labels), scores=np.ravel(scores))
        if not len(detections.boxes) == len(detections.scores) == len(detections):
            raise ValueError("the boxes, the scores and the labels differ in number")
        if not (np.isfinite(shapes).all() and np.isfinite(detections.scores).all()):
            raise ValueError("a box or a score is not finite")
    except (TypeError, ValueError) as error:
        raise InputError(f"The tracker cannot take this frame: {error}.") from error
    return detections


class Tracker:
    """Gives each object one id for as long as it is seen. Use one tracker for each video.

    Detections are matched to tracks of their class by distance in object sizes, after the camera's motion is taken out.

    Args:
        start_score: A detection with a lower score can continue a track, but not start one.
        max_gap: A track ends after this many frames in a row without a detection.
    """

    def __init__(self, start_score: float = 0.4, max_gap: int = 150) -> None:
        if not 0 <= start_score <= 1 or max_gap < 0:
            raise InputError(f"start_score should be from 0 to 1 and max_gap from 0, not {start_score} and {max_gap}.")
        self.start_score = start_score
        self.max_gap = max_gap
        self._tracks = _Tracks.started(
            Points(np.empty(0, complex), np.empty(0), np.empty(0), np.empty(0, int)), np.empty(0), 0
        )
        self._extent = np.zeros(2)  # the least size that the frames can have, by their boxes
        self._key_count = 0
        self._id_count = 0
        self._image_motion = ImageMotion()
        self._turn = 1 + 0j  # the camera's motion that is expected in the next frame
        self._shift = 0j
        self._camera_error = FIRST_CAMERA_ERROR  # how far off that has been, in object sizes

    def update(self, boxes: ArrayLike, scores: ArrayLike, labels: ArrayLike, image: ArrayLike | None = None) -> ndarray:
        """Take the next frame's detections, and give each one's id, from 1, or -1 where it has none yet.

        Args:
            boxes: Corners [objects, 4], or polygons [objects, 4, 2] or [objects, 8], in the image's pixels.
            image: The frame, [height, width] or [height, width, bands]. Without it, the boxes show the camera's motion.
        """
        detections = _checked(boxes, scores, labels)
        thumbnail = None
        scale = 1.0
        if image is not None:
            pixels = np.atleast_3d(np.asarray(image))
            if np.ndim(image) not in (2, 3) or not pixels.size or pixels.dtype.kind not in "uif":
                raise InputError("The tracker takes an image as an array [height, width] or [height, width, bands].")
            height, width = pixels.shape[:2]
            scale = thumbnail_scale(width, height)
            pixels = pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32)
            thumbnail = resize(pixels, scaled_size(width, height, scale))
        keys = self.follow(detections, thumbnail, scale)
        ids = self.ids_by_key()
        return np.array([ids.get(key, -1) for key in keys.tolist()], int)

    def ids_by_key(self) -> dict[int, int]:
        """Give the id of each track that has not ended, or -1 if it is still on trial."""
        return dict(zip(self._tracks.keys.tolist(), self._tracks.ids.tolist(), strict=True))

    def _match(self, detections: Points, is_strong: ndarray, slack: float = 0) -> tuple[ndarray, ndarray]:
        """Pair tracks with detections. Where they compete, strong detections and tracks with ids come first."""
        tracks = self._tracks
        rows, columns, gains = likely_pairs(tracks.points(), tracks.variances + (slack * tracks.sizes) ** 2, detections)
        gains += STRONG_BONUS * is_strong[columns] + ID_BONUS * (tracks.ids[rows] > 0)
        allowed = np.flatnonzero(is_strong[columns] | (tracks.misses[rows] <= MOST_MISSES_FOR_WEAK))
        chosen = allowed[best_pairs(rows[allowed], columns[allowed], gains[allowed])]
        return rows[chosen], columns[chosen]

    def _align(self, detections: Points, is_strong: ndarray, camera_error: float) -> tuple[complex, complex]:
        """Move the tracks by the turn and shift that best lay them on the detections, and give those."""
        tracks = self._tracks
        size = float(np.median(tracks.sizes))
        surest = np.argsort(tracks.variances / tracks.sizes**2, kind="stable")
        camera_variance = (camera_error * size) ** 2
        shift = best_shift(tracks.points(surest), tracks.variances[surest], detections, camera_variance)
        tracks.centres += shift
        rows, columns = self._match(
            detections, is_strong, SHIFT_ERROR * abs(shift) / size + SLACK * min(camera_error, 2)
        )
        if not len(rows):
            tracks.centres -= shift
            tracks.covariances[:, 0] += min(camera_error, 1) ** 2 * size**2
            return 1, 0
        # Weighted least squares, in which each unknown is held toward no change.
        weights = 1 / tracks.variances[rows]
        pivot = weights @ tracks.centres[rows] / weights.sum()
        arms = tracks.centres[rows] - pivot
        errors = detections.centres[columns] - tracks.centres[rows]
        turn = weights @ (errors * arms.conj()) / (weights @ abs(arms) ** 2 + (TURN_ERROR * camera_error) ** -2)
        further = weights @ errors / (weights.sum() + 1 / (camera_variance + abs(shift) ** 2))
        tracks.centres += turn * (tracks.centres - pivot) + further
        surprise = abs(shift + further) / size
        self._camera_error = max((0.8 * self._camera_error**2 + 0.2 * surprise**2) ** 0.5, LEAST_CAMERA_ERROR)
        return 1 + turn, shift + further + turn * (shift - pivot)

    def _move_tracks(self, detections: Points, is_strong: ndarray, seen_motion: ndarray | None) -> None:
        """Take the tracks to where they are expected in this frame."""
        if seen_motion is not None:
            self._turn = complex(*seen_motion[:, 0])
            self._shift = complex(*seen_motion[:, 2])
        self._tracks.advance(self._turn, self._shift, CAMERA_LEAK if seen_motion is None else SEEN_LEAK)
        if not len(self._tracks.keys):
            self._turn, self._shift = 1, 0
            self._camera_error = FIRST_CAMERA_ERROR
        elif len(is_strong):
            turn, shift = self._align(
                detections, is_strong, self._camera_error if seen_motion is None else LEAST_CAMERA_ERROR
            )
            self._turn += CAMERA_MEMORY * (turn - 1) * self._turn
            self._shift += CAMERA_MEMORY * ((turn - 1) * self._shift + shift)

    def _count_hits(self, rows: ndarray, scores: ndarray) -> None:
        """Note which tracks were seen in this frame, and give ids to those that have now been seen enough."""
        tracks = self._tracks
        tracks.hits[rows] += 1
        tracks.total_scores[rows] += scores
        is_sure = (tracks.hits >= CONFIRMING_HITS) | (tracks.total_scores >= CONFIRMING_SCORE)
        new = np.flatnonzero(is_sure & (tracks.ids < 0))
        tracks.ids[new] = self._id_count + 1 + np.arange(len(new))
        self._id_count += len(new)
        tracks.misses += 1
        tracks.misses[rows] = np.where(is_sure[rows], 0, tracks.misses[rows] - 1)

    def follow(self, detections: Instances, thumbnail: ndarray | None = None, scale: float = 1) -> ndarray:
        """Take the next frame's detections, and give the key of each one's track, or -1. `ids_by_key` has their ids."""
        self._extent = np.maximum(self._extent, detections.boxes[:, 2:].max(0, initial=0))
        points = _as_points(detections, self._extent if thumbnail is None else np.divide(thumbnail.shape[1::-1], scale))
        is_strong = detections.scores >= self.start_score
        points.labels[_is_echo(detections, is_strong)] = NO_CLASS
        seen_motion = None if thumbnail is None else self._image_motion(thumbnail, scale, detections.boxes[is_strong])
        self._move_tracks(points, is_strong, seen_motion)

        tracks = self._tracks
        rows, columns = self._match(points, is_strong)
        tracks.correct(rows, _chosen(points, columns))
        counts = is_strong[columns] | (tracks.ids[rows] > 0)  # weak detections do not earn a track its id
        self._count_hits(rows[counts], detections.scores[columns[counts]])
        tracks.misses[rows[~counts]] -= 1 - WEAK_MISS

        keys = np.full(len(detections), -1)
        keys[columns] = tracks.keys[rows]
        starters = _starters(detections, is_strong, keys >= 0)
        new = _Tracks.started(_chosen(points, starters), detections.scores[starters], self._key_count)
        keys[starters] = new.keys
        self._key_count += len(starters)
        most_misses = np.where(tracks.ids > 0, self.max_gap, min(MOST_EARLY_MISSES, self.max_gap))
        self._tracks = tracks.renewed(tracks.misses <= most_misses, new)
        return keys
