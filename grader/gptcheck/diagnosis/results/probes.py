"""General probes, which explain mistakes that nobody has listed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gptcheck.judging.calling import construct, parameters, run
from gptcheck.judging.cases import Call, Trial
from gptcheck.judging.comparing import difference
from gptcheck.judging.describing import evidence, kind_of, show_call
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptref import load_by_name

AXES = "Check the axis of each reduction and reshape."
# For each property: the axis along which to change the input, and what it means if that shows.
LEAKS = {
    "rows": (
        0,
        finding(
            "batch-rows-mix",
            "Changing one text of a batch changes the result for another.",
            hint=AXES,
        ),
    ),
    "causal": (
        1,
        finding(
            "future-leak",
            "Changing the last token changes the result for an earlier one.",
            hint="No token may see the future: look at the mask, and where it is used.",
        ),
    ),
    "positions": (
        1,
        finding("positions-mix", "Changing one token changes the result for another.", hint=AXES),
    ),
}


def broken_invariants(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """The exercise's own invariants, for a result of the right type and shape."""
    if exercise.invariants and trial.difference and trial.difference.kind == "value":
        yield from exercise.invariants(exercise, trial)


def precision_faults(exercise: Exercise, trials: list[Trial]) -> Iterator[Finding]:
    """The values are right, and only their dtype is not."""
    failed = [trial for trial in trials if trial.failed]
    is_off = any(difference(t.actual.value, t.expected.value, t.case.tolerance) for t in failed)
    if (found := failed[0].difference) and not is_off:
        yield finding(
            "wrong-dtype",
            "Your values are right, but later chapters could not mix them with their own tensors. "
            f"`.to({found.expected.dtype})` converts them.",
            evidence(exercise, failed[0].case, found),
        )


def form_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """The result is not even the right kind of thing."""
    found = trial.difference
    if found is None or found.kind not in ("type", "dtype"):
        return
    seen = evidence(exercise, trial.case, found)
    if trial.actual.returned is None:
        text = f"Your answer returns None, where {kind_of(found.expected)} is expected."
        yield finding("returns-none", text, hint="Is a `return` missing?")
    elif found.kind == "dtype":
        yield finding(
            "wrong-dtype",
            f"Your result holds {_numbers_in(found.actual)}, and must hold "
            f"{_numbers_in(found.expected)}.",
            seen,
            hint=f"Make it with `dtype={found.expected.dtype}`, or convert it with `.to`.",
        )
    else:
        is_plain = "ensor" in kind_of(found.actual) and "ensor" not in kind_of(found.expected)
        cure = "`.item()` and `.tolist()` turn a tensor into plain numbers."
        yield finding(
            "wrong-type",
            f"You give {kind_of(found.actual)}, where the docstring asks for "
            f"{kind_of(found.expected)}.",
            f"The call was {show_call(exercise, trial.case)}.",
            hint=cure * is_plain,
        )


def _numbers_in(tensor: Tensor) -> str:
    if tensor.dtype == torch.bool:
        return "booleans"
    return "floats" if tensor.is_floating_point() else "whole numbers"


def _differs_again(exercise: Exercise, trial: Trial) -> bool:
    """Building a layer draws numbers too, which need not reach the result."""
    again = run(exercise, trial.subject, trial.case)
    return bool(again.error or difference(again.value, trial.actual.value, trial.case.tolerance))


def randomness_faults(exercise: Exercise, trials: list[Trial]) -> Iterator[Finding]:
    """Dropout or chance where there should be none, or the other way round."""
    for trial in trials:
        actual, expected = trial.actual, trial.expected
        if not trial.difference or exercise.summarise:
            continue
        if actual.dropouts and not trial.case.training:
            yield finding(
                "dropout-in-eval",
                "Dropout is applied in evaluation mode, where it must do nothing.",
                "`F.dropout` must be told the mode, and an `nn.Dropout` follows it only if it is "
                "made in `__init__`.",
            )
        elif actual.drew_random and not trial.case.training and _differs_again(exercise, trial):
            yield finding(
                "random-result",
                "Your answer draws random numbers, so the same input gives different results.",
                hint="A layer that is made inside `forward` gets new random weights on every call."
                if trial.case.build
                else "Nothing here is left to chance.",
            )
        elif actual.dropouts and set(actual.dropouts) != set(expected.dropouts):
            used = max(set(actual.dropouts) - set(expected.dropouts))
            yield finding(
                "dropout-probability",
                f"You apply dropout with probability {used}, where it should be "
                f"{max(expected.dropouts, default=0)}.",
                "Any probability comes from the constructor's argument, not from a fixed number.",
            )
        elif expected.dropouts and not any(t.failed for t in trials if not t.case.training):
            yield finding(
                "dropout-misplaced" if actual.dropouts or actual.drew_random else "dropout-missing",
                "Everything is right in evaluation mode, so the fault is in your dropout: where "
                "it is applied, how often, or whether the survivors are scaled by 1/(1 - p).",
            )


