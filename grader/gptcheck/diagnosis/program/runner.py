"""Trying edited copies of an answer: how far each gets, and whether it would pass."""

import ast
import copy
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from typing import Any

from torch import nn

from gptcheck.diagnosis.program.source import Listing
from gptcheck.diagnosis.program.tracing import Recording, is_edited, recorded
from gptcheck.diagnosis.program.values import RightValues
from gptcheck.judging.calling import attempt, construct, parameters, run
from gptcheck.judging.cases import Outcome, Trial
from gptcheck.judging.findings import Failure
from gptcheck.judging.structure import structure_fault
from gptcheck.judging.trials import compare
from gptcheck.judging.verdict import Judging
from gptref import load_by_name

WORK_PER_COPY, WORK_PER_CHARACTER, WORK_PER_MATCH, WORK_PER_WEIGHT = 300, 0.3, 25, 70
WORK_PER_RUN, WORK_PER_LAYER = 250, 400
MOST_WORK_IN_A_RUN = 400_000


class Stage(IntEnum):
    """How far a copy gets."""

    STOPPED = 0
    CANNOT_BE_BUILT = 1
    WRONG_STRUCTURE = 2
    RAISES = 3
    WRONG_FORM = 4
    WRONG_VALUES = 5
    RIGHT_VALUES = 6


@dataclass
class Trying:
    """What came of one copy, on the first trial that it failed."""

    trial: Trial
    stage: Stage = Stage.STOPPED
    outcome: Outcome = field(default_factory=Outcome)
    recording: Recording = field(default_factory=Recording)
    right: RightValues | None = None
    module: Any = None
    part: str = ""  # The parameter that a fault of structure is about.
    causes: tuple[str, ...] = ()  # Those of that fault.
    soundness: int = 0  # Of its structure: the parameters that are right, less those in excess.
    trials_passed: int = 0


