"""Putting the reference's values into an answer, to find the first line that needs one.

If one value put in makes the result right, all that comes after it is right, in whatever style.
"""

import ast
import copy
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from torch import Tensor

from gptcheck.catalogue import ingredients
from gptcheck.diagnosis.program.inspection import Study, sort_of
from gptcheck.diagnosis.program.runner import Stage, Workbench
from gptcheck.diagnosis.program.source import Listing
from gptcheck.diagnosis.program.syntax import NOTE, Notes, call_of, head, snapshot, turn_into, walk
from gptcheck.diagnosis.program.tracing import tensors_in
from gptcheck.judging.cases import Trial
from gptcheck.judging.comparing import difference
from gptcheck.reference import reference_source
from gptcheck.topics import CHECKED

RATION, WORK_PER_NODE, WORK_PER_LOOK = 250_000, 40, 4
MOST_TRIALS, MOST_VALUES = 3, 8
SORTS = {"tensor", "int", "float", "sequence", "range", "bytes"}
Series = list[Any]  # What one expression came to, each time that it ran.


@dataclass(frozen=True)
class Transplant:
    """The first statement for which a right value is enough."""

    statement: ast.stmt
    own: Any  # What it first made, and what was put in.
    right: Any
    is_the_result: bool  # Then it shows only that later lines leave a right result as it is.


@dataclass
class Leads:
    transplant: Transplant | None = None
    suspects: list[ast.stmt] = field(default_factory=list)  # The likeliest first.
    helping: list[ast.stmt] = field(default_factory=list)  # A change there puts some case right.


def find_leads(study: Study, bench: Workbench) -> Leads:
    """Plain numbers and lists agree too often by chance, so this is for answers with tensors."""
    raising = [study.around(study.failing, ast.stmt)] if study.failing else []
    has_result = not (bench.exercise.fills_first_argument or bench.exercise.may_change)
    is_wrong = Stage.RAISES <= study.trying.stage < Stage.RIGHT_VALUES
    if not (has_result and is_wrong and study.trying.recording.tensors) or study.focus.case.large:
        return Leads(None, [*raising, *(f for each in raising for f in study.feeders(each)[::-1])])
    transplanting = Transplanting(study, bench)
    found = transplanting.first()
    start = [found.statement] if found else raising or study.returns
    return Leads(found, [*start, *(d for each in start for d in transplanting.doubtful(each))])


@cache
def _reference(name: str) -> Listing:
    """With its callees, which a learner may have written out again."""
    namespace: dict[str, Any] = {}
    for each in ingredients(name):
        namespace |= vars(sys.modules[CHECKED[each].reference.__module__])
    return Listing(name, "\n".join(map(reference_source, ingredients(name))), (), namespace, ())


def _made_by(statement: ast.AST) -> ast.expr | None:
    """The expression whose value a statement hands on."""
    if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return):
        return statement.value
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        return call.args[0] if getattr(call.func, "attr", "") == "append" else None
    return getattr(statement, "iter", None)


def _target(statement: ast.AST) -> str:
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""


def _outline(value: Any) -> Any:
    """Equal for two values that could be the same."""
    if isinstance(value, Tensor):
        return value.shape, value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_outline, value))
    return value if isinstance(value, int | float | bytes | range) else type(value)


