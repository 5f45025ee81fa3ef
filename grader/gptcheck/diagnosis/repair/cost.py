"""The one cost by which patches are ranked. The search always tries the cheapest next.

    cost = doubt + prior + distance

prior     How unlikely the patch is in itself. The function that proposes it gives this number:
              below 0   all but certain, such as a method that lacks `self`
              0 to 1    an obvious guess
              1 to 2    a plausible one
              over 2    far-fetched: it is tried late, and never beside another patch
distance  How far its line is from where the evidence points.
doubt     How unsure it is that the patches before it, if any, were steps forward.
"""

import ast
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Run, Runner, Stage
from gptcheck.diagnosis.program.tracing import is_copy
from gptcheck.diagnosis.repair.patches import Patch

# Priors.
REPEAT_PRIOR = 0.6  # Added for making the same edit in several places at once.
EXPANSION_PRIOR = 1  # Stands for the patches of a candidate that has not been looked into yet.
OBVIOUS_PRIOR = 1.0  # Up to this, a patch is worth describing even when the cause is known.
MAX_COMBINED_PRIOR = 2.15  # For a patch that is one of several.
MAX_TOTAL_PRIOR = 4  # For three patches together.
MAX_PARTIAL_PRIOR = 1.3  # For a patch that is reported although it puts only one result right.
FAR_FETCHED_PRIOR = 2  # From this on, a patch that only stops an exception is not reported.

# Distances.
SUSPECT_DISTANCE = -0.5  # For a line that a substitution has pointed to.
FAILING_NODE_BONUS = 0.5  # Taken off for the very expression that raised, and its operands.
CALLER_DISTANCE = 0.8  # For a line in the traceback, above the one that raised.
LATER_WRONG_VALUE_DISTANCE = 0.9  # For a line that makes a wrong value, and is not the first.
FEEDER_DISTANCE = 0.6  # Added for each step back, to a line that feeds or encloses a suspect one.
MAX_DISTANCE = 2.4  # For a line that nothing points to.
DISTANCE_WITH_NO_EVIDENCE = 1  # For every line, when nothing points to any.


class Advance(Enum):
    """The ways in which a patch that is not enough can still be a step forward."""

    CLEAR = auto()  # It fixes the structure, or more of the reference's values are made.
    NEXT_TRIAL = auto()  # The trial that failed passes, and another one fails.
    SLIGHT = auto()  # The code only gets a little further.


DOUBT = {Advance.CLEAR: 1, Advance.NEXT_TRIAL: 1.5, Advance.SLIGHT: 2}

# These can get any code past an exception, by not running what raised.
BYPASSING_MUTATIONS = {"wrong-variable", "line-needless"}


def cost(
    patch: Patch, doubt: float, distances: "Distances", suspects: Collection[ast.stmt] = ()
) -> float:
    """Return how late a patch should be tried."""
    if patch.statement in suspects:
        distance = SUSPECT_DISTANCE
    else:
        distance = min(distances.of(node) for node in patch.nodes)
    return doubt + patch.prior + distance


class Distances:
    """How far each statement of a program is from where the evidence points."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._by_statement: dict[ast.stmt, float] = {}
        for line, distance in self._list_evidence():
            self._spread(program.statement_at(line), distance)

    def of(self, node: ast.AST) -> float:
        distance: float = DISTANCE_WITH_NO_EVIDENCE
        if self._by_statement:
            distance = self._by_statement.get(self.program.statement_of(node), MAX_DISTANCE)
        failing = self.program.failing_node
        if failing and failing in (node, self.program.parents.get(node)):
            return distance - FAILING_NODE_BONUS
        return distance

    def _list_evidence(self) -> list[tuple[int, float]]:
        """Return each line that something points to, with its distance."""
        program = self.program
        evidence: list[tuple[int, float]] = []
        if program.error and program.failing_node:
            evidence.append((program.failing_node.lineno, 0))
            for frame, line in traceback.walk_tb(program.error.__traceback__):
                if is_copy(frame.f_code):
                    evidence.append((line, CALLER_DISTANCE))
        if program.trail.first_wrong:
            evidence.append((program.trail.first_wrong.line, 0))
            for step in program.trail.wrong_steps:
                evidence.append((step.line, LATER_WRONG_VALUE_DISTANCE))
        if program.run.stage == Stage.WRONG_FORM and program.final_return:
            evidence.append((program.final_return.lineno, 0))
        if part := program.run.structure_fault.part:
            attribute = f"self.{part.partition('.')[0]}"
            for write in program.assignments:
                if write.name.startswith(attribute):
                    evidence.append((write.line, 0))
        return evidence

    def _spread(self, statement: ast.stmt, distance: float) -> None:
        """Give a statement a distance, and ever greater ones to those that it depends on."""
        if distance >= self._by_statement.get(statement, MAX_DISTANCE):
            return
        self._by_statement[statement] = distance
        for feeder in self.program.feeders(statement):
            self._spread(feeder, distance + FEEDER_DISTANCE)
        parent = self.program.parents[statement]
        if isinstance(parent, ast.stmt) and not isinstance(parent, ast.FunctionDef | ast.ClassDef):
            self._spread(parent, distance + FEEDER_DISTANCE)


@dataclass(frozen=True, order=True)
class Construction:
    """How well a copy gets through being built. Greater is better."""

    stage: Stage  # RAISES stands for any copy that is built.
    structure_score: int


@dataclass(frozen=True, order=True)
class Progress:
    """How near a copy is to passing. Greater is better, and earlier fields matter more."""

    construction: Construction
    trials_passed: int
    right_values: int  # How many of the reference's tensors it makes.
    stage: Stage
    lines_before_error: int


def measure_progress(run: Run, runner: Runner) -> Progress:
    is_built = run.stage >= Stage.RAISES
    if is_built:
        construction = Construction(Stage.RAISES, structure_score=0)
    else:
        construction = Construction(run.stage, run.structure_score)
    return Progress(
        construction,
        run.trials_passed,
        right_values=runner.count_right_values(run),
        stage=run.stage,
        lines_before_error=len(run.trace.lines) if run.outcome.error else 0,
    )


def is_setback(before: Run, after: Run) -> bool:
    """Return whether a patch plainly leads nowhere, so that measuring it would be wasted work."""
    if after.stage == Stage.STOPPED or before.stage == Stage.RIGHT_VALUES:
        return True
    raises_on_same_trial = after.trial is before.trial and after.stage == Stage.RAISES
    return raises_on_same_trial and len(after.trace.tensors) < len(before.trace.tensors)


def classify_advance(patch: Patch, run: Run, old: Progress, new: Progress) -> Advance | None:
    """Return in what way a patch, which gave `run`, is a step forward. None if it is not."""
    if run.stage == Stage.RIGHT_VALUES:
        return Advance.CLEAR  # Only a rule is still broken.
    if run.trial is not patch.program.run.trial:
        return Advance.NEXT_TRIAL
    if new.construction != old.construction:
        return Advance.CLEAR if new.construction > old.construction else None
    if new.right_values != old.right_values:
        return Advance.CLEAR if new.right_values > old.right_values else None
    gets_further = (new.stage, new.lines_before_error) > (old.stage, old.lines_before_error)
    if not gets_further or patch.mutation.id in BYPASSING_MUTATIONS:
        return None
    return Advance.CLEAR if patch.mutation.is_mechanical else Advance.SLIGHT
