"""The camera's motion between two frames, from their pixels."""

import cv2
import numpy as np
from numpy import ndarray

GRID = 8  # points followed, along each side
WINDOW = 11  # the side of the patch around each, in the thumbnail's pixels
LEAST_AGREEING = 10  # points


def thumbnail_scale(width: int, height: int) -> float:
    """Give the scale at which a frame is compared. Large frames keep more pixels, as their objects are no larger."""
    longest = max(width, height)
    return min((160 if longest <= 1024 else 320) / longest, 1)


def _grey_bytes(image: ndarray) -> ndarray:
    """Give the mean of the bands at one contrast, so that a change of exposure is no motion."""
    grey = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    grey = grey @ np.full(grey.shape[2], 1 / grey.shape[2], np.float32)
    mean, deviation = (x.item() for x in cv2.meanStdDev(grey))
    return ((grey - mean) * (40 / (deviation or 1)) + 128).clip(0, 255).astype(np.uint8)


class ImageMotion:
    """Follows a grid of background points from each thumbnail to the next."""

    def __init__(self) -> None:
        self._earlier: ndarray | None = None
        self._points = np.empty((0, 2), np.float32)

    def _fit(self, earlier: ndarray, later: ndarray, shift: tuple[float, float]) -> ndarray | None:
        guesses = self._points + np.array(shift, np.float32)
        settings: dict = dict(winSize=(WINDOW, WINDOW), maxLevel=3, flags=cv2.OPTFLOW_USE_INITIAL_FLOW)
        moved, statuses, _ = cv2.calcOpticalFlowPyrLK(earlier, later, self._points, guesses, **settings)
        is_found = statuses.ravel() > 0
        if is_found.sum() < LEAST_AGREEING:
            return None
        matrix, agrees = cv2.estimateAffinePartial2D(self._points[is_found], moved[is_found], ransacReprojThreshold=0.7)
        return matrix if matrix is not None and agrees.sum() >= max(LEAST_AGREEING, 0.3 * is_found.sum()) else None

    def __call__(self, thumbnail: ndarray, scale: float, boxes: ndarray) -> ndarray | None:
        """Give the matrix [2, 3] that takes the last frame's points to this one's, or None if they do not show it.

        `thumbnail` is the frame [height, width, bands] at `scale`. `boxes` are its objects, which move by themselves.
        """
        earlier = self._earlier
        later = self._earlier = _grey_bytes(thumbnail)
        matrix = None
        if earlier is not None and earlier.shape == later.shape and len(self._points) >= LEAST_AGREEING:
            matrix = self._fit(earlier, later, (0, 0))
            if matrix is None and min(later.shape) > WINDOW:  # the camera may have moved too far for the flow
                window = cv2.createHanningWindow(later.shape[::-1], cv2.CV_32F)
                shift, _ = cv2.phaseCorrelate(earlier - np.float32(128), later - np.float32(128), window)
                matrix = self._fit(earlier, later, (shift[0], shift[1]))

        grid = (np.indices((GRID, GRID)).reshape(2, -1).T + 0.5) / GRID * later.shape[::-1]
        corners = scale * boxes[:, None]
        is_on_object = ((grid > corners[..., :2] - 1) & (grid < corners[..., 2:] + 1)).all(2).any(0)
        self._points = grid[~is_on_object].astype(np.float32)
        return None if matrix is None else matrix / (1, 1, scale)
