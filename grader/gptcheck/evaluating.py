"""`evaluate`: judge an answer, diagnose it if it is wrong, and write the report."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from gptcheck.diagnosis.diagnose import diagnose_failure
from gptcheck.diagnosis.message import failing_report, passing_report
from gptcheck.diagnosis.results.examples import choose_example
from gptcheck.diagnosis.results.symptoms import describe_symptom
from gptcheck.judging.cases import Trial
from gptcheck.judging.findings import Failure, Finding, Report, finding
from gptcheck.judging.limits import OnStage, TooSlow, time_limit
from gptcheck.judging.output import captured_output
from gptcheck.judging.settings import standard_torch
from gptcheck.judging.trials import discard_if_outdated, get_trials
from gptcheck.judging.verdict import Judge
from gptcheck.topics import EXERCISES, find_exercise
from gptcheck.tracebacks import learner_frames, one_line

PUBLIC_SEED = 0
READY_MADE = {
    exercise.ready_made: name for name, exercise in EXERCISES.items() if exercise.ready_made
}


class KnownFaults:
    """What earlier checks found wrong with some answers, on the public inputs.

    The diagnosis of an answer checks the helpers that it calls. A grader that has just checked
    those very functions can pass this along, so that it is not done twice.
    """

    def __init__(self) -> None:
        self._by_name: dict[str, tuple[Any, Finding | None]] = {}

    def record(self, name: str, answer: Any, fault: Finding | None) -> None:
        self._by_name[name] = answer, fault

    def find_fault(self, name: str, answer: Any) -> Finding | None:
        """Return what is wrong with an answer, checking it only if that is not known."""
        if name in self._by_name:
            checked_answer, fault = self._by_name[name]
            if checked_answer is answer:
                return fault
        return _examine(name, answer, self).fault


@dataclass(frozen=True)
class _Result:
    """A report before it is put into words."""

    fault: Finding | None  # None if the answer passes.
    printed: str = ""
    skipped: tuple[str, ...] = ()


def evaluate(
    name: str,
    answer: Any,
    seed: int = PUBLIC_SEED,
    *,
    diagnose: bool = True,
    on_failing: Callable[[], None] = lambda: None,
    on_stage: OnStage | None = None,
    patience: float = 1,
    known_faults: KnownFaults | None = None,
) -> Report:
    """Compare an answer with the reference, and report on it. No wrong answer makes this raise.

    With `diagnose` off, only the symptom is told, which is many times quicker. `on_failing` is
    called between the verdict and the diagnosis, and `on_stage` before each part of the judging
    that has a time limit of its own. `patience` multiplies the limit for the small cases.
    """
    known_faults = known_faults or KnownFaults()
    result = _examine(name, answer, known_faults, seed, diagnose, on_failing, on_stage, patience)
    if diagnose and seed == PUBLIC_SEED:
        known_faults.record(name, answer, result.fault)
    if result.fault is None:
        return passing_report(name, result.printed, result.skipped)
    return failing_report(name, result.fault, result.printed)


def _examine(
    name: str,
    answer: Any,
    known_faults: KnownFaults,
    seed: int = PUBLIC_SEED,
    diagnose: bool = True,
    on_failing: Callable[[], None] = lambda: None,
    on_stage: OnStage | None = None,
    patience: float = 1,
) -> _Result:
    exercise = find_exercise(name)
    trials: list[Trial] = []
    with ExitStack() as undo:
        try:
            undo.enter_context(standard_torch(seed))
            undo.enter_context(captured_output())
            trials = get_trials(exercise, seed)
            judge = Judge(exercise, answer, trials, READY_MADE, undo)
            failure = judge.find_failure(patience, on_stage)
        except Exception as error:
            if any(trial.failed for trial in trials):
                failure = Failure()
            elif _is_from_learners_module(error):
                failure = Failure(error=error)
            else:
                return _Result(_describe_checker_failure(error))

        printed = _choose_printed_text(trials)
        if failure is None:
            skipped = tuple(trial.case.when for trial in trials if trial.is_skipped)
            return _Result(None, printed, skipped)
        # A small case that has failed settles the verdict, whatever the slower results are.
        small_cases_pass = not any(trial.failed for trial in trials if not trial.case.large)
        if discard_if_outdated(exercise, seed, with_slow_results=small_cases_pass):
            return _examine(
                name, answer, known_faults, seed, diagnose, on_failing, on_stage, patience
            )
        on_failing()
        if diagnose:
            return _Result(_diagnose_safely(judge, failure, known_faults), printed)
        return _Result(_describe_symptom_safely(judge, failure), printed)


def _diagnose_safely(judge: Judge, failure: Failure, known_faults: KnownFaults) -> Finding:
    """Return the diagnosis, or just the symptom if the diagnosis raises or runs out of time."""
    try:
        with time_limit():
            (fault,) = _diagnose_in_generator(judge, failure, known_faults)
            return fault
    except TooSlow:
        if isinstance(failure.error, TooSlow):  # No surprise: its copies are as slow as it is.
            return _describe_symptom_safely(judge, failure)
        trouble = "it ran out of time"
    except Exception as error:
        trouble = one_line(error)
    return replace(_describe_symptom_safely(judge, failure), diagnosis_error=trouble)


def _diagnose_in_generator(
    judge: Judge, failure: Failure, known_faults: KnownFaults
) -> Iterator[Finding]:
    """Yield the diagnosis from a generator, which keeps its exception state to itself.

    A patched copy that is stopped inside a `with` or an `except` leaves Python still handling that
    exception, and every later traceback in the notebook would show it.
    """
    yield choose_example(judge, diagnose_failure(judge, failure, known_faults.find_fault))


def _describe_symptom_safely(judge: Judge, failure: Failure) -> Finding:
    with suppress(Exception):
        return describe_symptom(judge, failure)
    return failure.finding or Finding()


def _choose_printed_text(trials: list[Trial]) -> str:
    """Return what the answer printed in one trial, a failing one if possible."""
    printing = [trial for trial in trials if trial.has_run and trial.actual.printed]
    failing = [trial for trial in printing if trial.failed]
    candidates = failing or printing
    return candidates[0].actual.printed if candidates else ""


def _is_from_learners_module(error: Exception) -> bool:
    """Return whether a method of the learner's raised, as one can when a module is looked at."""
    frames = [frame for frame, _ in learner_frames(error)]
    return any(isinstance(frame.f_locals.get("self"), nn.Module) for frame in frames)


def _describe_checker_failure(error: Exception) -> Finding:
    """Return the finding for when the checker itself fails, and so knows nothing of the answer."""
    return finding(
        "checker-failed",
        f"The checker failed, with {one_line(error)}",
        "That does not show your answer to be wrong. Restart the kernel, and run only the set-up "
        "cell, your answers and this check.",
    )
