"""One wrong listing, looked at closely: each expression's value, and where the fault may lie."""

import ast
import dataclasses
import traceback
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, islice
from typing import Any

from torch import Tensor, nn

from gptcheck.diagnosis.program.runner import Stage, Workbench
from gptcheck.diagnosis.program.source import Listing
from gptcheck.diagnosis.program.syntax import NOTE, Notes, children, head
from gptcheck.diagnosis.program.tracing import is_edited
from gptcheck.diagnosis.program.values import Trail, follow
from gptcheck.diagnosis.program.vocabulary import last_name, vocabulary
from gptcheck.judging.findings import Place

UNKNOWN: Any = type("Unknown", (), {})()  # The value of an expression that was never finished.
FURTHEST = 2.4  # The innocence of a line that nothing points to.


def sort_of(value: Any) -> str:
    """Things of one sort can stand in for each other."""
    sorts = {bool: "bool", int: "int", float: "float", Tensor: "tensor", list | tuple: "sequence"}
    found = (sort for kind, sort in sorts.items() if isinstance(value, kind))
    return next(found, "callable" if callable(value) else type(value).__name__)


def members(value: Any) -> dict[str, Any]:
    """What a module or a config holds, by name."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    if not isinstance(value, nn.Module):
        return {}
    held = vars(value)
    found = {
        n: v
        for kind in ("_modules", "_parameters", "_buffers")
        for n, v in held.get(kind, {}).items()
    }
    found |= {name: each for name, each in held.items() if not name.startswith(("_", "training"))}
    return {name: each for name, each in found.items() if name.isidentifier()}


class Study:
    def __init__(self, listing: Listing, bench: Workbench) -> None:
        self.listing, self.vocabulary = listing, vocabulary(bench.exercise.name)
        self.exercise = bench.exercise
        self.lines = listing.text.split("\n")
        self.offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]
        notes = Notes(listing.text)
        self.nodes, self.values, self.history = notes.nodes, notes.last, notes.history
        self.statements = [node for node in self.nodes if isinstance(node, ast.stmt)]
        self.parents = {child: node for node in self.nodes for child in children(node)}
        self.trying = bench.tried(listing, notes.tree, {NOTE: notes.note})
        self.focus, outcome = self.trying.trial, self.trying.outcome
        self.trail = Trail([])
        if self.trying.right and not outcome.error:
            self.trail = follow(self.trying.recording.steps, outcome.returned, self.trying.right)
        self._things: dict[ast.AST | None, dict[str, Any]] = {}

    def value(self, node: ast.AST | None) -> Any:
        return self.values.get(node, UNKNOWN) if node else UNKNOWN

    def sort(self, node: ast.AST) -> str:
        return sort_of(self.value(node))

    def span(self, node: Any) -> tuple[int, int]:
        """A node's first and last offsets in the text. The parser counts bytes."""
        ends = [(node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)]
        start, end = (
            self.offsets[line - 1] + len(self.lines[line - 1].encode()[:column].decode())
            for line, column in ends
        )
        return start, end

    def text(self, node: ast.AST) -> str:
        return self.listing.text[slice(*self.span(node))]

    def place(self, node: Any) -> Place:
        """The learner's line on which a node begins, with the node marked if it is still there."""
        origin, line = self.listing.origins[node.lineno - 1], self.lines[node.lineno - 1]
        start, end = (offset - self.offsets[node.lineno - 1] for offset in self.span(node))
        if not origin.text.endswith(line):
            return origin
        indent = len(origin.text) - len(line)
        return dataclasses.replace(origin, start=indent + start, end=indent + min(end, len(line)))

    def line_of(self, statement: ast.stmt) -> Place:
        return self.listing.origins[statement.lineno - 1]

    def statement_at(self, line: int) -> ast.stmt:
        return [s for s in self.statements if s.lineno <= line <= (s.end_lineno or 0)][-1]

    def around(self, node: ast.AST, kind: Any) -> Any:
        """The nearest node of a kind that is this one or holds it, or None."""
        found: ast.AST | None = node
        while found and not isinstance(found, kind):
            found = self.parents.get(found)
        return found

    def has_run(self, node: Any) -> bool:
        return node.lineno in self.trying.recording.lines

    def variables(self, node: ast.AST) -> dict[str, Any]:
        """The local variables of the function around a node, and of those around that."""
        function = self.around(node, ast.FunctionDef)
        if function is None:
            return {}
        found = self.variables(self.parents[function])
        for first_line, each in self.trying.recording.variables.items():
            if function.lineno - len(function.decorator_list) <= first_line <= function.end_lineno:
                found |= {name: value for name, value in each.items() if name.isidentifier()}
        return found

    def things(self, node: Any) -> dict[str, Any]:
        """What code at a node could name: variables, and the parts of modules and configs."""
        statement = self.around(node, ast.stmt)
        if statement not in self._things:
            found = {
                n: v for n, v in self.variables(node).items() if not self._is_early(n, statement)
            }
            found.pop("__class__", None)
            found |= self._earlier_values(statement)
            for name, value in list(found.items()):
                for member, held in members(value).items():
                    found[f"{name}.{member}"] = held
                    if not isinstance(held, nn.Module):
                        found |= {f"{name}.{member}.{n}": v for n, v in members(held).items()}
            self._things[statement] = found
        return self._things[statement]

    def _earlier_values(self, statement: ast.stmt) -> dict[str, Any]:
        """Variables are seen as their function ends. Those set again by then held other values."""
        later = {bound for line, bound in self._bindings if line >= statement.lineno}
        function = self.around(statement, ast.FunctionDef)
        reads = (n for n in self.values if isinstance(n, ast.Name) and n.id in later)
        before = (n for n in reads if function and function.lineno < n.lineno <= statement.lineno)
        return {n.id: self.values[n] for n in sorted(before, key=lambda n: n.lineno)}

    def unused(self, node: Any) -> set[str]:
        """The things at hand that no code reads."""
        return {name for name in self.things(node) if name not in self._read and name != "self"} - {
            name for name in self.things(node) if name.rpartition(".")[2] not in self._may_be_idle
        }

    @cached_property
    def _read(self) -> set[str]:
        named = (n for n in self.nodes if isinstance(n, ast.Name | ast.Attribute))
        return {self.text(n) for n in named if isinstance(n.ctx, ast.Load)}

    @cached_property
    def _may_be_idle(self) -> set[str]:
        """A config has many settings, of which an answer needs few."""
        own = {bound.rpartition(".")[2] for _, bound in self._bindings}
        return self.vocabulary.words | own

    @cached_property
    def lacking(self) -> set[str]:
        """The reference's words that this code does not have."""
        return self.vocabulary.words - {last_name(node) for node in self.nodes} - {""}

    def _is_early(self, name: str, statement: Any) -> bool:
        """Whether a variable is first given a value after this statement has begun."""
        function = self.around(statement, ast.FunctionDef)
        arguments = [each.arg for each in ast.walk(function) if isinstance(each, ast.arg)]
        lines = [
            line for line, bound in self._bindings if bound == name and line >= function.lineno
        ]
        is_own = any(isinstance(n, ast.comprehension) for n in ast.walk(statement))
        return name not in arguments and min(lines, default=0) >= statement.lineno + is_own

    @cached_property
    def _bindings(self) -> list[tuple[int, str]]:
        named = (n for n in self.nodes if isinstance(n, ast.Name | ast.Attribute))
        return [(n.lineno, self.text(n)) for n in named if isinstance(n.ctx, ast.Store)]

    @cached_property
    def idle(self) -> list[ast.stmt]:
        """Statements that work out a tensor which nothing reads."""
        read = {feeder for each in self.statements for feeder in self.feeders(each)}
        setting = (s for s in self.statements if isinstance(s, ast.Assign) and s not in read)
        return [
            s for s in setting if type(s.targets[0]) is ast.Name and self.sort(s.value) == "tensor"
        ]

    @cached_property
    def returns(self) -> list[ast.stmt]:
        """The `return` that gave the result, if one did."""
        ran = [s for s in self.statements if isinstance(s, ast.Return) and self.has_run(s)]
        return [] if self.trying.outcome.error else [*ran[-1:]]

    @cached_property
    def failing(self) -> Any:
        """The smallest node that holds the instruction which raised, or None."""
        error = self.trying.outcome.error
        entries, entry = [], error.__traceback__ if error else None
        while entry:
            entries += [entry] * is_edited(entry.tb_frame.f_code)
            entry = entry.tb_next
        if not entries:
            return None
        positions = entries[-1].tb_frame.f_code.co_positions()
        first, last, start, end = next(islice(positions, entries[-1].tb_lasti // 2, None))
        holding = (
            node
            for node in reversed(self.nodes)
            if isinstance(node, ast.expr | ast.stmt)
            and (node.lineno, node.col_offset) <= (first or 0, start or 0)
            and (node.end_lineno, node.end_col_offset) >= (last or 0, end or 0)
        )
        return next(holding, None)

    def innocence(self, node: Any) -> float:
        """0 where the evidence points, and more the further a node's line is from there."""
        statement = self.around(node, ast.stmt)
        found = self._innocences.get(statement, FURTHEST) if self._innocences else 1
        is_inside = self.failing and self.failing in (node, self.parents.get(node))
        return found - 0.5 * bool(is_inside)

    @cached_property
    def _innocences(self) -> dict[ast.stmt, float]:
        found: dict[ast.stmt, float] = {}
        for line, innocence in self._suspects():
            self._accuse(self.statement_at(line), innocence, found)
        return found

    def _suspects(self) -> Iterator[tuple[int, float]]:
        if self.failing:
            assert self.trying.outcome.error
            yield self.failing.lineno, 0
            frames = traceback.walk_tb(self.trying.outcome.error.__traceback__)
            yield from ((line, 0.8) for frame, line in frames if is_edited(frame.f_code))
        if first := self.trail.first:
            yield first.line, 0
            yield from ((step.line, 0.9) for step in self.trail.astray)
        if self.trying.stage == Stage.WRONG_FORM:
            yield from ((each.lineno, 0) for each in self.returns)
        if part := self.trying.part:
            own = f"self.{part.partition('.')[0]}"
            yield from ((line, 0) for line, bound in self._bindings if bound.startswith(own))

    def _accuse(self, statement: ast.stmt, innocence: float, found: dict) -> None:
        """A statement, and less and less those that it takes its values from."""
        if innocence < found.get(statement, FURTHEST):
            found[statement] = innocence
            parent: Any = self.parents[statement]
            is_a_block = isinstance(parent, ast.stmt) and not hasattr(parent, "name")
            for other in [*self.feeders(statement), *[parent] * is_a_block]:
                self._accuse(other, innocence + 0.6, found)

    def feeders(self, statement: ast.stmt) -> list[Any]:
        """The statements that set or change what this one reads."""
        used = {
            self.text(n)
            for n in head(statement)
            if isinstance(n, ast.Name | ast.Attribute) and isinstance(n.ctx, ast.Load)
        }
        loop = self.around(self.parents[statement], ast.For | ast.While)
        last = loop.end_lineno if loop else statement.lineno
        lines = {
            line
            for line, bound in (*self._bindings, *self.changes)
            if bound in used and (line <= last or "." in bound)
        }
        return [each for each in map(self.statement_at, sorted(lines)) if each is not statement]

    @cached_property
    def changes(self) -> list[tuple[int, str]]:
        """Each line that assigns to an item of a variable, or calls a method for its effect."""
        items = [n for n in self.nodes if isinstance(n, ast.Subscript) and type(n.ctx) is ast.Store]
        calls = [getattr(n.value, "func", None) for n in self.nodes if isinstance(n, ast.Expr)]
        holders: list[Any] = [*items, *(each for each in calls if isinstance(each, ast.Attribute))]
        return [
            (n.lineno, n.value.id)
            for n in holders
            if isinstance(n.value, ast.Name) and n.value.id != "self"
        ]
