"""Putting the reference's values into an answer, to find the first line that needs one.

If one substituted value makes the result right, then all the code after it is right, whatever its
style.
"""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.localize.reference_log import ReferenceLog, outline, produced_by
from gptcheck.diagnosis.program.inspection import Program, value_kind
from gptcheck.diagnosis.program.runner import Runner, Stage
from gptcheck.diagnosis.program.syntax import (
    assigned_target,
    make_call,
    overwrite_node,
    snapshot,
    walk,
    walk_header,
)
from gptcheck.diagnosis.program.tracing import tensors_in
from gptcheck.judging.cases import Trial
from gptcheck.judging.comparing import difference

BUDGET = 250_000
WORK_PER_NODE = 40
MAX_TRIALS = 3  # On which a substitution is tried.
MAX_VALUES_PER_LINE = 8
TOLERANCE = 1e-5

# The reference's values are tried on a line in the order of their `_measure_misfit`, less these.
SAME_NAME_BONUS = 2  # The reference assigns it to a variable of the same name.
WHOLE_STATEMENT_BONUS = 0.5  # It is a whole statement's value, and no part of an expression.


@dataclass(frozen=True)
class SubstitutedValue:
    """The first statement for which a right value is enough."""

    statement: ast.stmt
    actual: Any  # What it first made.
    right: Any  # What was put in its place.
    is_the_result: bool  # Then it shows only that later lines leave a right result as it is.
    is_for_every_call: bool = False  # It was tried on every trial, and put each one right.


@dataclass(frozen=True)
class Leads:
    """What substitution shows about where the fault lies."""

    substitution: SubstitutedValue | None = None
    suspects: list[ast.stmt] = field(default_factory=list)  # The likeliest first.


def find_leads(program: Program, runner: Runner) -> Leads:
    """Return the statement at which things go wrong, and the doubtful ones that feed it."""
    raising = program.statement_of(program.failing_node) if program.failing_node else None
    if not _can_substitute(program):
        if raising is None:
            return Leads()
        return Leads(suspects=[raising, *reversed(program.feeders(raising))])
    substituter = Substituter(program, runner)
    substitution = substituter.find_first()
    start = substitution.statement if substitution else raising or program.final_return
    if start is None:
        return Leads()
    return Leads(substitution, [start, *substituter.find_doubtful_feeders(start)])


def _can_substitute(program: Program) -> bool:
    """Return whether the answer computes a wrong result from tensors.

    Plain numbers and lists agree with the reference's too often by chance.
    """
    exercise = program.exercise
    if exercise.fills_first_argument or exercise.may_change or program.run.trial.case.large:
        return False
    is_wrong = Stage.RAISES <= program.run.stage < Stage.RIGHT_VALUES
    return is_wrong and bool(program.run.trace.tensors)


