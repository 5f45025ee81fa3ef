"""Finding a simple relation between a wrong result and the right one, such as a constant factor."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from gptcheck.diagnosis.results.probes import CHECK_THE_AXES
from gptcheck.judging.cases import Trial
from gptcheck.judging.comparing import difference
from gptcheck.judging.describing import result_evidence
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding

TOLERANCE = 1e-4
TRIALS_THAT_MUST_AGREE = 3  # So that a relation is no accident of one input.
MIN_DISTINCT_VALUES = 3  # Any two values are related by some factor or offset.
MIN_FACTOR = 1e-6


def find_relation(exercise: Exercise, trials: list[Trial]) -> Finding | None:
    """Return a relation that holds in each of the first few trials with a wrong result."""
    wrong_trials = [trial for trial in trials if trial.difference][:TRIALS_THAT_MUST_AGREE]
    if not wrong_trials:
        return None
    first, *others = wrong_trials
    assert first.difference
    causes_elsewhere = [{fault.causes for fault in _list_relations(trial)} for trial in others]
    for fault in _list_relations(first):
        if all(fault.causes in causes for causes in causes_elsewhere):
            return replace(fault, evidence=result_evidence(exercise, first.case, first.difference))
    return None


def _list_relations(trial: Trial) -> Iterator[Finding]:
    mismatch = trial.difference
    if mismatch is None or mismatch.kind == "type" or not isinstance(mismatch.expected, Tensor):
        return
    actual = mismatch.actual.double()
    expected = mismatch.expected.double()
    if mismatch.kind == "shape":
        if _are_close(actual.squeeze(), expected.squeeze()):
            fact = "Your numbers are right, but an axis of size 1 is missing or extra."
            yield finding("size-one-axis", fact)
        elif actual.dim() > 1 and _are_close(actual.mT, expected):
            yield finding("result-transposed", "Your result has its last two axes swapped.")
    first_argument = trial.case.call.args[0]
    if isinstance(first_argument, Tensor) and _are_close(actual, first_argument.double()):
        fact = "You return the input unchanged. Return what you compute from it."
        yield finding("returns-input", fact)
    if actual.numel() == expected.numel() and mismatch.expected.is_floating_point():
        yield from _list_numeric_relations(actual.reshape(expected.shape), expected)


def _list_numeric_relations(actual: Tensor, expected: Tensor) -> Iterator[Finding]:
    if not expected.isfinite().all():
        return
    if not actual.isfinite().all():
        hint = "Look for 0/0, inf - inf, 0 × inf, or an overflow."
        yield finding(None, "Your result holds NaN or inf.", hint=hint)
    if expected.unique().numel() < MIN_DISTINCT_VALUES:
        return
    if _are_close(actual.flatten().sort().values, expected.flatten().sort().values):
        fact = "You have the right numbers in the wrong places."
        yield finding("numbers-rearranged", fact, hint=CHECK_THE_AXES)
    factor = float((actual * expected).sum() / expected.square().sum())  # By least squares.
    if abs(factor) > MIN_FACTOR and _are_close(actual / factor, expected):
        yield finding("constant-factor", f"Every value is {factor:.4g} times the right one.")
    offset = float((actual - expected).mean())
    if _are_close(actual - offset, expected):
        yield finding("constant-offset", f"Every value is off by {offset:+.4g}.")


def _are_close(actual: Tensor, expected: Tensor) -> bool:
    return difference(actual, expected, TOLERANCE) is None
