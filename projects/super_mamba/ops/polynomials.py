"""The coefficients, lowest power first, of the approximations that the kernels inline."""

import math
from collections.abc import Callable

import numpy as np

LOG2_E = math.log2(math.e)


def _fit(function: Callable, degree: int, low: float, high: float) -> tuple[float, ...]:
    points = np.interp(np.polynomial.chebyshev.chebpts1(64), (-1, 1), (low, high))
    return tuple(np.polynomial.polynomial.polyfit(points, function(points), degree).tolist())


# Both are fitted as f(x) / x, so that small steps and slow decays keep their relative accuracy.
EXP2_MINUS_1 = _fit(lambda x: np.expm1(x / LOG2_E) / x, 4, -0.5, 0.5)
LOG1P = _fit(lambda x: np.log1p(x) / x, 6, 0, 1)