def _fingerprint(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.float().flatten()[:200].numpy().tobytes()
    return tuple(map(_fingerprint, value)) if isinstance(value, list | tuple) else repr(value)


def _misfit(own: Any, right: Any) -> int | None:
    """0 if a right value has the form of the learner's, more if not, and None if hopeless."""
    if own is None:
        return 2 + (sort_of(right) not in ("tensor", "sequence"))
    if sort_of(own) != sort_of(right):
        return None
    if not isinstance(own, Tensor):
        return int(_outline(own) != _outline(right))
    if own.is_floating_point() != right.is_floating_point() and own.shape != right.shape:
        return None
    return (own.shape != right.shape) + (own.dim() != right.dim())


class Transplanting:
    def __init__(self, study: Study, bench: Workbench) -> None:
        self.study, self.bench = study, bench
        self.reference = _reference(bench.exercise.name)
        self.notes = Notes(self.reference.text)
        self.noting = self.reference.build(self.notes.tree, **{NOTE: self.notes.note})
        self.pools: dict[int, dict[ast.AST, Series]] = {}
        self.site, self.series = -1, iter(())
        tree = ast.parse(study.listing.text)
        for index, node in enumerate(list(walk(tree))):
            if (made := _made_by(node)) and not isinstance(made, ast.Starred):
                is_chosen, given = (call_of(name, made, index) for name in ("__is__", "__given__"))
                choice = ast.IfExp(is_chosen, given, copy.copy(made))
                turn_into(made, ast.copy_location(choice, made))
        hooks = {"__is__": lambda index: index == self.site, "__given__": self._given}
        self.answer = study.listing.build(tree, **hooks)
        bench.work_left -= WORK_PER_NODE * (len(study.nodes) + len(self.notes.nodes))

    def _given(self, _: int) -> Any:
        return snapshot(next(self.series))

    def _pool(self, trial: Trial) -> dict[ast.AST, Series]:
        if id(trial) not in self.pools:
            self.notes.history.clear()
            self.bench.run(lambda: self.noting, trial, trial.reference)
            history = self.notes.history.items()
            self.pools[id(trial)] = {n: s for n, s in history if sort_of(s[0]) in SORTS}
        return self.pools[id(trial)]

    def first(self) -> Transplant | None:
        least = self.bench.work_left - RATION
        others = [t for t in self.bench.trials if t is not self.study.focus and not t.case.large]
        trials = [self.study.focus, *others][:MOST_TRIALS]
        best, most = None, 0
        for statement, node in self._pairs():
            passed = next(
                (n for n, t in enumerate(trials) if not self._cures(statement, node, t)),
                len(trials),
            )
            if passed > most:
                best, most = (statement, node), passed
            if most == len(trials) or self.bench.work_left < least:
                break
        if best is None:
            return None
        statement, node = best
        own = next(iter(self.study.history[_made_by(statement) or statement]), None)
        right = self._pool(self.study.focus)[node][0]
        is_the_result = not difference(right, self.study.focus.expected.returned, 1e-5)
        return Transplant(statement, own, right, is_the_result)

    def _pairs(self) -> Iterator[tuple[ast.stmt, ast.AST]]:
        """Each statement that may be wrong, with each of the reference's values that may fit."""
        pool = self._pool(self.study.focus)
        distinct = {_fingerprint(series): node for node, series in reversed(pool.items())}
        named: dict[Any, str] = {_made_by(each): _target(each) for each in self.notes.nodes}
        for statement in self.study.statements:
            made = _made_by(statement)
            function = self.study.around(statement, ast.FunctionDef)
            is_run = function and function.name != "__init__" and self.study.has_run(statement)
            if not (made and is_run) or self._is_right(statement):
                continue
            own = next(iter(self.study.history[made]), None)
            ranks = {
                node: misfit - 2 * (named.get(node) == _target(statement)) - 0.5 * (node in named)
                for node in distinct.values()
                if (misfit := _misfit(own, pool[node][0])) is not None
            }
            yield from ((statement, n) for n in sorted(ranks, key=ranks.__getitem__)[:MOST_VALUES])

    def _is_right(self, statement: ast.stmt) -> bool:
        """It works out tensors that the reference has too. A number may be so by chance."""
        made = _made_by(statement)
        own = self.study.history[made] if made else []
        if not own or isinstance(made, ast.Name) or isinstance(statement, ast.Return):
            return False
        return all(self._is_known(each) or (type(each) is list and not each) for each in own)

    def _is_known(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return bool(value) and all(map(self._is_known, value)) and self._is_in_pool(value)
        right = self.study.trying.right
        return isinstance(value, Tensor) and bool(
            right and right.match(value) or self._is_in_pool(value)
        )

    def _is_in_pool(self, value: Any) -> bool:
        outline, pool = _outline(value), self._pool(self.study.focus)
        self.bench.work_left -= WORK_PER_LOOK * len(pool)
        values = (v for n, s in pool.items() if not isinstance(n, ast.Constant) for v in s)
        alike = (each for each in values if _outline(each) == outline)
        return any(not difference(value, each, 1e-5) for each in alike)

    def _cures(self, statement: ast.stmt, node: ast.AST, trial: Trial) -> bool:
        series = self._pool(trial).get(node, [])
        self.site, self.series = self.study.nodes.index(statement), iter(series)
        module = self.study.trying.module if trial is self.study.focus else None
        return self.bench.run(lambda: self.answer, trial, module).stage == Stage.RIGHT_VALUES

    def doubtful(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statements that lead to one, and make values that the reference has not."""
        found = [statement]
        for each in found:
            for feeder in self.study.feeders(each):
                if not self.study.has_run(feeder):
                    feeder = self.study.around(feeder, ast.If)
                elif self._is_sound(feeder, each):
                    continue
                found += [feeder] * (feeder is not None and feeder not in found)
        return found[1:]

    def _is_sound(self, feeder: ast.stmt, reader: ast.stmt) -> bool:
        made = _made_by(feeder)
        values = self.study.history[made] if made else []
        if not values:
            return False
        if callable(values[0]):
            calls = [n for n in head(reader) if isinstance(n, ast.Call)]
            return not any(
                self._spoils(c) for c in calls if self.study.value(c.func) is self.study.value(made)
            )
        is_worked_out = any(isinstance(node, ast.BinOp) for node in head(feeder))
        if sort_of(values[0]) in ("int", "float", "sequence") and not (
            is_worked_out or tensors_in(values)
        ):
            return bool(values[0] != [])  # A size or a setting, just as it was read.
        return all(self._is_known(value) or self._is_in_pool(value) for value in values)

    def _spoils(self, call: ast.Call) -> bool:
        """A layer gets values that the reference has too, and gives one that it has not."""
        given = tensors_in([self.study.history[each][:1] for each in call.args])
        results = self.study.history[call][:1]
        return all(map(self._is_known, given)) and not all(map(self._is_known, results))
