"""Reading the score of an instructor's test from the value of its last line.

nbgrader reads the value's printed form, and gives full marks if that is not a number from 0 up.
So `tensor(0.)`, `np.float64(0.0)`, False and NaN all get full marks there. Here none of them does.
"""

import io
import math
import numbers
import tokenize
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import torch

from gptcourse.sandbox.job import PASSES, Verdict

DECIMAL_PLACES = 6  # float32's 0.1 is a little more than 0.1, and must not exceed a test's points.


class NotAScore(Exception):
    """The value may be meant as a score, but cannot be read as one. The message describes it."""


def score_last_value(value: Any) -> Verdict:
    """Return the verdict of a test that raised nothing, and whose last line has this value."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        value = _convert_array(value)
    if value is True:
        return Verdict(True, PASSES)
    if value is False:
        return Verdict(False, "This test fails: its last line is False.")
    if isinstance(value, complex):
        raise NotAScore("a complex number")
    try:
        # As in nbgrader, any other object counts if it is displayed as a number.
        points = float(value if isinstance(value, numbers.Real | Decimal) else repr(value))
    except ValueError:  # It is only something to look at, such as text or a figure.
        return Verdict(True, PASSES)
    if points < 0 or not math.isfinite(points):
        raise NotAScore(f"{points:g}")
    return Verdict(True, f"This test gives {points:g} points.", points=points)


def _convert_array(array: torch.Tensor | np.ndarray | np.generic) -> Any:
    """Return Python's own number or bool for an array of one element, and None for any other."""
    if math.prod(array.shape) == 1:
        value = array.item()
        return round(value, DECIMAL_PLACES) if isinstance(value, float) else value
    is_boolean = str(array.dtype) in ("bool", "torch.bool")
    if is_boolean and not array.all():  # It may be a comparison that failed, or only a mask.
        raise NotAScore("an array that holds False")
    return None


def ends_in_semicolon(source: str) -> bool:
    """Return whether code ends in `;`, which hides its last value in a notebook.

    Comments, such as nbgrader's markers, may follow it.
    """
    last_token = ""
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.string.strip() and token.type != tokenize.COMMENT:
                last_token = token.string
    return last_token == ";"
