"""The verdict on an answer."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from torch import Tensor

from gptcheck.diagnosis import explaining
from gptcheck.diagnosis.exceptions import explain_error
from gptcheck.judging import rules
from gptcheck.judging.calling import Weights, attempt, construct, parameters, run
from gptcheck.judging.exercise import Call, Exercise
from gptcheck.judging.findings import Finding, Report, finding
from gptcheck.judging.guards import TooSlow, captured_output, standard_torch, time_limit
from gptcheck.judging.structure import structure_fault
from gptcheck.judging.trials import Trial, compare, prepare
from gptcheck.topics import EXERCISES, find_exercise
from gptref import load_by_name

PUBLIC_SEED = 0
READY_MADE = {each.ready_made: name for name, each in EXERCISES.items() if each.ready_made}


def evaluate(name: str, answer: Any, seed: int = PUBLIC_SEED) -> Report:
    """Hold an answer against the reference. A wrong answer never makes this raise."""
    exercise = find_exercise(name)
    with standard_torch(seed), captured_output():
        trials = prepare(exercise)
        try:
            with ExitStack() as undo, time_limit():
                fault = _form_fault(exercise, answer) or _build(exercise, answer, trials, undo)
                fault = fault or _behaviour_fault(exercise, answer, trials)
        except TooSlow as stopped:
            fault = explaining.explain_endless(exercise, trials, stopped)
        except Exception as error:  # An answer so strange that a probe trips over it.
            fault = explain_error(exercise, error)
    ran = sorted((t for t in trials if t.actual), key=lambda trial: not trial.failed)
    printed = next((t.actual.printed for t in ran if t.actual.printed), "")
    if fault is None:
        return Report(name, True, f"`{name}` passes.", printed=printed)
    unwritten = fault.causes == ("not-written",) and fault.lines[0].startswith(f"`{name}")
    state = "is not written yet" if unwritten else "does not pass yet"
    message = "\n".join([f"`{name}` {state}.", *fault.lines])
    return Report(name, False, message, fault.causes, printed)


def _behaviour_fault(exercise: Exercise, answer: Any, trials: list[Trial]) -> Finding | None:
    with rules.functions_called() as called:
        _try(exercise, trials[0])
        if trials[0].case.build and not inspect.isclass(exercise.reference):
            attempt(partial(construct, answer, trials[0].case.build))
    if answer is not exercise.reference and rules.reference_code(exercise) in called:
        return finding(
            "uses-reference",
            f"Your answer hands its job to gptref's own `{exercise.name}`.",
            "Earlier exercises are yours to call. This one is yours to write.",
        )
    for trial in trials:
        if trial.case.large and any(t.actual and t.failed for t in trials):
            trials = [t for t in trials if t.actual]
            break
        if trial.actual is None:
            _try(exercise, trial)
        if fault := rules.builtin_fault(exercise, trial):
            return fault
    if any(trial.failed for trial in trials):
        return explaining.explain_failure(exercise, answer, trials, evaluate)
    for rule in (rules.input_fault, rules.loading_fault, rules.gradient_fault):
        for trial in trials:
            if fault := rule(exercise, trial):
                return fault
    return None


def _form_fault(exercise: Exercise, answer: Any) -> Finding | None:
    """The name stands for something that is not the function or class itself."""
    is_instance = inspect.isclass(exercise.reference) and hasattr(type(answer), "forward")
    if callable(answer) and not is_instance:
        return None
    kind = "class" if inspect.isclass(exercise.reference) else "function"
    return finding(
        "name-rebound",
        f"The check needs the {kind} itself, and got an object of type {type(answer).__name__}.",
        f"If another cell has reused the name `{exercise.name}`, run your answer's cell again.",
    )


def _build(exercise: Exercise, answer: Any, trials: list[Trial], undo: ExitStack) -> Finding | None:
    """Give each trial its subject: for a module, one built and given the reference's weights."""
    built: dict[Call | None, Any] = {None: answer}
    for trial in trials:
        build = trial.case.build
        if build and build not in built:
            outcome = attempt(partial(construct, answer, build))
            if outcome.error:
                return explaining.with_build(
                    explain_error(exercise, outcome.error), exercise, trial.case
                )
            if fault := structure_fault(outcome.value, trial.reference, READY_MADE):
                return explaining.with_build(fault, exercise, trial.case)
            # The constructor may have used a layer that the learner still holds.
            before = {name: p.detach().clone() for name, p in parameters(outcome.value).items()}
            undo.callback(_restore, parameters(outcome.value), before)
            load_by_name(outcome.value, trial.weights)
            built[build] = outcome.value
        trial.subject = built[build]
    return None


def _restore(parameters: Mapping[str, Tensor], values: Weights) -> None:
    for name, value in values.items():
        parameters[name].data = value


def _try(exercise: Exercise, trial: Trial) -> None:
    trial.actual = run(exercise, trial.subject, trial.case)
    if trial.actual.error is None:
        trial.difference = compare(exercise, trial)
