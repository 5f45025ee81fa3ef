"""Running patched copies of an answer on the trials, within a budget of work."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from typing import Any

from torch import nn

from gptcheck.diagnosis.program.source import Source
from gptcheck.diagnosis.program.syntax import ValueLog
from gptcheck.diagnosis.program.tracing import Trace, is_copy, tracing
from gptcheck.diagnosis.program.values import ReferenceValues
from gptcheck.judging.calling import attempt, construct, parameters, run
from gptcheck.judging.cases import Outcome, Trial
from gptcheck.judging.findings import Failure, Finding
from gptcheck.judging.structure import find_structure_fault
from gptcheck.judging.trials import compare
from gptcheck.judging.verdict import Judge
from gptref import load_by_name

# What is charged to the budget, besides the work that `tracing` counts.
WORK_PER_COPY = 300
WORK_PER_CHARACTER = 0.3  # Of a copy's text, which has to be compiled.
WORK_PER_RUN = 250
WORK_PER_LAYER = 400  # Of the models among a case's arguments, which each run copies.
WORK_PER_WEIGHT = 70  # Of a module that is built and loaded.
WORK_PER_MATCH = 25  # For each tensor that is compared with the reference's.

# A run that needs more work than it is allowed is taken to have no end.
MAX_WORK_PER_RUN = 400_000
MAX_WORK_PER_RUN_IF_ENDLESS = 40_000  # If the answer itself had to be stopped.
MAX_WORK_PER_VERDICT = 4_000_000
# Once a run has ended, a copy is allowed this multiple of its work, and this much more.
MAX_SLOWDOWN = 8
SPARE_WORK = 30_000


class Stage(IntEnum):
    """How far a copy gets on a trial. Higher is better."""

    STOPPED = 0  # It does not compile, or does not end.
    CANNOT_BE_BUILT = 1  # Its constructor raises.
    WRONG_STRUCTURE = 2
    RAISES = 3
    WRONG_FORM = 4  # Its result has the wrong type, shape or dtype.
    WRONG_VALUES = 5
    RIGHT_VALUES = 6


@dataclass
class Run:
    """What came of running one copy on one trial."""

    trial: Trial
    stage: Stage = Stage.STOPPED
    outcome: Outcome = field(default_factory=Outcome)
    trace: Trace = field(default_factory=Trace)
    module: Any = None  # What the copy built, if it is a class with the right structure.
    structure_fault: Finding = Finding()
    structure_score: int = 0  # With such a fault: its right parameters, less its wrong ones.
    trials_passed: int = 0  # How many it passed before this one.
    reference_values: ReferenceValues | None = None  # Set by `Runner.inspect`.


class Runner:
    """Runs copies just as the judge ran the answer, and takes their work out of `budget`."""

    def __init__(self, judge: Judge, budget: int, is_endless: bool = False) -> None:
        self.judge = judge
        self.exercise = judge.exercise
        self.budget = budget
        self.trials = _order_trials(judge.trials)
        self._max_work = MAX_WORK_PER_RUN_IF_ENDLESS if is_endless else MAX_WORK_PER_RUN
        # Both are keyed by a trial's id.
        self._reference_values: dict[int, ReferenceValues] = {}
        self._layer_counts: dict[int, int] = {}

    def run_until_failure(self, source: Source, first: Trial, module: Any = None) -> Run:
        """Run a source on each trial, starting with `first`, and return the run that fails.

        If none does, the last run is returned, with `first` as its trial. `module` is one that
        the same `__init__` built for `first`, which saves building another.
        """
        self.budget -= WORK_PER_COPY + int(WORK_PER_CHARACTER * len(source.text))
        trials = [first, *(trial for trial in self.trials if trial is not first)]
        trials.sort(key=lambda trial: trial.case.large)  # A patch could make a large case huge.
        modules = {first.case.build: module}
        for trials_passed, trial in enumerate(trials):
            result = self.run(source.build, trial, modules.get(trial.case.build))
            result.trials_passed = trials_passed
            if result.stage < Stage.RIGHT_VALUES:
                return result
            modules[trial.case.build] = result.module
        return replace(result, trial=first)

    def inspect(self, source: Source, log: ValueLog) -> Run:
        """Return a detailed run of a source on the first trial that it fails, and fill in `log`."""
        failing = self.run_until_failure(source, self.trials[0])
        build = partial(source.build, log.logging_tree, **log.hooks)
        result = self.run(build, failing.trial, in_detail=True)
        result.trials_passed = failing.trials_passed
        if result.stage >= Stage.WRONG_FORM:
            self._max_work = min(self._max_work, SPARE_WORK + MAX_SLOWDOWN * result.trace.work)
        if result.stage >= Stage.RAISES and not result.trial.case.large:
            result.reference_values = self.reference_values(result.trial)
        return result

    def run(
        self, build: Callable[[], Any], trial: Trial, module: Any = None, in_detail: bool = False
    ) -> Run:
        """Run the answer that `build` makes on one trial, with the layers of `module` if given."""
        result = Run(trial)
        max_work = MAX_WORK_PER_RUN if trial.case.large else self._max_work
        with tracing(max_work, is_copy if in_detail else None) as result.trace:
            try:
                self._run_answer(build(), module, result)
            except Exception:  # Such as a syntax error. The patch is of no use.
                result.stage = Stage.STOPPED
        self.budget -= result.trace.work + self._overhead(trial)
        return result

    def judge_copy(self, source: Source) -> tuple[Judge, Failure | None]:
        """Put a copy through the whole check, with all its rules. The failure is None on a pass."""
        judge = make_judge(source.build(), like=self.judge)
        failure: Failure | None = Failure()  # It stays so if the work runs out.
        with tracing(MAX_WORK_PER_VERDICT) as trace:
            failure = judge.find_failure()
        overhead = sum(self._overhead(trial) for trial in judge.trials if trial.has_run)
        self.budget -= trace.work + 2 * overhead  # The rules run most trials a second time.
        return judge, failure

    def count_right_values(self, result: Run) -> int:
        """Return how many of the reference's tensors a run made too."""
        if result.stage < Stage.RAISES or result.trial.case.large:
            return 0
        self.budget -= WORK_PER_MATCH * len(result.trace.tensors)
        return self.reference_values(result.trial).count_matches(result.trace.tensors)

    def reference_values(self, trial: Trial) -> ReferenceValues:
        if id(trial) not in self._reference_values:
            self._reference_values[id(trial)] = ReferenceValues(self.exercise, trial)
        return self._reference_values[id(trial)]

    def _run_answer(self, answer: Any, module: Any, result: Run) -> None:
        """Fill in `result` step by step, so that it shows how far a stopped copy got."""
        trial = result.trial
        subject = answer
        if module is not None and isinstance(answer, type):
            subject = result.module = copy.copy(module)
            subject.__class__ = answer
        elif trial.case.build:
            subject = result.module = self._build_module(answer, result)
            if subject is None:
                return
        result.trace.tensors.clear()  # Those of the constructor.
        result.trace.steps.clear()
        result.outcome = run(self.exercise, subject, trial.case)
        if result.outcome.error:
            result.stage = Stage.RAISES
            return
        difference = compare(self.exercise, replace(trial, subject=subject, actual=result.outcome))
        if difference is None:
            result.stage = Stage.RIGHT_VALUES
        elif difference.kind == "value":
            result.stage = Stage.WRONG_VALUES
        else:
            result.stage = Stage.WRONG_FORM

    def _build_module(self, answer: Any, result: Run) -> Any:
        """Return a module with the reference's weights, or None, with the reason in `result`."""
        trial = result.trial
        assert trial.case.build
        result.outcome = attempt(partial(construct, answer, trial.case.build))
        result.stage = Stage.CANNOT_BE_BUILT
        self.budget -= WORK_PER_WEIGHT * len(trial.weights)
        if result.outcome.error:
            return None
        module = result.outcome.value
        if fault := find_structure_fault(module, trial.reference, self.judge.ready_made):
            result.structure_score = _score_structure(module, trial)
            result.structure_fault = fault
            result.stage = Stage.WRONG_STRUCTURE
            return None
        load_by_name(module, trial.weights)
        return module

    def _overhead(self, trial: Trial) -> int:
        if id(trial) not in self._layer_counts:
            models = [value for value in trial.case.call.args if isinstance(value, nn.Module)]
            self._layer_counts[id(trial)] = sum(len(list(model.modules())) for model in models)
        return WORK_PER_RUN + WORK_PER_LAYER * self._layer_counts[id(trial)]


def make_judge(answer: Any, like: Judge) -> Judge:
    """Return a judge of another answer, with the same cases and weights."""
    trials = [
        Trial(trial.case, trial.reference, trial.weights, trial.expected) for trial in like.trials
    ]
    return Judge(like.exercise, answer, trials, like.ready_made, like.undo)


def _order_trials(trials: list[Trial]) -> list[Trial]:
    """Return the trials worth running, with those that show the fault first.

    A large one is worth running only if it failed, and even then goes late.
    """
    usable = [trial for trial in trials if trial.failed or not trial.case.large]
    first_unbuilt = next((trial for trial in usable if trial.subject is None), None)

    def can_wait(trial: Trial) -> bool:
        shows_fault = trial.failed or trial is first_unbuilt
        return trial.case.large or not shows_fault

    return sorted(usable, key=can_wait)


def _score_structure(module: Any, trial: Trial) -> int:
    """Return how many parameters have the right name and shape, less how many do not."""
    if not hasattr(module, "_parameters"):
        return 0
    score = 0
    for name, parameter in parameters(module).items():
        is_right = name in trial.weights and parameter.shape == trial.weights[name].shape
        score += 1 if is_right else -1
    return score
