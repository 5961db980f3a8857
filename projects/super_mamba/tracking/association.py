"""How well detections fit tracks, by their distance in object sizes, and the camera's motion that the boxes show.

Positions are complex numbers, x + iy, so that a turn and a zoom are one product.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy import ndarray

from ..jit import cached_njit

BEST_GAIN = 4.5  # the log of the odds that a detection is a track's, where it lies just as expected
SIZE_SPREAD = 0.3  # of the log of an object's size, from one frame to another
ASPECT_SPREAD = 0.25  # and of the log of its width over its height
TAIL = 4.0  # errors have the long tails of Student's t, since objects swerve and boxes jump
LEAST_VAGUENESS = -3.0  # a gain falls by the log of the variance in object sizes, and rises by no more than this
REACH = 8.0  # in standard deviations
SHIFT_ERROR = 0.12  # the share of a shift by which turns and perspective move an object off it
LEADERS = 8  # tracks whose pairings with each detection are tried as the camera's shift
JUDGES = 24  # tracks by which a shift is judged


class Points(NamedTuple):
    """Tracks or detections, as the compiled loops take them."""

    centres: ndarray
    sizes: ndarray  # the root of the area
    aspects: ndarray  # the log of the width over the height
    labels: ndarray


@njit(inline="always")
def _gain(tracks: Points, track: int, detections: Points, other: int, shift: complex, variance: float) -> float:
    """Give the log of the odds that a detection is a track's, or 0 if it is far off or of another class."""
    offset = detections.centres[other] - tracks.centres[track] - shift
    squared = (offset.real**2 + offset.imag**2) / variance
    if squared > REACH**2 or detections.labels[other] != tracks.labels[track]:
        return 0.0
    size = tracks.sizes[track]
    of_shape = (np.log(detections.sizes[other] / size) / SIZE_SPREAD) ** 2
    of_shape += ((detections.aspects[other] - tracks.aspects[track]) / ASPECT_SPREAD) ** 2
    vagueness = max(np.log(variance / size**2), LEAST_VAGUENESS)
    return BEST_GAIN - vagueness - (TAIL / 2 + 1) * np.log1p(squared / TAIL) - 1.5 * np.log1p(of_shape / 3)


@cached_njit(nogil=True)
def likely_pairs(tracks: Points, variances: ndarray, detections: Points) -> tuple[ndarray, ndarray, ndarray]:
    """Give the track, the detection and the gain of each pair that is more likely one object than two."""
    order = np.argsort(detections.centres.real)
    lefts = detections.centres.real[order]
    pairs = []
    for track, centre in enumerate(tracks.centres):
        reach = REACH * np.sqrt(variances[track])
        for other in order[np.searchsorted(lefts, centre.real - reach) : np.searchsorted(lefts, centre.real + reach)]:
            gain = _gain(tracks, track, detections, other, 0j, variances[track])
            if gain > 0:
                pairs.append((track, other, gain))
    return np.array([x[0] for x in pairs]), np.array([x[1] for x in pairs]), np.array([x[2] for x in pairs])


@njit
def _merit(shift: complex, tracks: Points, variances: ndarray, detections: Points, camera_variance: float) -> float:
    """Give the gain of all the judges under a shift, less the surprise of the shift itself."""
    squared = shift.real**2 + shift.imag**2
    total = -2 * np.log1p(squared / (2 * camera_variance))
    for track in range(min(len(variances), JUDGES)):
        variance = variances[track] + SHIFT_ERROR**2 * squared
        best = 0.0
        for other in range(len(detections.centres)):
            best = max(best, _gain(tracks, track, detections, other, shift, variance))
        total += best
    return total


@cached_njit(nogil=True)
def best_shift(tracks: Points, variances: ndarray, detections: Points, camera_variance: float) -> complex:
    """Find the shift that best lays the tracks, which are surest first, on the detections."""
    best = 0j
    best_merit = _merit(best, tracks, variances, detections, camera_variance)
    if best_merit > 0.8 * BEST_GAIN * min(len(variances), JUDGES):
        return best
    for track in range(min(len(variances), LEADERS)):
        shifts = (detections.centres - tracks.centres[track])[detections.labels == tracks.labels[track]]
        for shift in shifts[np.argsort(np.abs(shifts))[:200]]:
            merit = _merit(shift, tracks, variances, detections, camera_variance)
            if merit > best_merit:
                best = shift
                best_merit = merit
    return best
