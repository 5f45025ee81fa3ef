"""Looking for one of an answer's values among all those that another run has made.

An answer may hold a value of the reference's in another shape, or one row of it at a time in a
loop. So there are several ways to match, from the strictest to the loosest.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

MAX_SIZE = 20_000  # Larger values are not compared.
MAX_ITEMS = 64  # Nor are longer lists.
HUGE = 1e8  # Numbers beyond this count as equal, since a score of -1e9 does the job of -inf.
TOLERANCE = 1e-5
DOUBLE_TOLERANCE = 1e-9  # For a float64 tensor.


class Match(Enum):
    """How closely two values agree. The strictest comes first."""

    EQUAL = auto()
    RESHAPED = auto()  # They hold the same numbers in the same order.
    REARRANGED = auto()  # They hold the same numbers, in any shape or order.
    PART = auto()  # Each of its numbers appears somewhere in the other run.


@dataclass(frozen=True, eq=False)
class Numbers:
    """A tensor, a number or a container of those, in a form that is quick to compare."""

    form: Any  # Its shapes and dtypes.
    flat: np.ndarray
    tolerance: float = TOLERANCE

    @cached_property
    def margin(self) -> float:
        """Return by how much a number may differ from one of these, and still match."""
        sizes = abs(self.flat)
        return self.tolerance * float(sizes[sizes < HUGE].max(initial=0))

    @cached_property
    def has_fractions(self) -> bool:
        return bool((self.flat != self.flat.round()).any())

    @property
    def is_distinctive(self) -> bool:
        """Return whether it is too varied to match by chance, as a size or a mask can."""
        return self.flat.size > 1 and self.has_fractions

    @property
    def is_single_integer(self) -> bool:
        return self.flat.size == 1 and not self.has_fractions


def read_numbers(value: Any) -> Numbers | None:
    """Return the numbers in a value. None if it is a large one, or a layer, a function or text."""
    if isinstance(value, Tensor):
        return _read_tensor(value)
    if isinstance(value, int | float):
        return Numbers("number", np.array([max(-HUGE, min(HUGE, value))], dtype=float))
    if (
        not isinstance(value, list | tuple | range | bytes)
        or len(value[: MAX_ITEMS + 1]) > MAX_ITEMS
    ):
        return None
    items = [numbers for item in value if (numbers := read_numbers(item))]
    if not items:
        return None
    flat = np.concatenate([item.flat for item in items])
    return Numbers(tuple(item.form for item in items), flat, max(item.tolerance for item in items))


def _read_tensor(tensor: Tensor) -> Numbers | None:
    is_ordinary = tensor.layout == torch.strided and not tensor.is_meta and not tensor.is_complex()
    if not is_ordinary or not 0 < tensor.numel() <= MAX_SIZE:
        return None
    flat = tensor.detach().cpu().double().flatten().nan_to_num(HUGE).numpy().clip(-HUGE, HUGE)
    tolerance = DOUBLE_TOLERANCE if tensor.dtype == torch.float64 else TOLERANCE
    return Numbers((tensor.shape, tensor.dtype), flat, tolerance)


class ValueSet:
    """The values that one run has made."""

    def __init__(self, values: Iterable[Numbers]) -> None:
        by_form = defaultdict(list)
        by_size = defaultdict(list)
        for value in values:
            by_form[value.form].append(value.flat)
            by_size[value.flat.size].append(value.flat)
        self._by_form = {form: np.stack(rows) for form, rows in by_form.items()}
        self._by_size = {size: np.stack(rows) for size, rows in by_size.items()}
        self._sorted_by_size = {size: np.sort(rows) for size, rows in self._by_size.items()}
        everything = [rows.ravel() for rows in self._by_form.values()]
        self._pool = np.unique(np.concatenate([[-np.inf, np.inf], *everything]))

    def has(self, value: Numbers, match: Match = Match.EQUAL) -> bool:
        """Return whether the run has made a value that matches this one in the given way."""
        if match is Match.PART:
            return value.has_fractions and self._has_each_number(value)
        wanted = value.flat
        if match is Match.EQUAL:
            rows = self._by_form.get(value.form)
        elif match is Match.RESHAPED:
            rows = self._by_size.get(value.flat.size)
        else:
            rows = self._sorted_by_size.get(value.flat.size)
            wanted = np.sort(value.flat)
        return rows is not None and bool(abs(rows - wanted).max(axis=1).min() <= value.margin)

    def _has_each_number(self, value: Numbers) -> bool:
        above = np.searchsorted(self._pool, value.flat)
        gaps = np.minimum(self._pool[above] - value.flat, value.flat - self._pool[above - 1])
        return bool(gaps.max() <= value.margin)
