"""Whether an answer passes. Why it does not is for the diagnosis, which cannot change this."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor

from gptcheck.judging import limits, rules
from gptcheck.judging.calling import attempt, construct, parameters, run
from gptcheck.judging.cases import Call, Outcome, Trial, Weights
from gptcheck.judging.delegating import functions_called, is_reference, is_references_code
from gptcheck.judging.describing import show_arguments, show_call
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Failure, Finding, finding
from gptcheck.judging.limits import OnStage, TooSlow, time_limit
from gptcheck.judging.settings import unlikely_seed
from gptcheck.judging.structure import ReadyMade, structure_fault
from gptcheck.judging.trials import compare
from gptref import load_by_name

LARGE_CASE_SECONDS = 3
SHORTER_CASES_SECONDS = 6  # For all the shorter forms of one large case together.


@dataclass
class Judging:
    """One answer, held against an exercise's trials. `undo` gets what must be put back later."""

    exercise: Exercise
    answer: Any
    trials: list[Trial]
    ready_made: ReadyMade
    undo: ExitStack

    def failure(self, patience: float = 1, on_stage: OnStage | None = None) -> Failure | None:
        """The first thing that is wrong, or None if the answer passes.

        The small cases may take `patience` times the time limit.
        """
        small = [trial for trial in self.trials if not trial.case.large]
        if on_stage:
            on_stage(patience * limits.TIME_LIMIT_SECONDS)
        try:
            with time_limit(times=patience):
                failure = next(self._failures(small), None)
        except TooSlow as stopped:
            return Failure(self._endless(small), stopped)
        for trial in [trial for trial in self.trials if trial.case.large]:
            if not failure:
                if on_stage:
                    on_stage(LARGE_CASE_SECONDS + SHORTER_CASES_SECONDS)
                failure = self._on_a_large_case(trial)
        return failure

    def _failures(self, trials: list[Trial]) -> Iterator[Failure]:
        yield from self._not_callable()
        yield from self._build(trials)
        yield from self._delegated(trials[0])
        for trial in trials:
            if trial.actual is None:
                self._try(trial)
            yield from map(Failure, rules.builtin_faults(self.exercise, trial))
        if any(trial.failed for trial in trials):
            yield Failure()
        yield from map(Failure, rules.hidden_setting_faults(self.exercise, trials))
        for rule in rules.FOR_RIGHT_RESULTS:
            for trial in trials:
                yield from map(Failure, rule(self.exercise, trial))
        for trial in trials:
            yield from rules.gradient_failures(self.exercise, trial)

    def _on_a_large_case(self, trial: Trial) -> Failure | None:
        """Slowness alone fails nobody. But it must not hide a mistake that a shorter case shows."""
        self._run_the_reference(trial)
        with suppress(TooSlow), time_limit(LARGE_CASE_SECONDS):
            return self._large_failure(trial)
        trial.is_skipped = True
        with suppress(TooSlow), time_limit(SHORTER_CASES_SECONDS):
            for case in trial.case.shorter:
                shorter = Trial(case, trial.reference, trial.weights, Outcome())
                self._run_the_reference(shorter)
                if failure := self._large_failure(shorter):
                    # The diagnosis looks for the failing trial among these.
                    self.trials[:] = [shorter if each is trial else each for each in self.trials]
                    return failure
        return None

    def _run_the_reference(self, trial: Trial) -> None:
        trial.expected = run(self.exercise, trial.reference, trial.case)
        if trial.expected.error:
            raise trial.expected.error

    def _large_failure(self, trial: Trial) -> Failure | None:
        if failure := next(self._build([trial]), None):
            return failure
        self._try(trial)
        if fault := next(rules.builtin_faults(self.exercise, trial), None):
            return Failure(fault)
        return Failure() if trial.failed else None

    def _not_callable(self) -> Iterator[Failure]:
        """The name stands for something that is not the function or class itself."""
        is_class, answer = inspect.isclass(self.exercise.reference), self.answer
        if not callable(answer) or (is_class and hasattr(type(answer), "forward")):
            yield Failure(
                finding(
                    "name-rebound",
                    f"The check needs the {'class' if is_class else 'function'} itself, and got "
                    f"an object of type {type(answer).__name__}.",
                    f"If another cell has reused the name `{self.exercise.name}`, run your "
                    "answer's cell again.",
                )
            )

    def _build(self, trials: list[Trial]) -> Iterator[Failure]:
        """Give each trial its subject: for a module, one built with the reference's weights."""
        built: dict[Call | None, Any] = {None: self.answer}
        for trial in trials:
            build = trial.case.build
            if build and build not in built:
                with unlikely_seed():
                    outcome = attempt(partial(construct, self.answer, build))
                how = f"The check built {self.exercise.name}{show_arguments(build)}."
                if outcome.error:
                    yield Failure(error=outcome.error, closing=how)
                if fault := structure_fault(outcome.value, trial.reference, self.ready_made):
                    yield Failure(fault, closing=how)
                yield from (Failure(fault, closing=how) for fault in rules.setting_faults(outcome))
                # The constructor may have used a layer that the learner still holds.
                own = parameters(outcome.value)
                self.undo.callback(_restore, own, {n: p.detach().clone() for n, p in own.items()})
                load_by_name(outcome.value, trial.weights)
                built[build] = outcome.value
            trial.subject = built[build]

    def _delegated(self, trial: Trial) -> Iterator[Failure]:
        exercise = self.exercise
        with functions_called() as called:
            self._try(trial)
            if trial.case.build and not inspect.isclass(exercise.reference):
                attempt(partial(construct, self.answer, trial.case.build))
        is_called = any(is_references_code(exercise, code) for code in list(called))
        if is_called and not is_reference(exercise, self.answer):
            yield Failure(
                finding(
                    "uses-reference",
                    f"Your answer hands its job to gptref's own `{exercise.name}`.",
                    "Earlier exercises are yours to call. This one is yours to write.",
                )
            )

    def _try(self, trial: Trial) -> None:
        actual = run(self.exercise, trial.subject, trial.case)
        difference = None if actual.error else compare(self.exercise, replace(trial, actual=actual))
        trial.actual, trial.difference = actual, difference

    def _endless(self, trials: list[Trial]) -> Finding:
        running = next((trial for trial in trials if trial.actual is None), trials[-1])
        return finding(
            "never-ends",
            f"It was still running, on {show_call(self.exercise, running.case)}, and was stopped.",
            hint="If it has a loop, see whether the condition ever changes.",
        )


def _restore(parameters: Mapping[str, Tensor], values: Weights) -> None:
    for name, value in values.items():
        parameters[name].data = value
