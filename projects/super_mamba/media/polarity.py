"""Telling a black-hot thermal frame from a white-hot one, by a vote of its most distinct spots.

Each spot is shown to a small network as if it were bright, and the network says how much it looks like something warm.
A bright spot then votes for white-hot with that weight, and a dark one for black-hot. So a frame and its negative get
opposite sums. tools/train_polarity.py trains the network.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..weights import POLARITY_WEIGHTS

SPOTS_BY_LEVEL = 128, 64, 32  # at a half, a quarter and an eighth of the frame's size
PATCH_SIDE = 11
FEATURES = PATCH_SIDE**2 + len(SPOTS_BY_LEVEL)
SURE_LOG_ODDS = 3  # a frame with better odds of white-hot goes through the detector just once
SCORE_BY_LOG_ODDS = 0.03  # what the vote counts for, beside the detector's confidence
LEAST_LOG_ODDS = -2  # lower ones count as these


def _spots_at(level: int, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Describe the strongest blobs of one level of the pyramid."""
    if min(image.shape) < PATCH_SIDE:
        return np.empty((0, FEATURES), np.float32), np.empty(0, np.float32)
    count = SPOTS_BY_LEVEL[level]
    margin = PATCH_SIDE // 2
    blobs = (cv2.GaussianBlur(image, (5, 5), 1) - cv2.blur(image, (9, 9)))[margin:-margin, margin:-margin]
    strengths = np.abs(blobs)
    peaks = np.flatnonzero((strengths == cv2.dilate(strengths, np.ones((5, 5)))) & (strengths > 0.1))
    places = np.unravel_index(peaks[np.argsort(-strengths.flat[peaks])[:count]], blobs.shape)
    signs = np.sign(blobs[places])
    patches = sliding_window_view(image, (PATCH_SIDE, PATCH_SIDE))[places].reshape(-1, PATCH_SIDE**2)
    patches -= patches.mean(1, keepdims=True)
    contrasts = patches.std(1)
    patches *= (signs / (contrasts + contrasts.sum() / count))[:, None]
    which_level = np.eye(len(SPOTS_BY_LEVEL), dtype=np.float32)[[level] * len(patches)]
    return np.hstack([patches, which_level]), signs


def distinct_spots(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the features [spots, FEATURES] of a frame's strongest blobs, and for each 1 if bright or -1 if dark.

    The features are the patch around the blob, inverted if that is dark, and the blob's level in a pyramid of halvings.
    A patch is scaled by its own contrast, but less so if that is low for the frame.
    """
    image: np.ndarray = grey.astype(np.float32)
    by_level = []
    for level in range(len(SPOTS_BY_LEVEL)):
        image = cv2.pyrDown(image)
        by_level.append(_spots_at(level, image))
    features, signs = zip(*by_level, strict=True)
    return np.concatenate(features), np.concatenate(signs)


def vote(features: Any, signs: Any, weights: Mapping[str, Any], einsum: Callable = np.einsum) -> Any:
    """Sum the spots' votes into the log odds of white-hot. With PyTorch's `einsum`, the arguments are tensors."""
    hidden = features
    for layer in "first", "second":
        # NumPy's `@` would wake BLAS's threads, which then spin, and halve the detector's speed.
        hidden = (einsum("...i,io->...o", hidden, weights[layer]) + weights[f"{layer}_bias"]).clip(min=0)
    return (signs * einsum("...i,i->...", hidden, weights["last"])).sum(-1)


@cache
def _shipped_weights() -> dict[str, np.ndarray]:
    with np.load(POLARITY_WEIGHTS) as file:
        return {name: x.astype(np.float32) for name, x in file.items()}


def white_hot_log_odds(grey: np.ndarray) -> float:
    """Give the evidence that a uint8 frame is white-hot. It is negative for black-hot, and 0 for a blank frame."""
    return float(vote(*distinct_spots(grey), _shipped_weights()))


def _confidence(detections: Any) -> float:
    """Give about the best score, and a little more where many are as good. So the score threshold hardly counts."""
    return float((detections.scores**8).sum()) ** (1 / 8)


def better_polarity[T](grey: np.ndarray, detections: T, detect_in_negative: Callable[[], T]) -> T:
    """Give a frame's `detections`, or its negative's if the frame looks doubtful and the detector is surer of those.

    The vote is often wrong on cameras that it has not seen, so it never inverts a frame on its own.
    """
    log_odds = white_hot_log_odds(grey)
    if log_odds >= SURE_LOG_ODDS:
        return detections
    in_negative = detect_in_negative()
    handicap = SCORE_BY_LOG_ODDS * max(log_odds, LEAST_LOG_ODDS)
    return in_negative if _confidence(in_negative) > _confidence(detections) + handicap else detections
