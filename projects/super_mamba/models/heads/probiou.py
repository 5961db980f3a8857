"""ProbIoU (Murrugarra-Llerena et al., 2024): a smooth stand-in for the IoU of oriented boxes, for training only."""

from torch import Tensor

LEAST_SIDE = 0.5  # in pixels


def along_axes(x: Tensor, y: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """Give an offset's parts along the width and along the height of a rectangle at an angle."""
    cos = angles.cos()
    sin = angles.sin()
    return x * cos + y * sin, y * cos - x * sin


def probiou(first: Tensor, second: Tensor) -> Tensor:
    """Give 1 minus the Hellinger distance of each pair of rectangles [pairs, 5], each taken as a Gaussian.

    It is worked out along the rectangles' own axes, where no large terms cancel for a thin one.
    """
    x, y = (first[:, :2] - second[:, :2]).unbind(1)
    (a1, b1), (a2, b2) = ((each[:, 2:4].clamp(min=LEAST_SIDE) ** 2 / 12).unbind(1) for each in (first, second))
    # The determinant of the sum of the two covariances
    determinant = (a1 + a2) * (b1 + b2) + (a1 - b1) * (a2 - b2) * (first[:, 4] - second[:, 4]).sin() ** 2
    u1, v1 = along_axes(x, y, first[:, 4])
    u2, v2 = along_axes(x, y, second[:, 4])
    of_centres = (b1 * u1**2 + a1 * v1**2 + b2 * u2**2 + a2 * v2**2) / (4 * determinant)
    of_shapes = (determinant / (4 * (a1 * b1).sqrt() * (a2 * b2).sqrt())).log() / 2
    bhattacharyya = (of_centres + of_shapes).clamp(min=1e-6)
    return 1 - (-(-bhattacharyya).expm1()).sqrt()
