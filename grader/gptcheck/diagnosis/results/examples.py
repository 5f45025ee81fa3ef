"""Choosing the call that a message shows: one whose input is small enough to be written out.

The diagnosis works on the first failing trial. If that is too large to print, a learner gains more
from a smaller input that fails in the same way.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from gptcheck.judging.calling import run
from gptcheck.judging.cases import Call, Case, Trial, first_failed
from gptcheck.judging.comparing import Difference, difference
from gptcheck.judging.describing import has_large_tensor, result_evidence, sample_difference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import EvidenceKind, Finding
from gptcheck.judging.verdict import Judge

# One row is the easiest to read. A mistake that mixes rows or positions needs more to show.
ROW_COUNTS = (1, 2, 3)
ROUNDING_ERROR = 1e-4


def choose_example(judge: Judge, fault: Finding) -> Finding:
    """Return the finding, with the smallest input that is known to show its wrong result."""
    exercise = judge.exercise
    trial = first_failed(judge.trials)
    evidence = fault.evidence
    if evidence is None or trial is None or fault.faulty_helpers:
        return fault

    is_wrong_result = evidence.kind is EvidenceKind.WRONG_RESULT
    if is_wrong_result and has_large_tensor(trial.case.call) and _can_change_example(fault):
        smaller = next(_find_smaller_failures(judge, trial, fault), None)
        if smaller and smaller.difference:
            evidence = result_evidence(exercise, smaller.case, smaller.difference)
            fault = replace(fault, sample=sample_difference(exercise, smaller.difference))
    if trial is judge.trials[0]:  # Even the simplest input fails, so no special one is to blame.
        evidence = replace(evidence, when="")
    if is_wrong_result and trial.weights:
        evidence = replace(evidence, has_random_weights=True)
    return replace(fault, evidence=evidence)


def _can_change_example(fault: Finding) -> bool:
    """Return whether nothing else in the message is about the first failing call alone."""
    may_quote_results = bool(fault.explanation) and not fault.is_from_catalogue
    is_explained = bool(fault.causes) and not may_quote_results
    return is_explained or not (fault.explanation or fault.pointers or fault.scope.indices)


def _find_smaller_failures(judge: Judge, trial: Trial, fault: Finding) -> Iterator[Trial]:
    """Yield trials whose input can be printed, and whose values are wrong as this one's are."""
    if fault.is_whole and len(fault.causes) == 1:  # Then every trial fails for the same reason.
        for other in judge.trials:
            if _fails_alike(other, trial) and not has_large_tensor(other.case.call):
                yield other
    if not _can_cut(judge.exercise, trial):
        return
    for count in ROW_COUNTS:
        case = _keep_first_rows(trial.case, count)
        if not has_large_tensor(case.call) and (smaller := _run_part(judge.exercise, trial, case)):
            yield smaller


def _fails_alike(other: Trial, trial: Trial) -> bool:
    """Return whether two trials give wrong numbers in the same item, with NaN in both or none."""
    first = trial.difference
    second = other.difference
    if first is None or second is None or other.actual.dropouts:
        return False
    if first.wrong is None or second.wrong is None:
        return False
    return first.key == second.key and _has_nan(first) == _has_nan(second)


def _has_nan(wrong_values: Difference) -> bool:
    return bool(wrong_values.actual.isnan().any())


def _can_cut(exercise: Exercise, trial: Trial) -> bool:
    """Return whether a trial's result is a plain function of its input, and quick to get again."""
    has_effects = exercise.observe or exercise.may_change or exercise.fills_first_argument
    is_random = exercise.summarise or trial.actual.drew_random or trial.case.training
    return not (has_effects or is_random or trial.case.large)


def _keep_first_rows(case: Case, count: int) -> Case:
    """Return the case with at most `count` rows, positions or texts in each tensor.

    A size is kept wherever it stands if some tensor of floats ends in it, since those are features.
    """
    tensors = [value for value in case.call.args if isinstance(value, Tensor) and value.dim()]
    features = {tensor.shape[-1] for tensor in tensors if tensor.is_floating_point()}
    if len(tensors) == 1 and tensors[0].dim() == 1:  # One long vector has nothing else to cut.
        features = set()

    def cut(value: object) -> object:
        if not isinstance(value, Tensor):
            return value
        corner = tuple(slice(None if size in features else count) for size in value.shape)
        return value[corner].contiguous()

    return replace(case, call=Call(*map(cut, case.call.args), **case.call.kwargs), when="")


def _run_part(exercise: Exercise, trial: Trial, case: Case) -> Trial | None:
    """Return the trial of a part of an input, if the answer gets that wrong too.

    Cutting may make an input that the docstring does not allow. So a part is used only if the
    reference gives for it the very numbers that it gave for that part of the whole.
    """
    expected = run(exercise, trial.reference, case)
    if expected.error or not _is_corner_of(expected.value, trial.expected.value):
        return None
    actual = run(exercise, trial.subject, case)
    if actual.error:
        return None
    wrong = difference(actual.value, expected.value, case.tolerance)
    part = replace(trial, case=case, expected=expected, actual=actual, difference=wrong)
    return part if _fails_alike(part, trial) else None


def _is_corner_of(part: object, whole: object) -> bool:
    """Return whether a result is the first entries of another, along every dimension."""
    if isinstance(part, tuple) and isinstance(whole, tuple):
        return all(map(_is_corner_of, part, whole))
    if not (isinstance(part, Tensor) and isinstance(whole, Tensor)) or part.dim() != whole.dim():
        return False
    corner = whole[tuple(slice(size) for size in part.shape)]
    return corner.shape == part.shape and torch.allclose(part, corner, atol=ROUNDING_ERROR)
