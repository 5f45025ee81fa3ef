"""Following an answer's values, beside the reference's, to the first that goes wrong."""

import linecache
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from types import CodeType

import numpy as np
import torch
from torch import Tensor

from gptcheck.diagnosis.program.tracing import Step, recorded, tensors_in
from gptcheck.judging.calling import run
from gptcheck.judging.cases import Trial
from gptcheck.judging.exercise import Exercise

MOST_NUMBERS = 20_000
MOST_WORK = 300_000
MOST_AXES = 32  # NumPy's limit. An edit inside a loop can add an axis in every round.
HUGE = 1e8  # A score of -1e9 does the job of -inf.
ASSIGNED = re.compile(r"\s*([\w.]+) = ")


def _numbers(tensor: Tensor) -> np.ndarray | None:
    is_plain = tensor.layout == torch.strided and not tensor.is_meta and not tensor.is_complex()
    if not (is_plain and 0 < tensor.numel() <= MOST_NUMBERS and tensor.dim() <= MOST_AXES):
        return None
    return tensor.detach().float().numpy().clip(-HUGE, HUGE)


def _is_references(code: CodeType) -> bool:
    return "gptref" in code.co_filename


class RightValues:
    """Every tensor that the reference makes on one case."""

    def __init__(self, exercise: Exercise, trial: Trial) -> None:
        with recorded(MOST_WORK, _is_references) as recording:
            run(exercise, trial.reference, trial.case)
        self.tolerance = max(trial.case.tolerance, 2e-5)
        self.steps: dict[int, list[Step]] = defaultdict(list)  # By how many numbers they hold.
        rows = defaultdict(list)
        for step in recording.steps:
            if (numbers := _numbers(step.tensor)) is not None:
                self.steps[numbers.size].append(step)
                rows[numbers.size].append(np.sort(numbers, axis=None))
        self.sorted = {size: np.stack(each) for size, each in rows.items()}
        self.slack = {size: self._slack(each) for size, each in self.sorted.items()}

    def _slack(self, rows: np.ndarray) -> np.ndarray:
        return self.tolerance * np.where(abs(rows) < HUGE, abs(rows), 0).max(axis=-1)

    def with_the_numbers_of(self, tensor: Tensor) -> list[Step]:
        """Those that hold the same numbers, in any order."""
        size = tensor.numel()
        if size not in self.sorted or (numbers := _numbers(tensor)) is None:
            return []
        gaps = abs(self.sorted[size] - np.sort(numbers, axis=None)).max(axis=1)
        return [self.steps[size][at] for at in np.flatnonzero(gaps <= self.slack[size])]

    def reached(self, tensors: Iterable[Tensor]) -> int:
        """How many of the reference's values are among these."""
        plain = (t for t in tensors if t.layout == torch.strided and t.numel() in self.sorted)
        distinct = {(t.data_ptr(), t.numel()): t for t in plain}.values()  # Many are views.
        return len({found[0] for each in distinct if (found := self.with_the_numbers_of(each))})

    def match(self, tensor: Tensor) -> Step | None:
        """One that is this tensor with its axes in another order, or joined or split."""
        alike = self.with_the_numbers_of(tensor)
        sizes = sorted(tensor.squeeze().shape)
        same_axes = [step for step in alike if sorted(step.tensor.squeeze().shape) == sizes]
        if not same_axes or len(sizes) > 5:
            return next(iter(alike), None)
        return next((step for step in same_axes if self._is_permuted(tensor, step.tensor)), None)

    def _is_permuted(self, one: Tensor, other: Tensor) -> bool:
        first, second = _numbers(one.squeeze()), _numbers(other.squeeze())
        assert first is not None and second is not None
        slack = self._slack(second.ravel())
        turned = (first.transpose(order) for order in permutations(range(first.ndim)))
        return any(t.shape == second.shape and abs(t - second).max() <= slack for t in turned)


@dataclass(frozen=True)
class Trail:
    """How far an answer's values agree with the reference's."""

    astray: list[Step]  # They lead to the result, and nothing right is made from them.
    last_right: Step | None = None  # What the first of those was made from.
    called: str = ""  # The reference's name for that value.

    @property
    def first(self) -> Step | None:
        """The first that is made from something right. Tables and masks are built in many ways."""
        ancestors = set(self.astray)
        grounded = (s for s in self.astray if not s.sources or not ancestors.issuperset(s.sources))
        return next((s for s in grounded if s.sources or _is_rich(s.tensor)), None) or next(
            iter(self.astray), None
        )


def _is_rich(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and not torch.equal(tensor, tensor.round())


def follow(steps: list[Step], result: object, right: RightValues) -> Trail:
    """Hold the steps of a run against the reference's."""
    matches = {step: right.match(step.tensor) for step in steps}
    endings = [[s for s in steps if _is_same(s.tensor, each)][-1:] for each in tensors_in(result)]
    needed = {step for ending in endings for step in ending} or set(steps)
    vindicated: set[Step] = set()  # Another way to a right value.
    for step in reversed(steps):
        if step in needed:
            needed.update(step.sources)
        is_telling = matches[step] and step.tensor.unique().numel() > 2 and step in needed
        if is_telling or step in vindicated:
            vindicated.update(step.sources)
    astray = [s for s in steps if s in needed and s not in vindicated and not matches[s]]
    astray = [s for s in astray if _numbers(s.tensor) is not None]  # The rest were not compared.
    first = Trail(astray).first
    feeding = [source for source in first.sources if matches.get(source)] if first else []
    last = max(feeding, key=steps.index, default=None)
    return Trail(astray, last, _name_of(matches[last]) if last else "")


def _is_same(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.equal(one.nan_to_num(), other.detach().nan_to_num())


def _name_of(step: Step | None) -> str:
    assigned = step and ASSIGNED.match(linecache.getline(step.code.co_filename, step.line))
    return assigned[1] if assigned else ""
