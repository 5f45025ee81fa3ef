"""General probes, which explain mistakes that nobody has listed.

Each `find_` function returns what it has proved about a wrong answer, or None.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gptcheck.judging.calling import construct, parameters, run
from gptcheck.judging.cases import Call, Trial
from gptcheck.judging.comparing import difference, number_kind
from gptcheck.judging.describing import call_evidence, kind_of, result_evidence
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, Scope, finding
from gptref import load_by_name

CHECK_THE_AXES = "Check the axis of each reduction and reshape."
BATCH_AXIS = 0
POSITION_AXIS = 1
# For each of `Exercise.properties`: the axis along which to change the input, and what it means if
# that shows in the rest of the result.
LEAKS = {
    "rows": (
        BATCH_AXIS,
        finding(
            "batch-rows-mix",
            "Changing one text of a batch changes the result for another.",
            hint=CHECK_THE_AXES,
        ),
    ),
    "causal": (
        POSITION_AXIS,
        finding(
            "future-leak",
            "Changing the last token changes the result for an earlier one.",
            hint="No token may see the future: look at the mask, and where it is used.",
        ),
    ),
    "positions": (
        POSITION_AXIS,
        finding(
            "positions-mix",
            "Changing one token changes the result for another.",
            hint=CHECK_THE_AXES,
        ),
    ),
}
LEAK_TOLERANCE = 1e-4
LEAK_NOISE = 3  # The standard deviation of the numbers that replace a row or a token.
FIRST_CALL_TOLERANCE = 1e-6
MAX_AXIS_LENGTH_LISTED = 16


def find_state_between_calls(exercise: Exercise, answer: Any, trial: Trial) -> Finding | None:
    """Find a module that is right on its first call, and was wrong only on a later one."""
    if not trial.case.build or trial.actual.drew_random:
        return None
    module = construct(answer, trial.case.build)
    # It may hold a layer of the learner's, so its own weights are put back afterwards.
    saved = {name: parameter.detach().clone() for name, parameter in parameters(module).items()}
    load_by_name(module, trial.weights)
    first = run(exercise, module, trial.case)
    is_wrong = first.error or difference(first.value, trial.expected.value, FIRST_CALL_TOLERANCE)
    load_by_name(module, saved)
    if is_wrong:
        return None
    return finding(
        "state-between-calls",
        "A new module gets this input right, but one that was called before does not.",
        hint="Something that depends on the input, such as its length, is kept on `self`.",
    )


def find_wrong_precision(exercise: Exercise, trials: list[Trial]) -> Finding | None:
    """Find results whose values are all right, and only whose dtype is not."""
    failed = [trial for trial in trials if trial.failed]
    for trial in failed:
        if difference(trial.actual.value, trial.expected.value, trial.case.tolerance):
            return None
    first = failed[0]
    if first.difference is None:
        return None
    return finding(
        "wrong-dtype",
        "Your values are right, but later chapters could not mix them with their own tensors. "
        f"`.to({first.difference.expected.dtype})` converts them.",
        evidence=result_evidence(exercise, first.case, first.difference),
    )


def find_wrong_form(exercise: Exercise, trial: Trial) -> Finding | None:
    """Find a result that is not even the right kind of thing."""
    if trial.difference is None or trial.difference.kind not in ("type", "dtype"):
        return None
    actual = trial.difference.actual
    expected = trial.difference.expected
    if trial.actual.returned is None:
        fact = f"Your answer returns None, where {kind_of(expected)} is expected."
        return finding("returns-none", fact, hint="Is a `return` missing?")
    if trial.difference.kind == "dtype":
        return finding(
            "wrong-dtype",
            f"Your result holds {number_kind(actual)}, and must hold {number_kind(expected)}.",
            hint=f"Make it with `dtype={expected.dtype}`, or convert it with `.to`.",
            evidence=result_evidence(exercise, trial.case, trial.difference),
        )
    hint = ""
    if _is_made_of_tensors(actual) and not _is_made_of_tensors(expected):
        hint = "`.item()` and `.tolist()` turn a tensor into plain numbers."
    return finding(
        "wrong-type",
        f"You give {kind_of(actual)}, where the docstring asks for {kind_of(expected)}.",
        hint=hint,
        evidence=call_evidence(exercise, trial.case),
    )


def _is_made_of_tensors(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, Tensor) for item in items)


def find_wrong_randomness(exercise: Exercise, trials: list[Trial]) -> Finding | None:
    """Find dropout or chance where there should be none, or the other way round."""
    if exercise.summarise:
        return None
    is_right_in_eval = not any(trial.failed for trial in trials if not trial.case.training)
    for trial in trials:
        if not trial.difference:
            continue
        if not trial.case.training and (fault := _find_randomness_in_eval(exercise, trial)):
            return fault
        used = set(trial.actual.dropouts)
        expected = set(trial.expected.dropouts)
        if used - expected:
            return finding(
                "dropout-probability",
                f"You apply dropout with probability {max(used - expected)}, where it should be "
                f"{max(expected, default=0)}.",
                "Any probability comes from the constructor's argument, not from a fixed number.",
            )
        if expected and is_right_in_eval:
            return finding(
                "dropout-misplaced" if used or trial.actual.drew_random else "dropout-missing",
                "Everything is right in evaluation mode, so the fault is in your dropout: where "
                "it is applied, how often, or whether the survivors are scaled by 1/(1 - p).",
            )
    return None


def _find_randomness_in_eval(exercise: Exercise, trial: Trial) -> Finding | None:
    if trial.actual.dropouts:
        return finding(
            "dropout-in-eval",
            "Dropout is applied in evaluation mode, where it must do nothing.",
            "`F.dropout` must be told the mode, and an `nn.Dropout` follows it only if it is "
            "made in `__init__`.",
        )
    if not trial.actual.drew_random:
        return None
    # Building a layer draws numbers too, which need not reach the result.
    again = run(exercise, trial.subject, trial.case)
    if not again.error and not difference(again.value, trial.actual.value, trial.case.tolerance):
        return None
    if trial.case.build:
        hint = "A layer that is made inside `forward` gets new random weights on every call."
    else:
        hint = "Nothing here is left to chance."
    return finding(
        "random-result",
        "Your answer draws random numbers, so the same input gives different results.",
        hint=hint,
    )


def find_leak(exercise: Exercise, trials: list[Trial]) -> Finding | None:
    """Change one row or token of the input, and see whether results move that must not."""
    trial = next((trial for trial in trials if _can_show_leaks(trial)), None)
    if trial is None:
        return None
    for name, (axis, fault) in LEAKS.items():
        if name in exercise.properties and _leaks_along(exercise, trial, axis):
            return fault
    return None


def _can_show_leaks(trial: Trial) -> bool:
    """Return whether a trial has several texts of several tokens, and a result for each token."""
    result = trial.actual.value
    if not isinstance(result, Tensor) or trial.actual.drew_random:
        return False
    x = trial.case.call.args[0]
    if not isinstance(x, Tensor):
        return False
    axes_of_a_batch = 3 if x.is_floating_point() else 2  # Vectors are (B, T, D), and ids (B, T).
    return x.dim() >= axes_of_a_batch and min(x.shape[:2]) > 1 and result.shape[:2] == x.shape[:2]


def _leaks_along(exercise: Exercise, trial: Trial, axis: int) -> bool:
    """Return whether changing the last item along an axis changes the results for the others."""
    x, *other_arguments = trial.case.call.args
    changed = x.clone()
    last = changed.select(axis, -1)
    if x.is_floating_point():
        last.copy_(LEAK_NOISE * torch.randn_like(last))
    else:
        last.copy_((last == 0).long())  # Every id becomes another, and stays a valid one.
    call = Call(changed, *other_arguments, **trial.case.call.kwargs)
    result = run(exercise, trial.subject, replace(trial.case, call=call)).value
    if result is None:
        return False
    others_after = result.narrow(axis, 0, x.shape[axis] - 1)
    others_before = trial.actual.value.narrow(axis, 0, x.shape[axis] - 1)
    return difference(others_after, others_before, LEAK_TOLERANCE) is not None


def find_broken_invariant(exercise: Exercise, trial: Trial) -> Finding | None:
    """Run the topic's own invariants, on a result that has the right type and shape."""
    if exercise.invariants and trial.difference and trial.difference.kind == "value":
        return next(exercise.invariants(exercise, trial), None)
    return None


