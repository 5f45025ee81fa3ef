"""Finding a simple relation between a wrong result and the right one, such as a constant factor."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from gptcheck.diagnosis.results.probes import CHECK_THE_AXES
from gptcheck.judging.cases import Trial
from gptcheck.judging.comparing import difference
from gptcheck.judging.describing import result_evidence, shape
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding

TOLERANCE = 1e-4
TRIALS_THAT_MUST_AGREE = 3  # So that a relation is no accident of one input.
MIN_DISTINCT_VALUES = 3  # Any two values are related by some factor or offset.
MIN_FACTOR = 1e-6
ABOUT_ONE_PART = "This is about the one part of your result that is named below."


def find_relation(exercise: Exercise, trials: list[Trial]) -> Finding | None:
    """Return a relation that holds in each of the first few trials with a wrong result."""
    wrong_trials = [trial for trial in trials if trial.difference]
    has_raised = any(trial.actual.error for trial in trials)
    if has_raised and len(wrong_trials) < TRIALS_THAT_MUST_AGREE:
        return None  # The inputs that give a result are special ones, such as a batch of one.
    if not wrong_trials:
        return None
    first, *others = wrong_trials[:TRIALS_THAT_MUST_AGREE]
    assert first.difference
    causes_elsewhere = [{fault.causes for fault in _list_relations(trial)} for trial in others]
    for fault in _list_relations(first):
        if all(fault.causes in causes for causes in causes_elsewhere):
            explanation = fault.explanation
            if not _is_whole_result(first):
                explanation = (f"{ABOUT_ONE_PART} {explanation[0]}",)
            evidence = result_evidence(exercise, first.case, first.difference)
            return replace(fault, explanation=explanation, evidence=evidence)
    return None


def _is_whole_result(trial: Trial) -> bool:
    """Return whether a trial compares one tensor, and not the items of a tuple or a dict."""
    return isinstance(trial.expected.value, Tensor)


def _list_relations(trial: Trial) -> Iterator[Finding]:
    mismatch = trial.difference
    if mismatch is None or mismatch.kind == "type" or not isinstance(mismatch.expected, Tensor):
        return
    actual = mismatch.actual.double()
    expected = mismatch.expected.double()
    if mismatch.kind == "shape":
        if _are_close(actual.squeeze(), expected.squeeze()):
            yield finding(
                "size-one-axis",
                f"Your numbers are right, but their shape is {shape(actual)} and should be "
                f"{shape(expected)}. The two differ only in axes of size 1. A sum, a mean or an "
                "integer index removes an axis, while `keepdim=True` or a slice keeps it.",
            )
        elif actual.dim() > 1 and _are_close(actual.mT, expected):
            yield finding(
                "result-transposed",
                "Your result has the right numbers, but its last two axes are swapped. Compare "
                "its shape with the docstring, and check each transpose and each product.",
            )
    first_argument = trial.case.call.args[0]
    is_comparable = isinstance(first_argument, Tensor) and _is_whole_result(trial)
    if is_comparable and _are_close(actual, first_argument.double()):
        yield finding(
            "returns-input",
            "Your result is the same as your input. Check that you return the value that you "
            "compute. Most tensor methods return a new tensor, and leave the old one as it was.",
        )
    if actual.numel() == expected.numel() and mismatch.expected.is_floating_point():
        yield from _list_numeric_relations(actual.reshape(expected.shape), expected)


def _list_numeric_relations(actual: Tensor, expected: Tensor) -> Iterator[Finding]:
    if not expected.isfinite().all():
        return
    if not actual.isfinite().all():
        yield finding(
            None,
            "Your result contains NaN (not a number) or infinity, and the right one does not.",
            hint="These come from dividing by zero, from `exp` of a large number, from the root or "
            "logarithm of a negative number, or from arithmetic on an infinity.",
        )
    if expected.unique().numel() < MIN_DISTINCT_VALUES:
        return
    if _are_close(actual.flatten().sort().values, expected.flatten().sort().values):
        fact = "Your result contains the right numbers, but they are in the wrong places."
        yield finding("numbers-rearranged", fact, hint=CHECK_THE_AXES)
    factor = float((actual * expected).sum() / expected.square().sum())  # By least squares.
    if abs(factor) > MIN_FACTOR and _are_close(actual / factor, expected):
        yield finding(
            "constant-factor",
            f"In this call, every number in your result is {factor:.4g} times the right one.",
            hint="Look for a factor, a divisor or a sign that is missing, extra or wrong.",
        )
    offset = float((actual - expected).mean())
    if _are_close(actual - offset, expected):
        yield finding(
            "constant-offset",
            f"In this call, each of your numbers differs from the right one by {offset:+.4g}.",
            hint="Look for a term that you add or subtract, or one that is missing.",
        )


def _are_close(actual: Tensor, expected: Tensor) -> bool:
    return difference(actual, expected, TOLERANCE) is None
