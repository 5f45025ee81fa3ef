"""Measuring how near one result is to another, and fitting a constant to bring them together."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gptcheck.judging.cases import Outcome

MIN_DISTINCT_VALUES = 6
GAP_TO_INFINITY = 9.0  # The distance between a finite number and one that is not.

# For the fit, which works on the logarithm of the constant.
MAX_ITERATIONS = 12
SLOPE_STEP = 0.02
MAX_STEP = 1.5
CONVERGED_STEP = 2e-5


def is_distinctive(tensor: Tensor, min_values: int = MIN_DISTINCT_VALUES) -> bool:
    """Return whether a tensor has too many different floats to be matched by chance."""
    return tensor.is_floating_point() and tensor.unique().numel() >= min_values


def flatten(outcome: Outcome | None) -> Tensor | None:
    """Return a result, or the first item of a tuple, as a vector. None if that is no tensor."""
    value = outcome.value if outcome else None
    if isinstance(value, tuple | list) and value:
        value = value[0]
    return value.detach().double().flatten() if isinstance(value, Tensor) else None


def distance(one: Tensor | None, other: Tensor | None) -> float:
    """Return the mean gap between two vectors, or infinity if they cannot be compared."""
    if one is None or other is None or one.shape != other.shape:
        return math.inf
    both_finite = one.isfinite() & other.isfinite()
    only_one_finite = one.isfinite() != other.isfinite()
    other_gaps = torch.where(only_one_finite, GAP_TO_INFINITY, 0.0)
    return float(torch.where(both_finite, (one - other).abs(), other_gaps).mean())


def fit_constant(
    result_with: Callable[[float], Tensor | None], target: Tensor | None, start: float
) -> float | None:
    """Return the positive constant whose result is nearest to `target`, or None if none fits.

    This is the Gauss-Newton method, on the logarithm of the constant.
    """

    def residuals(logarithm: float) -> Tensor | None:
        result = result_with(math.exp(logarithm))
        if result is None or target is None or result.shape != target.shape:
            return None
        return result - target

    logarithm = math.log(start)
    for _ in range(MAX_ITERATIONS):
        here = residuals(logarithm)
        nearby = residuals(logarithm + SLOPE_STEP)
        if here is None or nearby is None:
            return None
        slope = (nearby - here) / SLOPE_STEP
        step = float(-(slope @ here) / (slope @ slope))
        if not math.isfinite(step):  # As when the constant has no effect on this result.
            return None
        logarithm += max(-MAX_STEP, min(MAX_STEP, step))
        if abs(step) < CONVERGED_STEP:
            break
    return math.exp(logarithm)
