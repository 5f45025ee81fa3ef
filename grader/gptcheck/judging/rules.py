"""The rules that hold for every answer, whatever it computes."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from gptcheck.judging.calling import attempt, copy_call, parameters, run, run_backward
from gptcheck.judging.cases import Outcome, Trial
from gptcheck.judging.comparing import difference, largest, unchanged
from gptcheck.judging.describing import argument_names, show, show_call
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Failure, Finding, finding
from gptcheck.judging.settings import unlikely_seed
from gptcheck.judging.structure import sharing_faults


def builtin_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """The answer handed its job to torch."""
    if used := sorted(exercise.banned & trial.actual.torch_calls):
        yield exercise.if_banned or finding(
            "uses-builtin",
            f"Your answer calls torch's ready-made `{used[0]}`.",
            "Writing that from plain tensor operations is the exercise.",
        )


def setting_faults(outcome: Outcome) -> Iterator[Finding]:
    """The answer left torch otherwise than it found it."""
    if outcome.changes:
        yield finding(
            "torch-state-changed",
            "Your answer changes torch for all the code that runs after it.",
            *outcome.changes,
            "Leave that to the caller, or use a `with` block, such as `with torch.no_grad():`, "
            "which puts things back.",
        )


def hidden_setting_faults(exercise: Exercise, trials: list[Trial]) -> Iterator[Finding]:
    """The answer sets the very seed, or grad mode, that the check had. Under others, it shows."""
    trial = next((trial for trial in trials if trial.actual.drew_random), trials[0])
    trains = exercise.may_change > 0
    with unlikely_seed(), torch.set_grad_enabled(trains):
        outcome = run(exercise, trial.subject, trial.case)
    return setting_faults(outcome)


def _input_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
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
            yield finding(
                "input-changed",
                f"Your answer changes its argument `{name}`, which the caller still needs.",
                seen,
                hint=f"Look for an operation that works in place, such as {examples}.",
            )


def _copy_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A caller that changed the result would change its own argument too."""
    if not exercise.returns_copy:
        return
    call = copy_call(trial.case.call)
    result = attempt(lambda: trial.subject(*call.args, **call.kwargs)).value
    for name, given in zip(argument_names(exercise), call.args, strict=False):
        if isinstance(result, Tensor) and isinstance(given, Tensor):
            is_shared = result.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()
        else:
            is_shared = isinstance(given, list) and result is given
        if is_shared:
            yield finding(
                "returns-no-copy",
                f"For {show_call(exercise, trial.case)}, you return `{name}` itself, or a view of "
                "it, where the docstring promises a copy.",
                "Whoever changed your result would change that too. `.clone()` copies a tensor.",
            )


def _loading_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A loaded model has the right numbers, but is no longer tied or trainable."""
    if exercise.fills_first_argument:
        own, wanted = (parameters(each.call.args[0]) for each in (trial.actual, trial.expected))
        yield from sharing_faults(own, wanted)


def _chance_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A result that should be random is the same every time."""
    first = trial.actual.returned
    if exercise.summarise and not trial.case.when and isinstance(first, Tensor):
        again = run(exercise, trial.subject, trial.case).returned
        if isinstance(again, Tensor) and torch.equal(first, again):
            yield finding(
                "same-draws",
                "Two calls give the very same draws. Draw from torch's own generator, and neither "
                "seed it nor put its state back.",
            )


FOR_RIGHT_RESULTS = (
    _input_faults,
    lambda _, trial: setting_faults(trial.actual),
    _copy_faults,
    _loading_faults,
    _chance_faults,
    lambda exercise, trial: exercise.own_rules(exercise, trial) if exercise.own_rules else (),
)


def gradient_failures(exercise: Exercise, trial: Trial) -> Iterator[Failure]:
    """The values are right, but training through them would go wrong."""
    case = trial.case
    if not (exercise.gradients and case.gradients):
        return
    if case.training and trial.actual.drew_random:  # Dropout by hand cannot be repeated.
        case = replace(case, training=False)
    if expected := run_backward(trial.reference, case).value:
        actual = run_backward(trial.subject, case)
        if actual.error:
            yield Failure(finding(None, "Your values are right, but gradients fail."), actual.error)
        elif fault := _gradient_fault(exercise, trial, actual.value, expected):
            yield Failure(fault)


def _gradient_fault(
    exercise: Exercise, trial: Trial, actual: dict, expected: dict
) -> Finding | None:
    overall = max(largest(gradient) for gradient in expected.values())
    for key, wanted in expected.items():
        name = argument_names(exercise)[key] if isinstance(key, int) else key
        own = actual.get(key)
        if own is None and largest(wanted) > 0.01:
            return finding(
                "gradient-cut",
                f"Your values are right, but no gradient reaches `{name}`, so nothing could "
                "learn through it.",
                hint=_CUTS,
            )
        # Against the largest gradient of all: some are zero but for rounding.
        found = own is not None and difference(own, wanted, 1e-3 * overall / largest(wanted))
        if found and not found.actual.isfinite().all():
            return finding(
                "gradient-nan",
                f"Your values are right, but the gradient of `{name}` holds NaN or inf, for "
                f"{show_call(exercise, trial.case)}.",
                hint="An infinity or a division by zero on the way spoils it, even in a value "
                "that `torch.where` discards.",
            )
        if found:
            return finding(
                "gradient-cut",
                f"Your values are right, but the gradient of `{name}` is not.",
                hint=_CUTS,
            )
    return None


_CUTS = (
    "`.detach()`, `.data`, `.item()`, `torch.no_grad()`, `torch.tensor(...)`, `math` and NumPy "
    "each cut the record that autograd keeps, and a `padding_idx` keeps one row from learning."
)