class Substituter:
    """A copy of the answer in which any one statement can be given values of the reference's."""

    def __init__(self, program: Program, runner: Runner) -> None:
        self.program = program
        self.runner = runner
        self.trial = program.run.trial
        self.reference = ReferenceLog(runner)
        self._chosen_index = -1  # Of the statement that gets the values, in `program.nodes`.
        self._values: Iterator[Any] = iter(())
        self._answer = self._build_answer()
        runner.budget -= WORK_PER_NODE * (len(program.nodes) + len(self.reference.nodes))

    def _build_answer(self) -> Any:
        """Build the answer with each `x = y` as `x = __value__(n) if __chosen__(n) else y`."""
        tree = ast.parse(self.program.source.text)
        for index, node in enumerate(list(walk(tree))):
            expression = produced_by(node)
            if expression and not isinstance(expression, ast.Starred):
                test = make_call("__chosen__", expression, index)
                value = make_call("__value__", expression, index)
                choice = ast.IfExp(test, value, copy.copy(expression))
                overwrite_node(expression, ast.copy_location(choice, expression))
        return self.program.source.build(
            tree,
            __chosen__=lambda index: index == self._chosen_index,
            __value__=lambda _: snapshot(next(self._values)),
        )

    def find_first(self) -> SubstitutedValue | None:
        """Return the first substitution of those that put the most trials right."""
        stop_at = self.runner.budget - BUDGET
        small_trials = [trial for trial in self.runner.trials if not trial.case.large]
        other_trials = [trial for trial in small_trials if trial is not self.trial]
        every_trial = [self.trial, *other_trials]
        trials = every_trial[:MAX_TRIALS]
        best = None
        most_passed = 0
        for statement, reference_node in self._list_substitutions():
            passed = self._count_trials_passed(statement, reference_node, trials)
            if passed > most_passed:
                best = (statement, reference_node)
                most_passed = passed
            if most_passed == len(trials) or self.runner.budget < stop_at:
                break
        if best is None:
            return None
        statement, reference_node = best
        right = self.reference.history(self.trial)[reference_node][0]
        is_the_result = not difference(right, self.trial.expected.returned, TOLERANCE)
        is_for_every_call = False
        if (
            most_passed == len(trials)
            and not is_the_result
            and len(small_trials) == len(self.runner.trials)
        ):
            rest = every_trial[MAX_TRIALS:]
            is_for_every_call = self._count_trials_passed(*best, rest) == len(rest)
        actual = self._first_value(statement)
        return SubstitutedValue(statement, actual, right, is_the_result, is_for_every_call)

    def _count_trials_passed(
        self, statement: ast.stmt, reference_node: ast.AST, trials: list[Trial]
    ) -> int:
        """Return how many trials in a row come out right with one expression's values put in."""
        for passed, trial in enumerate(trials):
            self._values = iter(self.reference.history(trial).get(reference_node, []))
            self._chosen_index = self.program.nodes.index(statement)
            module = self.program.run.module if trial is self.trial else None
            if self.runner.run(lambda: self._answer, trial, module).stage < Stage.RIGHT_VALUES:
                return passed
        return len(trials)

    def _list_substitutions(self) -> Iterator[tuple[ast.stmt, ast.AST]]:
        """Yield each statement that may be wrong with each reference expression that may fit it."""
        history = self.reference.history(self.trial)
        reference_nodes = self.reference.list_distinct(self.trial)
        targets = {produced_by(node): _name_target(node) for node in self.reference.nodes}
        for statement in self.program.statements:
            if not self._may_be_wrong(statement):
                continue
            actual = self._first_value(statement)
            target = _name_target(statement)
            ranks: dict[ast.AST, float] = {}
            for node in reference_nodes:
                misfit = _measure_misfit(actual, history[node][0])
                if misfit is None:
                    continue
                ranks[node] = misfit
                if node in targets:
                    ranks[node] -= WHOLE_STATEMENT_BONUS
                    if targets[node] == target:
                        ranks[node] -= SAME_NAME_BONUS
            for node in sorted(ranks, key=ranks.__getitem__)[:MAX_VALUES_PER_LINE]:
                yield statement, node

    def _may_be_wrong(self, statement: ast.stmt) -> bool:
        """Return whether a statement ran, and makes anything but tensors of the reference's."""
        expression = produced_by(statement)
        function = self.program.function_of(statement)
        if expression is None or function is None or function.name == "__init__":
            return False
        if not self.program.has_run(statement):
            return False
        values = self.program.history[expression]
        # A value that is only passed on may be right in itself, and the wrong one to pass.
        if not values or isinstance(expression, ast.Name) or isinstance(statement, ast.Return):
            return True
        return not all(self._is_right(value) or _is_empty_list(value) for value in values)

    def find_doubtful_feeders(self, statement: ast.stmt) -> list[ast.stmt]:
        """Return the statements that lead to this one, and make values that the reference lacks."""
        chain = [statement]
        for reader in chain:  # The list grows as feeders are found.
            for feeder in self.program.feeders(reader):
                if not self.program.has_run(feeder):
                    suspect = self.program.enclosing(feeder, ast.If)  # It kept it from running.
                elif not self._is_sound(feeder, reader):
                    suspect = feeder
                else:
                    continue
                if suspect and suspect not in chain:
                    chain.append(suspect)
        return chain[1:]

    def _is_sound(self, feeder: ast.stmt, reader: ast.stmt) -> bool:
        """Return whether there is no reason to doubt what one statement gives another."""
        expression = produced_by(feeder)
        values = self.program.history[expression] if expression else []
        if not values:
            return False
        if callable(values[0]):  # A layer is judged by what it does in the reader.
            layer = self.program.value(expression)
            calls = [node for node in walk_header(reader) if isinstance(node, ast.Call)]
            layer_calls = [call for call in calls if self.program.value(call.func) is layer]
            return not any(self._spoils_right_input(call) for call in layer_calls)
        is_plain = value_kind(values[0]) in ("int", "float", "sequence") and not tensors_in(values)
        is_computed = any(isinstance(node, ast.BinOp) for node in walk_header(feeder))
        if is_plain and not is_computed:  # A size or a setting, just as it was read.
            return not _is_empty_list(values[0])
        return all(
            self._is_right(value) or self.reference.has_value(self.trial, value) for value in values
        )

    def _spoils_right_input(self, call: ast.Call) -> bool:
        """Return whether a call gets values that the reference has, and gives one that it lacks."""
        inputs = tensors_in([self.program.history[argument][:1] for argument in call.args])
        outputs = self.program.history[call][:1]
        return all(map(self._is_right, inputs)) and not all(map(self._is_right, outputs))

    def _is_right(self, value: Any) -> bool:
        """Return whether the reference makes these tensors too. A number could match by chance."""
        if isinstance(value, list | tuple):
            has_right_items = bool(value) and all(map(self._is_right, value))
            return has_right_items and self.reference.has_value(self.trial, value)
        if not isinstance(value, Tensor):
            return False
        reference_values = self.program.run.reference_values
        if reference_values and reference_values.match(value):
            return True
        return self.reference.has_value(self.trial, value)

    def _first_value(self, statement: ast.stmt) -> Any:
        """Return what a statement made the first time that it ran, or None if it raised."""
        values = self.program.history[produced_by(statement) or statement]
        return values[0] if values else None


def _measure_misfit(actual: Any, right: Any) -> int | None:
    """Return from 0 to 3 how unlike the learner's value a right one is. None if it cannot fit."""
    if actual is None:
        return 2 if value_kind(right) in ("tensor", "sequence") else 3
    if value_kind(actual) != value_kind(right):
        return None
    if not isinstance(actual, Tensor):
        return 0 if outline(actual) == outline(right) else 1
    if actual.shape == right.shape:
        return 0
    if actual.is_floating_point() != right.is_floating_point():
        return None
    return 1 if actual.dim() == right.dim() else 2


def _name_target(statement: ast.AST) -> str:
    target = assigned_target(statement)
    return ast.unparse(target) if target else ""


def _is_empty_list(value: Any) -> bool:
    return type(value) is list and not value