class Workbench:
    """Copies run as the answer did, but only after its verdict, and within a ration of work."""

    def __init__(self, judging: Judging, ration: int, ends: bool = True) -> None:
        self.judging, self.exercise, self.work_left = judging, judging.exercise, ration
        trials = [t for t in judging.trials if not t.case.large or (t.actual and t.failed)]
        unbuilt = next((t for t in trials if t.subject is None), None)
        self.trials = sorted(
            trials, key=lambda t: t.case.large or not (t is unbuilt or (t.actual and t.failed))
        )
        self._right: dict[int, RightValues] = {}
        self._layers: dict[int, int] = {}
        self.most_work = MOST_WORK_IN_A_RUN // (1 if ends else 10)

    def tried(self, listing: Listing, tree: ast.Module, extra: Mapping[str, Any]) -> Trying:
        """Run a listing's syntax tree until a trial fails, and keep every step of that one."""
        found = self.first_failure(listing, self.trials[0])
        studied = self.run(partial(listing.build, tree, **extra), found.trial, None, is_kept=True)
        if studied.stage >= Stage.WRONG_FORM:  # A copy that needs far more than this has no end.
            self.most_work = min(self.most_work, 30_000 + 8 * studied.recording.work)
        studied.trials_passed = found.trials_passed
        if studied.stage >= Stage.RAISES and not studied.trial.case.large:
            studied.right = self.right_values(found.trial)
        return studied

    def first_failure(self, listing: Listing, first: Trial, module: Any = None) -> Trying:
        """`module` was built by the same `__init__` for the `first` trial, and may serve again."""
        self.work_left -= WORK_PER_COPY + int(WORK_PER_CHARACTER * len(listing.text))
        order = [first, *(trial for trial in self.trials if trial is not first)]
        order.sort(key=lambda trial: trial.case.large)  # An edit could make a large case huge.
        modules = {first.case.build: module}
        for count, trial in enumerate(order):
            trying = self.run(listing.build, trial, modules.get(trial.case.build))
            trying.trials_passed = count
            if trying.stage < Stage.RIGHT_VALUES:
                break
            modules[trial.case.build] = trying.module
        return trying if trying.stage < Stage.RIGHT_VALUES else replace(trying, trial=first)

    def run(self, build: Any, trial: Trial, module: Any, is_kept: bool = False) -> Trying:
        """One trial of what `build` makes, with the parts of `module` if there is one."""
        trying = Trying(trial)
        most = MOST_WORK_IN_A_RUN if trial.case.large else self.most_work
        with recorded(most, is_edited if is_kept else None) as trying.recording:
            try:
                self._run(build(), trying, module)
            except Exception:  # Such as a syntax error. The edit is of no use.
                trying.stage = Stage.STOPPED
        self.work_left -= trying.recording.work + self._overhead(trial)
        return trying

    def _overhead(self, trial: Trial) -> int:
        """Each run gets its own copy of the models among its arguments."""
        if id(trial) not in self._layers:
            models = [each for each in trial.case.call.args if isinstance(each, nn.Module)]
            self._layers[id(trial)] = sum(len(list(model.modules())) for model in models)
        return WORK_PER_RUN + WORK_PER_LAYER * self._layers[id(trial)]

    def _run(self, answer: Any, trying: Trying, module: Any) -> None:
        trial, subject = trying.trial, answer
        if module is not None and isinstance(answer, type):
            subject = trying.module = copy.copy(module)
            subject.__class__ = answer
        elif trial.case.build:
            subject = trying.module = self._built(answer, trying)
            if subject is None:
                return
        trying.recording.tensors.clear()  # Those of the constructor.
        trying.recording.steps.clear()
        trying.outcome = run(self.exercise, subject, trial.case)
        if trying.outcome.error:
            trying.stage = Stage.RAISES
        elif found := compare(
            self.exercise, replace(trial, subject=subject, actual=trying.outcome)
        ):
            trying.stage = Stage.WRONG_VALUES if found.kind == "value" else Stage.WRONG_FORM
        else:
            trying.stage = Stage.RIGHT_VALUES

    def _built(self, answer: Any, trying: Trying) -> Any:
        trial = trying.trial
        assert trial.case.build
        trying.outcome = attempt(partial(construct, answer, trial.case.build))
        trying.stage = Stage.CANNOT_BE_BUILT
        self.work_left -= WORK_PER_WEIGHT * len(trial.weights)
        if trying.outcome.error:
            return None
        module = trying.outcome.value
        if fault := structure_fault(module, trial.reference, self.judging.ready_made):
            own = parameters(module) if hasattr(module, "_parameters") else {}
            fitting = [
                n
                for n, p in own.items()
                if n in trial.weights and p.shape == trial.weights[n].shape
            ]
            trying.stage, trying.part = Stage.WRONG_STRUCTURE, fault.part
            trying.causes = fault.causes
            trying.soundness = 2 * len(fitting) - len(own)
            return None
        load_by_name(module, trial.weights)
        return module

    def right_values(self, trial: Trial) -> RightValues:
        if id(trial) not in self._right:
            self._right[id(trial)] = RightValues(self.exercise, trial)
        return self._right[id(trial)]

    def reached(self, trying: Trying) -> int:
        """How many of the reference's values a copy made."""
        if trying.stage < Stage.RAISES or trying.trial.case.large:
            return 0
        self.work_left -= WORK_PER_MATCH * len(trying.recording.tensors)
        return self.right_values(trying.trial).reached(trying.recording.tensors)

    def verdict(self, listing: Listing) -> tuple[Judging, Failure | None]:
        """The whole check, with all its rules, on a copy that is known to end on the cases."""
        trials = [Trial(t.case, t.reference, t.weights, t.expected) for t in self.judging.trials]
        with ExitStack() as undo:
            judging = replace(self.judging, answer=listing.build(), trials=trials, undo=undo)
            failure: Failure | None = Failure()
            with recorded(10 * MOST_WORK_IN_A_RUN) as recording:
                failure = judging.failure()
        ran = [trial for trial in trials if trial.actual]
        self.work_left -= recording.work + 2 * sum(map(self._overhead, ran))
        return judging, failure
