"""Testing known mistakes against what an answer really computed on the way to its result.

Different code can give equal results, so reproducing the results does not prove a mistake. Three
runs of one trial are compared here, step by step: the answer's, the reference's, and that of the
reference with the mistakes in it. An answer may be written in any style, so the lack of a value
proves little. Nearly every test looks for a value that could not be there if the claim were true.
"""

import re
from collections import Counter, defaultdict
from linecache import getline
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gptcheck.diagnosis.program.tracing import Step, tensors_in, tracing
from gptcheck.diagnosis.program.values import HUGE, MAX_WORK, find_final_steps, is_comparable
from gptcheck.diagnosis.results.numerics import is_distinctive
from gptcheck.judging.calling import run
from gptcheck.judging.cases import Case, Outcome, Trial
from gptcheck.judging.comparing import difference
from gptcheck.judging.exercise import Exercise

TOLERANCE = 1e-4  # As a fraction of a tensor's largest number.
MAX_MISTAKES_WITHOUT_SUPPORT = 2  # More than this can add up to almost any degenerate result.
MIN_DISTINCT_VALUES = 3  # For a value that all three runs make, which is no accident.
MIN_RESULTS = 2  # One result alone is always the same.
ASSIGNED_NAME = re.compile(r"\s*(\w+(?= = )|return\b)")
UNWATCHED_FOLDERS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]))
# Operations that a mistake can leave out, each under its names in torch. Addition is not among
# them, since a loop may start its total from zero.
OPERATIONS = {
    "sub": "subtraction", "rsub": "subtraction", "subtract": "subtraction",
    "div": "division", "truediv": "division", "divide": "division",
}  # fmt: skip


class TensorSet:
    """Some steps' tensors. One is `in` the set if its numbers are, however they are arranged."""

    def __init__(self, steps: list[Step]) -> None:
        self._steps = steps
        self._sorted_numbers: dict[int, list[np.ndarray]] = {}  # By size, once that is asked for.

    def __contains__(self, tensor: Tensor) -> bool:
        size = tensor.numel()
        if not _is_comparable(tensor):
            return False
        if size not in self._sorted_numbers:
            tensors = [step.tensor for step in self._steps if step.tensor.numel() == size]
            self._sorted_numbers[size] = [_sort(each) for each in tensors if _is_comparable(each)]
        numbers = _sort(tensor)
        margin = TOLERANCE * abs(numbers[abs(numbers) < HUGE]).max(initial=0)
        return any(abs(other - numbers).max() <= margin for other in self._sorted_numbers[size])


class Computation:
    """The steps of one run."""

    def __init__(self, exercise: Exercise, subject: Any, trial: Trial) -> None:
        self.result = None
        with tracing(MAX_WORK, in_detail=_is_watched) as trace:
            self.result = run(exercise, subject, trial.case).returned
        self.steps = trace.steps
        used = find_final_steps(self.steps, self.result)
        for step in reversed(self.steps):
            if step in used:
                used.update(_list_sources(step))
        # Those that the result is made from. There are none if that cannot be followed.
        self.used_steps = [step for step in self.steps if step in used]
        self.made = TensorSet(self.steps)
        self.used = TensorSet(self.used_steps)


def is_refuted(exercise: Exercise, trial: Trial, mistaken: Any, mistake_count: int) -> bool:
    """Return whether an answer's run shows that it does not make some mistakes.

    `mistaken` is the reference with those mistakes in it, and gives the answer's outcome.
    """
    if trial.expected.drew_random or trial.actual.drew_random:
        return False
    answer = Computation(exercise, trial.subject, trial)
    if isinstance(answer.result, torch.nn.Module):
        return False  # Each run makes a new module, whose numbers cannot be followed to it.
    if difference(answer.result, trial.actual.returned, trial.case.tolerance):
        return answer.result is not None  # It keeps some state, which no known mistake does.
    if not answer.used_steps:
        return False
    right = Computation(exercise, trial.reference, trial)
    wrong = Computation(exercise, mistaken, trial)
    if _discards_right_result(answer, right, wrong) or _uses_right_value(answer, right, wrong):
        return True
    if _uses_ignored_value(answer, right, wrong) or _has_omitted_operation(answer, right, wrong):
        return True
    return mistake_count > MAX_MISTAKES_WITHOUT_SUPPORT and not _has_wrong_value(
        answer, right, wrong
    )


def _discards_right_result(answer: Computation, right: Computation, wrong: Computation) -> bool:
    """Return whether the answer works out the right result, and then returns something else."""
    result = right.result
    if not isinstance(result, Tensor) or not is_distinctive(result):
        return False
    is_discarded = result in answer.made and result not in answer.used
    return is_discarded and result not in wrong.made


def _uses_right_value(answer: Computation, right: Computation, wrong: Computation) -> bool:
    """Return whether the answer's result is made from a value that the mistakes would spoil.

    The reference's variables pair each right value with the one that the mistakes make of it.
    """
    wrong_values = _collect_variables(wrong)
    for variable, right_values in _collect_variables(right).items():
        if len(right_values) != len(wrong_values[variable]):
            continue
        for good, bad in zip(right_values, wrong_values[variable], strict=True):
            if good in wrong.made or not is_distinctive(good) or _could_happen_later(good, bad):
                continue
            if good in answer.used and bad not in answer.made:
                return True
    return False