def find_ignored_argument(exercise: Exercise, trial: Trial) -> Finding | None:
    """Find a result that is what the reference gives when an optional argument is left out."""
    if trial.difference is None or exercise.summarise:
        return None
    call = trial.case.call
    for name in call.kwargs:
        others = {key: value for key, value in call.kwargs.items() if key != name}
        case = replace(trial.case, call=Call(*call.args, **others))
        without = run(exercise, trial.reference, case)
        if not difference(trial.actual.value, without.value, case.tolerance):
            fact = f"In this call, `{name}` has no effect on your result."
            return finding("argument-ignored", fact)
    return None


def measure_scope(trials: list[Trial], trial: Trial) -> Scope:
    """Return under which condition, and at which indices, an answer goes wrong."""
    conditions = [other.case.when for other in trials if other.failed and other.case.when]
    condition = conditions[0] if conditions and not trials[0].failed else ""
    if trial.difference is None or trial.difference.wrong is None:
        return Scope(condition)
    wrong = trial.difference.wrong
    for axis, length in enumerate(wrong.shape):
        is_wrong_at = wrong.movedim(axis, 0).reshape(length, -1).any(dim=1)
        indices = is_wrong_at.nonzero().flatten().tolist()
        if len(indices) < length <= MAX_AXIS_LENGTH_LISTED:
            return Scope(condition, axis, tuple(indices))
    return Scope(condition)
