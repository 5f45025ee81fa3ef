"""Matching the tensors that an answer makes with the reference's, to see where they part.

Two tensors match if they hold the same numbers, whatever the order of their axes. So an answer
can be followed even though it is written in another style than the reference.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from types import CodeType

import numpy as np
import torch
from torch import Tensor

from gptcheck.diagnosis.program.tracing import Step, tensors_in, tracing
from gptcheck.judging.calling import run
from gptcheck.judging.cases import Trial
from gptcheck.judging.exercise import Exercise

MAX_WORK = 300_000  # For one traced run.
MIN_TOLERANCE = 2e-5
MAX_SIZE = 20_000  # Larger tensors are not compared.
MAX_AXES = 32  # NumPy's limit. A patch inside a loop can add an axis in every round.
MAX_AXES_TO_PERMUTE = 5
HUGE = 1e8  # Numbers beyond this count as equal, since a score of -1e9 does the job of -inf.
VALUES_IN_A_MASK = 2  # A tensor with no more distinct values than this may match by chance.


class ReferenceValues:
    """Every tensor that the reference makes on one trial."""

    def __init__(self, exercise: Exercise, trial: Trial) -> None:
        with tracing(MAX_WORK, _is_references) as trace:
            run(exercise, trial.reference, trial.case)
        self.tolerance = max(trial.case.tolerance, MIN_TOLERANCE)
        # All three are keyed by the size of a tensor, and have one row for each tensor that size.
        self.steps: dict[int, list[Step]] = defaultdict(list)
        rows = defaultdict(list)
        for step in trace.steps:
            numbers = _to_array(step.tensor)
            if numbers is not None:
                self.steps[numbers.size].append(step)
                rows[numbers.size].append(np.sort(numbers, axis=None))
        self.sorted_numbers = {size: np.stack(rows[size]) for size in rows}
        self.margins = {size: self._margin(self.sorted_numbers[size]) for size in rows}

    def match(self, tensor: Tensor) -> Step | None:
        """Return a step that made this tensor, perhaps with its axes moved, joined or split."""
        candidates = self._find_same_numbers(tensor)
        if not candidates:
            return None
        sizes = sorted(tensor.squeeze().shape)
        same_axes = [step for step in candidates if sorted(step.tensor.squeeze().shape) == sizes]
        if not same_axes or len(sizes) > MAX_AXES_TO_PERMUTE:
            return candidates[0]
        # With the same axes, the order of the numbers can be checked too.
        return next((step for step in same_axes if self._is_permutation(tensor, step.tensor)), None)

    def count_matches(self, tensors: Iterable[Tensor]) -> int:
        """Return how many of the reference's tensors have their numbers among these."""
        distinct = {}  # Many are views of one another.
        for tensor in tensors:
            if tensor.layout == torch.strided and tensor.numel() in self.sorted_numbers:
                distinct[tensor.data_ptr(), tensor.numel()] = tensor
        matched = set()
        for tensor in distinct.values():
            if steps := self._find_same_numbers(tensor):
                matched.add(steps[0])
        return len(matched)

    def _find_same_numbers(self, tensor: Tensor) -> list[Step]:
        """Return the steps whose tensors hold the same numbers as this one, in any order."""
        size = tensor.numel()
        numbers = _to_array(tensor) if size in self.sorted_numbers else None
        if numbers is None:
            return []
        gaps = abs(self.sorted_numbers[size] - np.sort(numbers, axis=None)).max(axis=1)
        return [self.steps[size][row] for row in np.flatnonzero(gaps <= self.margins[size])]

    def _is_permutation(self, tensor: Tensor, reference_tensor: Tensor) -> bool:
        """Return whether some order of a tensor's axes makes it equal to the reference's."""
        actual = _to_array(tensor.squeeze())
        expected = _to_array(reference_tensor.squeeze())
        assert actual is not None and expected is not None
        margin = self._margin(expected.ravel())
        for order in permutations(range(actual.ndim)):
            permuted = actual.transpose(order)
            if permuted.shape == expected.shape and abs(permuted - expected).max() <= margin:
                return True
        return False

    def _margin(self, rows: np.ndarray) -> np.ndarray:
        """Return, for each row, by how much a number may differ from it and still match."""
        return self.tolerance * np.where(abs(rows) < HUGE, abs(rows), 0).max(axis=-1)


@dataclass(frozen=True)
class Trail:
    """How far an answer's values agree with the reference's."""

    wrong_steps: list[Step]  # They lead to the result, and nothing right is made from them.
    first_wrong: Step | None = None


def follow_values(steps: list[Step], result: object, reference: ReferenceValues) -> Trail:
    """Compare the steps of an answer's run with the reference's, and say where they go wrong."""
    matches = {step: reference.match(step.tensor) for step in steps}
    needed = find_final_steps(steps, result) or set(steps)
    leads_to_right_value: set[Step] = set()  # The answer may reach a right value by its own way.
    for step in reversed(steps):
        if step in needed:
            needed.update(step.inputs)
        is_right = step in needed and matches[step] and _is_too_varied_for_chance(step.tensor)
        if is_right or step in leads_to_right_value:
            leads_to_right_value.update(step.inputs)

    wrong_steps = []
    for step in steps:
        is_unmatched = step in needed and step not in leads_to_right_value and not matches[step]
        if is_unmatched and is_comparable(step.tensor):
            wrong_steps.append(step)
    if not wrong_steps:
        return Trail([])

    return Trail(wrong_steps, _choose_first_wrong(wrong_steps))


def _choose_first_wrong(wrong_steps: list[Step]) -> Step:
    """Return the first wrong step that is made from something right, or is itself a result.

    A table of whole numbers that is made from nothing is passed over, since positions and masks
    can be built in many right ways.
    """
    wrong = set(wrong_steps)
    for step in wrong_steps:
        if not wrong.issuperset(step.inputs):
            return step
        if not step.inputs and _has_fractions(step.tensor):
            return step
    return wrong_steps[0]


def find_final_steps(steps: list[Step], result: object) -> set[Step]:
    """Return, for each tensor of a result, the last step that made it."""
    final_steps = set()
    for tensor in tensors_in(result):
        for step in reversed(steps):
            if _are_equal(step.tensor, tensor):
                final_steps.add(step)
                break
    return final_steps


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.equal(one.nan_to_num(), other.detach().nan_to_num())


def _is_too_varied_for_chance(tensor: Tensor) -> bool:
    return tensor.unique().numel() > VALUES_IN_A_MASK


def _has_fractions(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and not torch.equal(tensor, tensor.round())


def is_comparable(tensor: Tensor) -> bool:
    is_ordinary = tensor.layout == torch.strided and not tensor.is_meta and not tensor.is_complex()
    return is_ordinary and 0 < tensor.numel() <= MAX_SIZE and tensor.dim() <= MAX_AXES


def _to_array(tensor: Tensor) -> np.ndarray | None:
    if not is_comparable(tensor):
        return None
    return tensor.detach().float().numpy().clip(-HUGE, HUGE)


def _is_references(code: CodeType) -> bool:
    return "gptref" in code.co_filename
