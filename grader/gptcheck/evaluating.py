"""The report on an answer: first the verdict, and then, if it is wrong, the diagnosis."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from torch import nn

from gptcheck.diagnosis.diagnose import explain
from gptcheck.diagnosis.message import failing_report, passing_report
from gptcheck.diagnosis.results.analysis import symptom
from gptcheck.judging.cases import Trial
from gptcheck.judging.findings import Failure, Finding, Report, finding
from gptcheck.judging.limits import OnStage, TooSlow, time_limit
from gptcheck.judging.output import captured_output
from gptcheck.judging.settings import standard_torch
from gptcheck.judging.trials import prepare
from gptcheck.judging.verdict import Judging
from gptcheck.topics import EXERCISES, find_exercise
from gptcheck.tracebacks import learner_frames, one_line

PUBLIC_SEED = 0
READY_MADE = {each.ready_made: name for name, each in EXERCISES.items() if each.ready_made}


def evaluate(
    name: str,
    answer: Any,
    seed: int = PUBLIC_SEED,
    *,
    diagnose: bool = True,
    on_failing: Callable[[], None] = lambda: None,
    on_stage: OnStage | None = None,
    patience: float = 1,
) -> Report:
    """Hold an answer against the reference. A wrong answer never makes this raise.

    With `diagnose` off, only the symptom is told, which is many times quicker. `on_failing` is
    called between the verdict and the diagnosis, and `on_stage` before each part of the judging
    that has a time limit of its own. `patience` multiplies the limit for the small cases.
    """
    exercise = find_exercise(name)
    trials: list[Trial] = []
    with ExitStack() as undo:
        try:
            undo.enter_context(standard_torch(seed))
            undo.enter_context(captured_output())
            trials = prepare(exercise)
            judging = Judging(exercise, answer, trials, READY_MADE, undo)
            failure = judging.failure(patience, on_stage)
        except Exception as error:
            if any(trial.actual and trial.failed for trial in trials):
                failure = Failure()
            elif _is_from_their_module(error):
                failure = Failure(error=error)
            else:
                return _undecided(name, error)
        ran = sorted((t for t in trials if t.actual), key=lambda trial: not trial.failed)
        printed = next((t.actual.printed for t in ran if t.actual.printed), "")
        if failure is None:
            skipped = tuple(trial.case.when for trial in trials if trial.is_skipped)
            return passing_report(name, printed, skipped)
        on_failing()
        fault = _explained(judging, failure) if diagnose else _symptom(judging, failure)
    unwritten = fault.causes == ("not-written",) and fault.lines[0].startswith(f"`{name}")
    state = "is not written yet" if unwritten else "does not pass yet"
    return failing_report(name, fault, state, printed)


def _explained(judging: Judging, failure: Failure) -> Finding:
    try:
        with time_limit():
            return explain(judging, failure, evaluate)
    except TooSlow:
        if isinstance(failure.error, TooSlow):  # Its copies are as slow as the answer.
            return _symptom(judging, failure)
        trouble = "it ran out of time"
    except Exception as error:
        trouble = one_line(error)
    known = _symptom(judging, failure)
    excuse = f"The checker failed while it looked for the cause ({trouble}). The verdict stands."
    return replace(known, lines=(*known.lines, excuse))


def _symptom(judging: Judging, failure: Failure) -> Finding:
    with suppress(Exception):
        return symptom(judging, failure)
    return failure.finding or finding(None)


def _is_from_their_module(error: Exception) -> bool:
    """Looking at a module can run a method that the learner has written."""
    selves = (frame.f_locals.get("self") for frame, _ in learner_frames(error))
    return any(isinstance(each, nn.Module) for each in selves)


def _undecided(name: str, error: Exception) -> Report:
    """The checker itself has failed, so nothing is known about the answer."""
    fault = finding(
        "checker-failed",
        f"The checker failed, with {one_line(error)}",
        "That does not show your answer to be wrong. Restart the kernel, and run only the set-up "
        "cell, your answers and this check.",
    )
    return failing_report(name, fault, "was not checked")