def state_faults(exercise: Exercise, answer: Any, trial: Trial) -> Iterator[Finding]:
    """A module that is right on its first call, and wrong on a later one."""
    if trial.case.build and not trial.actual.drew_random:
        module = construct(answer, trial.case.build)
        before = {name: p.detach().clone() for name, p in parameters(module).items()}
        load_by_name(module, trial.weights)
        first = run(exercise, module, trial.case)
        is_right = not first.error and not difference(first.value, trial.expected.value, 1e-6)
        load_by_name(module, before)
        if is_right:
            yield finding(
                "state-between-calls",
                "A new module gets this input right, but one that was called before does not.",
                hint="Something that depends on the input, such as its length, is kept on `self`.",
            )


def ignored_options(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """The result is what the reference gives when an optional argument is left out."""
    call = trial.case.call
    for name in call.kwargs if trial.difference and not exercise.summarise else ():
        fewer = Call(*call.args, **{k: v for k, v in call.kwargs.items() if k != name})
        without = run(exercise, trial.reference, replace(trial.case, call=fewer))
        if not difference(trial.actual.value, without.value, trial.case.tolerance):
            yield finding(
                "argument-ignored", f"In this call, `{name}` has no effect on your result."
            )


def leak_faults(exercise: Exercise, trials: list[Trial]) -> Iterator[Finding]:
    """Change one row or token of the input, and see whether results move that must not."""
    usable = [
        trial
        for trial in trials
        if isinstance(trial.actual.value, Tensor)
        and isinstance(x := trial.case.call.args[0], Tensor)
        and x.dim() >= (3 if x.is_floating_point() else 2)
        and min(x.shape[:2]) > 1
        and trial.actual.value.shape[:2] == x.shape[:2]
        and not trial.actual.drew_random
    ]
    for name, (axis, fault) in LEAKS.items():
        if name in exercise.properties and usable:
            trial = usable[0]
            x, *rest = trial.case.call.args
            changed = x.clone()
            last = changed.select(axis, -1)
            last.copy_(3 * torch.randn_like(last) if x.is_floating_point() else (last == 0).long())
            case = replace(trial.case, call=Call(changed, *rest, **trial.case.call.kwargs))
            after, before = run(exercise, trial.subject, case).value, trial.actual.value
            others = (axis, 0, x.shape[axis] - 1)
            if after is not None and difference(
                after.narrow(*others), before.narrow(*others), 1e-4
            ):
                yield fault


def relation_faults(exercise: Exercise, trials: list[Trial]) -> Iterator[Finding]:
    """A relation that holds wherever the answer is wrong, and so is no accident of one input."""
    found = [list(_relations(exercise, trial)) for trial in trials if trial.difference]
    for fault in found[0] if found else []:
        if all(any(other.causes == fault.causes for other in others) for others in found[1:3]):
            yield fault


def _relations(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A simple relation between what was given and what was expected."""
    found = trial.difference
    if found is None or not isinstance(found.expected, Tensor) or found.kind == "type":
        return
    seen = evidence(exercise, trial.case, found)
    actual, expected = found.actual.double(), found.expected.double()

    def close(one: Tensor, other: Tensor) -> bool:
        return not difference(one, other, 1e-4)

    if found.kind == "shape":
        if close(actual.squeeze(), expected.squeeze()):
            text = "Your numbers are right, but an axis of size 1 is missing or extra."
            yield finding("size-one-axis", text, seen)
        elif actual.dim() > 1 and close(actual.mT, expected):
            yield finding("result-transposed", "Your result has its last two axes swapped.", seen)
    first = trial.case.call.args[0]
    if isinstance(first, Tensor) and close(actual, first.double()):
        yield finding(
            "returns-input",
            "You return the input unchanged. Return what you compute from it.",
            seen,
        )
    if actual.numel() != expected.numel() or not found.expected.is_floating_point():
        return
    if expected.isfinite().all() and not actual.isfinite().all():
        hint = "Look for 0/0, inf - inf, 0 × inf, or an overflow."
        yield finding(None, "Your result holds NaN or inf.", seen, hint=hint)
    if expected.unique().numel() < 3 or not expected.isfinite().all():
        return
    actual = actual.reshape(expected.shape)
    if close(actual.flatten().sort().values, expected.flatten().sort().values):
        text, hint = "You have the right numbers in the wrong places.", AXES
        yield finding("numbers-rearranged", text, seen, hint=hint)
    factor = float((actual * expected).sum() / expected.square().sum())
    if abs(factor) > 1e-6 and close(actual / factor, expected):
        yield finding("constant-factor", f"Every value is {factor:.4g} times the right one.", seen)
    offset = float((actual - expected).mean())
    if close(actual - offset, expected):
        yield finding("constant-offset", f"Every value is off by {offset:+.4g}.", seen)


def narrowed(trials: list[Trial], trial: Trial) -> list[str]:
    """Under which conditions, and at which places, an unexplained answer goes wrong."""
    lines = []
    if not trials[0].failed:
        conditions = list(dict.fromkeys(t.case.when for t in trials if t.failed and t.case.when))
        if conditions:
            lines.append(f"It is right on the simplest input, and goes wrong {conditions[0]}.")
    wrong = trial.difference.wrong if trial.difference else None
    for axis, size in enumerate(wrong.shape if wrong is not None else ()):
        assert wrong is not None
        places = wrong.movedim(axis, 0).reshape(size, -1).any(dim=1).nonzero().flatten().tolist()
        if len(places) < size <= 16:
            return [*lines, f"Along axis {axis} of the result, it is wrong only at {places}."]
    return lines