def _could_happen_later(good: Tensor, bad: Tensor) -> bool:
    """Return whether a value is only scaled or cut short, which an answer may do later."""
    if bad.numel() < good.numel():
        return True
    if bad.shape != good.shape:
        return False
    factor = bad.flatten()[good.abs().argmax()] / good.flatten()[good.abs().argmax()]
    return bool(factor != 0) and not difference(bad, factor * good, TOLERANCE)


def _uses_ignored_value(answer: Computation, right: Computation, wrong: Computation) -> bool:
    """Return whether the answer's result is made from a value that the mistakes never use.

    Mistakes that bring in a new operation are passed over, since it may work that value out again.
    """
    right_operations = {step.operation for step in right.used_steps}
    if any(
        step.operation not in right_operations for step in wrong.used_steps if _list_sources(step)
    ):
        return False
    used_steps = set(wrong.used_steps)
    ignored = [step.tensor for step in wrong.steps if step not in used_steps and step.inputs]
    return any(
        is_distinctive(value, MIN_DISTINCT_VALUES)
        and value not in wrong.used
        and value in right.used
        and value in answer.used
        for value in ignored
    )


def _has_omitted_operation(answer: Computation, right: Computation, wrong: Computation) -> bool:
    """Return whether an operation that the mistakes leave out is there, and only changes nothing.

    Subtracting a stored mean of 0 gives the same result as never subtracting, for another reason.
    """
    omitted = _count_operations(right.used_steps) - _count_operations(wrong.used_steps)
    idle = _count_operations([step for step in answer.used_steps if _changes_nothing(step)])
    idle_anyway = _count_operations([step for step in wrong.used_steps if _changes_nothing(step)])
    return bool(omitted & (idle - idle_anyway))


def _has_wrong_value(answer: Computation, right: Computation, wrong: Computation) -> bool:
    """Return whether the answer makes the first value that only the mistakes make, if any."""
    for step in wrong.used_steps:
        if is_distinctive(step.tensor) and step.tensor not in right.made:
            return step.tensor in answer.made
    return True


def _is_watched(code: CodeType) -> bool:
    """Return whether code makes steps of its own, unlike torch and whatever watches torch."""
    is_watcher = code.co_name == "__torch_function__"
    return not is_watcher and not code.co_filename.startswith(UNWATCHED_FOLDERS)


def _list_sources(step: Step) -> list[Step]:
    """Return the steps whose numbers go into one, without those that lend only a shape or dtype."""
    if step.operation.endswith("_like") or step.operation.startswith("new_"):
        return []
    if step.operation.endswith("_as") or step.operation == "to":
        return step.inputs[:1]
    return step.inputs


def _collect_variables(computation: Computation) -> dict[tuple[str, str], list[Tensor]]:
    """Return the values that each variable is given in turn, by its function's name and its own.

    What a function returns counts as a variable.
    """
    values = defaultdict(list)
    steps = computation.steps
    used = set(computation.used_steps)
    for step, following in zip(steps, steps[1:], strict=False):
        ends_line = (following.code, following.line) != (step.code, step.line)
        assignment = ASSIGNED_NAME.match(getline(step.code.co_filename, step.line))
        if ends_line and assignment and step in used:
            values[step.code.co_name, assignment[1]].append(step.tensor)
    return values


def _count_operations(steps: list[Step]) -> Counter[str]:
    return Counter(OPERATIONS[step.operation] for step in steps if step.operation in OPERATIONS)


def _changes_nothing(step: Step) -> bool:
    if step.operation not in OPERATIONS or not is_distinctive(step.tensor):
        return False
    return step.tensor in TensorSet(step.inputs)


def _is_comparable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and is_comparable(tensor)


def _sort(tensor: Tensor) -> np.ndarray:
    return np.sort(tensor.detach().float().numpy().clip(-HUGE, HUGE), axis=None)


def are_results_telling(trials: list[Trial]) -> bool:
    """Return whether an answer's results are varied enough that they could hide no other mistake.

    An exception hides all the code after it. None, a constant or an unchanged input may be what
    is left of any computation.
    """
    return not any(trial.actual.error for trial in trials) and not are_results_degenerate(trials)


def are_results_degenerate(trials: list[Trial]) -> bool:
    """Return whether an answer always gives the same result, or always gives back an argument."""
    finished = [trial for trial in trials if not trial.actual.error]
    if len(finished) < MIN_RESULTS:
        return False
    results = {repr(_to_lists(trial.actual.value)) for trial in finished}
    return len(results) == 1 or all(returns_input(trial.case, trial.actual) for trial in finished)


def returns_input(case: Case, outcome: Outcome) -> bool:
    """Return whether a result is just one of the arguments."""
    arguments = [value for value in case.call.args if isinstance(value, Tensor | list)]
    return any(not difference(outcome.value, argument, tolerance=0) for argument in arguments)


def _to_lists(value: Any) -> Any:
    return [tensor.tolist() for tensor in tensors_in(value)] or value
