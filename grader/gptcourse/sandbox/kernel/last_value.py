"""What the last value of an instructor's test says was earned.

nbgrader reads the value's printed form, and gives full marks if that is not a number from 0 up.
So `tensor(0.)`, `np.float64(0.0)`, False and NaN all get full marks there. Here none of them does.
"""

import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import torch

from gptcourse.sandbox.job import PASSES, Verdict

DECIMAL_PLACES = 6  # float32's 0.1 is a little more than 0.1, and must not exceed a test's points.


class NotAScore(Exception):
    """The value may be meant as a score, and cannot be read as one. The message describes it."""


def verdict_on(value: Any) -> Verdict:
    """The verdict of a test that raised nothing, and whose last line has this value."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        value = _from_an_array(value)
    if isinstance(value, bool):
        return Verdict(value, PASSES if value else "This test fails: its last line is False.")
    if isinstance(value, complex):
        raise NotAScore("a complex number")
    try:
        points = float(value if isinstance(value, numbers.Real | Decimal) else repr(value))
    except ValueError:  # It is only something to look at, such as text or a figure.
        return Verdict(True, PASSES)
    if points < 0 or not math.isfinite(points):
        raise NotAScore(f"{points:g}")
    return Verdict(True, f"This test gives {points:g} points.", points=points)


def _from_an_array(array: torch.Tensor | np.ndarray | np.generic) -> Any:
    """Python's own number or bool for an array of one element, and None for any other."""
    if math.prod(array.shape) == 1:
        value = array.item()
        return round(value, DECIMAL_PLACES) if isinstance(value, float) else value
    is_boolean = str(array.dtype) in ("bool", "torch.bool")
    if is_boolean and not array.all():  # It may be a comparison that failed, or only a mask.
        raise NotAScore("an array that holds False")
    return None
