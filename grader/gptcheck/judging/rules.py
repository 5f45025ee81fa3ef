"""The rules that hold for every answer, whatever it computes."""

import cProfile
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.exceptions import explain_error
from gptcheck.judging.calling import parameters, run_backward
from gptcheck.judging.comparing import difference, largest, unchanged
from gptcheck.judging.describing import argument_names, show, show_call
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.judging.structure import sharing_faults
from gptcheck.judging.trials import Trial


def reference_code(exercise: Exercise) -> CodeType:
    """The code that runs when gptref does this exercise's job."""
    return getattr(exercise.reference, "forward", exercise.reference).__code__


@contextmanager
def functions_called() -> Iterator[dict[CodeType, dict[str, Any]]]:
    """The code and the globals of every Python function that is called meanwhile."""
    called: dict[CodeType, dict[str, Any]] = {}

    def note(frame: FrameType, event: str, _: Any) -> None:
        called[frame.f_code] = frame.f_globals

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        yield called
    finally:
        sys.setprofile(previous if callable(previous) else None)
        if isinstance(previous, cProfile.Profile):
            previous.enable()


def builtin_fault(exercise: Exercise, trial: Trial) -> Finding | None:
    """The answer handed its job to torch."""
    used = sorted(exercise.banned & trial.actual.torch_calls)
    if used:
        return exercise.if_banned or finding(
            "uses-builtin",
            f"Your answer calls torch's ready-made `{used[0]}`.",
            "Writing that from plain tensor operations is the exercise.",
        )
    return None


def input_fault(exercise: Exercise, trial: Trial) -> Finding | None:
    """The answer changed what it was given."""
    before, after, names = trial.case.call, trial.actual.call, argument_names(exercise)
    pairs = list(zip(names, before.args, after.args, strict=False))
    pairs += [(name, value, after.kwargs[name]) for name, value in before.kwargs.items()]
    for name, old, new in pairs[exercise.may_change or exercise.fills_first_argument :]:
        if not unchanged(new, old):
            seen = f"It was {show(old)}, and is now {show(new)}." if show(old) != show(new) else ""
            examples = "`pop`, `del` or assigning to an item"
            if isinstance(old, Tensor):
                examples = "`+=`, `/=`, assigning to `x[...]`, or a method that ends in `_`"
            return finding(
                "input-changed",
                f"Your answer changes its argument `{name}`, which the caller still needs.",
                seen,
                f"Look for an operation that works in place, such as {examples}.",
            )
    return None


def loading_fault(exercise: Exercise, trial: Trial) -> Finding | None:
    """A loaded model has the right numbers, but is no longer tied or trainable."""
    if not exercise.fills_first_argument:
        return None
    own, wanted = (parameters(outcome.call.args[0]) for outcome in (trial.actual, trial.expected))
    return next(sharing_faults(own, wanted), None)


def gradient_fault(exercise: Exercise, trial: Trial) -> Finding | None:
    """The values are right, but training through them would go wrong."""
    if not (exercise.gradients and trial.case.gradients) or trial.actual.drew_random:
        return None
    expected = run_backward(trial.reference, trial.case).value
    if not expected:
        return None
    actual = run_backward(trial.subject, trial.case)
    if actual.error:
        error = explain_error(exercise, actual.error)
        return Finding(error.causes, ("Your values are right, but gradients fail.", *error.lines))
    overall = max(largest(gradient) for gradient in expected.values())
    for key, wanted in expected.items():
        name = argument_names(exercise)[key] if isinstance(key, int) else key
        own = actual.value.get(key)
        if own is None and largest(wanted) > 0.01:
            return finding(
                "gradient-cut",
                f"Your values are right, but no gradient reaches `{name}`, so nothing could "
                "learn through it.",
                _CUTS,
            )
        # Against the largest gradient of all: some are zero but for rounding.
        found = own is not None and difference(own, wanted, 1e-3 * overall / largest(wanted))
        if found and not found.actual.isfinite().all():
            return finding(
                "gradient-nan",
                f"Your values are right, but the gradient of `{name}` holds NaN or inf, for "
                f"{show_call(exercise, trial.case)}.",
                "An infinity or a division by zero on the way spoils it, even in a branch that "
                "`torch.where` discards.",
            )
        if found:
            return finding(
                "gradient-cut",
                f"Your values are right, but the gradient of `{name}` is not: one step of the "
                "computation is hidden from autograd.",
                _CUTS,
            )
    return None


_CUTS = (
    "`.detach()`, `.data`, `.item()`, `torch.no_grad()`, `torch.tensor(...)`, `math` and NumPy "
    "each cut the record that autograd keeps."
)
