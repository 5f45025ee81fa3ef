"""Choosing what to tell a learner: the most specific cause that the evidence supports."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import chain
from typing import Any

from gptcheck.diagnosis import probes
from gptcheck.diagnosis.exceptions import explain_error, one_line, where_in_answer
from gptcheck.diagnosis.parts import Evaluate, Stages, helper_faults
from gptcheck.diagnosis.variants import Search
from gptcheck.judging.describing import evidence, show_call
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Failure, Finding, finding
from gptcheck.judging.limits import TooSlow
from gptcheck.judging.trials import Trial


def explain(
    exercise: Exercise, answer: Any, trials: list[Trial], failure: Failure, evaluate: Evaluate
) -> Finding:
    """What to say of a failure, given the trials that were run."""
    if not (failure.finding or failure.error):
        return _explain_results(exercise, answer, trials, evaluate)
    causes, lines = astuple(failure.finding or finding(None))
    if isinstance(failure.error, TooSlow):
        lines += tuple(where_in_answer(failure.error))
    elif failure.error:
        explained = explain_error(exercise, failure.error)
        causes, lines = explained.causes, lines + explained.lines
    is_closed = failure.closing and "not-written" not in causes
    return Finding(causes, (*lines, failure.closing) if is_closed else lines)


def _explain_results(
    exercise: Exercise, answer: Any, trials: list[Trial], evaluate: Evaluate
) -> Finding:
    """Why an answer gave a wrong result, or none, in some of these trials."""
    trial = next(trial for trial in trials if trial.failed)
    stages = Stages(exercise, trial)
    elsewhere = chain(
        probes.state_faults(exercise, answer, trial),
        helper_faults(exercise, trial, evaluate),
        stages.faulty_parts(evaluate),
    )
    if found := next(elsewhere, None):
        return found
    found = next(_explanations(exercise, trials, trial, stages), None)
    if found and found.causes:
        return found
    return finding(
        None,
        *([] if trial.actual.error else ["This matches no mistake that the checks know."]),
        *(found.lines if found else evidence_of(exercise, trial)),
        *probes.narrowed(trials, trial),
        *([] if trial.actual.error else stages.first_divergence()),
    )


def _explanations(
    exercise: Exercise, trials: list[Trial], trial: Trial, stages: Stages
) -> Iterator[Finding]:
    error = explain_error(exercise, trial.actual.error) if trial.actual.error else None
    if error and error.causes == ("not-written",):
        yield error
    if (
        trial.actual.value is None
        and not error
        and len({t.actual.value is None for t in trials}) == 1
    ):
        yield from probes.form_faults(exercise, trial)
    yield from probes.precision_faults(exercise, trials)
    if exercise.trace:
        yield from exercise.trace(exercise, trial)
    if known := Search(exercise, trials).mistakes():
        messages = {variant.mistake.id: variant.message for variant in known}
        several = [f"There are {len(messages)} mistakes."] * (len(messages) > 1)
        yield Finding(
            tuple(messages), (*several, *messages.values(), *evidence_of(exercise, trial))
        )
    if error:
        yield Finding(
            error.causes, (*error.lines, f"The call was {show_call(exercise, trial.case)}.")
        )
    yield from probes.form_faults(exercise, trial)
    yield from stages.call_faults()
    yield from probes.randomness_faults(exercise, trials)
    yield from probes.leak_faults(exercise, trials)
    for fault in chain(
        probes.broken_invariants(exercise, trial), probes.ignored_options(exercise, trial)
    ):
        yield Finding(fault.causes, (*fault.lines, *evidence_of(exercise, trial)))
    yield from probes.relation_faults(exercise, trials)


def evidence_of(exercise: Exercise, trial: Trial) -> tuple[str, ...]:
    """The call that a trial failed on, and what came of it."""
    if error := trial.actual.error:
        return f"{show_call(exercise, trial.case)} raises {one_line(error)}", *where_in_answer(
            error
        )
    assert trial.difference
    if trial.actual.dropouts:  # The numbers come from the check's stand-in, and would mislead.
        mode = "training" if trial.case.training else "eval"
        return (f"This shows in {mode} mode, for {show_call(exercise, trial.case)}.",)
    return (evidence(exercise, trial.case, trial.difference),)
