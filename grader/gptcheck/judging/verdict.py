"""Deciding whether an answer passes. The diagnosis comes later, and cannot change this."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import Tensor

from gptcheck.judging import limits, rules
from gptcheck.judging.calling import attempt, construct, parameters, run
from gptcheck.judging.cases import Call, Outcome, Trial, Weights
from gptcheck.judging.delegating import Calls, functions_called, is_reference, is_references_code
from gptcheck.judging.describing import describe_call, kind_of, show_call
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Evidence, EvidenceKind, Failure, Finding, finding
from gptcheck.judging.limits import OnStage, TooSlow, time_limit
from gptcheck.judging.settings import unlikely_seed
from gptcheck.judging.structure import ReadyMade, find_structure_fault
from gptcheck.judging.trials import compare
from gptref import load_by_name

LARGE_CASE_SECONDS = 3
SHORTER_CASES_SECONDS = 6  # For all the shorter forms of one large case together.


@dataclass
class Judge:
    """Runs one answer on an exercise's trials, and records each outcome in its trial."""

    exercise: Exercise
    answer: Any
    trials: list[Trial]
    ready_made: ReadyMade
    undo: ExitStack  # Gets callbacks that put the learner's objects back as they were.
    first_calls: Calls = field(default_factory=dict)  # What the answer called in its first trial.

    def find_failure(self, patience: float = 1, on_stage: OnStage | None = None) -> Failure | None:
        """Return the first thing that is wrong with the answer, or None if it passes.

        The small cases share `patience` times the time limit. Each large case has its own limit.
        """
        small_trials = [trial for trial in self.trials if not trial.case.large]
        large_trials = [trial for trial in self.trials if trial.case.large]
        if on_stage:
            on_stage(patience * limits.TIME_LIMIT_SECONDS)
        try:
            with time_limit(times=patience):
                failure = self._judge_small_cases(small_trials)
        except TooSlow as stop:
            return Failure(self._describe_endless_run(small_trials), stop)
        if failure:
            return failure
        for trial in large_trials:
            if on_stage:
                on_stage(LARGE_CASE_SECONDS + SHORTER_CASES_SECONDS)
            if failure := self._judge_large_case(trial):
                return failure
        return None

    def _judge_small_cases(self, trials: list[Trial]) -> Failure | None:
        if failure := self._check_callable() or self._build_subjects(trials):
            return failure
        if failure := self._check_delegation(trials[0]):
            return failure
        for trial in trials:
            if not trial.has_run:
                self._run_answer(trial)
            if fault := rules.find_banned_call(self.exercise, trial):
                return Failure(fault)
        if any(trial.failed for trial in trials):
            return Failure()
        return rules.check_right_results(self.exercise, trials)

    def _judge_large_case(self, trial: Trial) -> Failure | None:
        """Judge a large case, or its shorter forms if the answer is too slow for it.

        Slowness alone fails nobody. But it must not hide a mistake that a shorter case shows.
        """
        self._run_reference(trial)
        with suppress(TooSlow), time_limit(LARGE_CASE_SECONDS):
            return self._judge_one_trial(trial)
        trial.is_skipped = True
        with suppress(TooSlow), time_limit(SHORTER_CASES_SECONDS):
            for case in trial.case.shorter:
                shorter = Trial(case, trial.reference, trial.weights, Outcome())
                self._run_reference(shorter)
                if failure := self._judge_one_trial(shorter):
                    # The diagnosis looks for the failing trial in this list.
                    self.trials[:] = [shorter if old is trial else old for old in self.trials]
                    return failure
        return None

    def _judge_one_trial(self, trial: Trial) -> Failure | None:
        if failure := self._build_subjects([trial]):
            return failure
        self._run_answer(trial)
        if fault := rules.find_banned_call(self.exercise, trial):
            return Failure(fault)
        return Failure() if trial.failed else None

    def _check_callable(self) -> Failure | None:
        """Fail an answer that is not the function or class itself, such as an instance of it."""
        needs_class = inspect.isclass(self.exercise.reference)
        is_instance = needs_class and hasattr(type(self.answer), "forward")
        if callable(self.answer) and not is_instance:
            return None
        needed = "class" if needs_class else "function"
        fault = finding(
            "name-rebound",
            f"The check needs your {needed} itself, but it was given {kind_of(self.answer)}.",
            f"This happens when another cell stores something else under the name "
            f"`{self.exercise.name}`. Run your answer's cell again, and then the check.",
        )
        return Failure(fault)

    def _build_subjects(self, trials: list[Trial]) -> Failure | None:
        """Give each trial its subject: the function, or a module with the reference's weights."""
        subjects: dict[Call | None, Any] = {None: self.answer}
        for trial in trials:
            build = trial.case.build
            if build and build not in subjects:
                with unlikely_seed():
                    outcome = attempt(partial(construct, self.answer, build))
                if failure := self._check_new_module(outcome, trial):
                    call = describe_call(self.exercise, build, call=None)
                    return replace(failure, evidence=Evidence(EvidenceKind.CONSTRUCTOR, call))
                self._load_weights(outcome.value, trial.weights)
                subjects[build] = outcome.value
            trial.subject = subjects[build]
        return None

    def _check_new_module(self, construction: Outcome, trial: Trial) -> Failure | None:
        if construction.error:
            return Failure(error=construction.error)
        fault = find_structure_fault(construction.value, trial.reference, self.ready_made)
        fault = fault or rules.find_changed_settings(construction)
        return Failure(fault) if fault else None

    def _load_weights(self, module: Any, weights: Weights) -> None:
        """Load weights until the check ends: the module may hold a layer of the learner's."""
        current = parameters(module)
        saved = {name: parameter.detach().clone() for name, parameter in current.items()}
        self.undo.callback(_restore_weights, current, saved)
        load_by_name(module, weights)

    def _check_delegation(self, trial: Trial) -> Failure | None:
        """Run the answer on a trial, and fail it if it calls the reference for its own exercise."""
        exercise = self.exercise
        with functions_called() as self.first_calls:
            self._run_answer(trial)
            # A function that builds a module does its work while building.
            if trial.case.build and not inspect.isclass(exercise.reference):
                attempt(partial(construct, self.answer, trial.case.build))
        called = list(self.first_calls)  # A thread of the answer's may still be adding to it.
        calls_reference = any(is_references_code(exercise, code) for code in called)
        if not calls_reference or is_reference(exercise, self.answer):
            return None
        fault = finding(
            "uses-reference",
            f"Your answer calls the `{exercise.name}` of `gptref`, which is the course's own "
            "solution to this exercise.",
            "You may call the answers to earlier exercises, but write this one yourself.",
        )
        return Failure(fault)

    def _run_reference(self, trial: Trial) -> None:
        trial.expected = trial.large_result or run(self.exercise, trial.reference, trial.case)
        if trial.expected.error:
            raise trial.expected.error

    def _run_answer(self, trial: Trial) -> None:
        actual = run(self.exercise, trial.subject, trial.case)
        # The comparison can be stopped too, so the trial counts as run only once that is done.
        if not actual.error:
            trial.difference = compare(self.exercise, replace(trial, actual=actual))
        trial.actual = actual

    def _describe_endless_run(self, trials: list[Trial]) -> Finding:
        running = next((trial for trial in trials if not trial.has_run), trials[-1])
        return finding(
            "never-ends",
            f"Your code did not finish the call `{show_call(self.exercise, running.case)}`, so "
            "the check stopped it.",
            hint="If it has a `while` loop, ask yourself what makes that loop end. Something in "
            "the loop's condition has to change each time round.",
        )


def _restore_weights(current: Mapping[str, Tensor], saved: Weights) -> None:
    for name, value in saved.items():
        current[name].data = value
