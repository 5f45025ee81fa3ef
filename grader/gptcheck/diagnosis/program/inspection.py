"""`Program`: a wrong source, with what each of its expressions came to in a failing run.

The mutations and the localizers ask it their questions: what a node's value was, which names are
in scope there, which expression raised, and so on.
"""

import ast
import dataclasses
from functools import cached_property
from itertools import islice
from types import TracebackType
from typing import Any

from torch import Tensor, nn

from gptcheck.diagnosis.program.runner import Runner
from gptcheck.diagnosis.program.source import Source
from gptcheck.diagnosis.program.syntax import ValueLog, last_name
from gptcheck.diagnosis.program.tracing import is_copy
from gptcheck.diagnosis.program.tree import SourceTree
from gptcheck.diagnosis.program.values import Trail, follow_values
from gptcheck.diagnosis.program.vocabulary import vocabulary_of

BYTES_PER_INSTRUCTION = 2


class Unknown:
    """The type of UNKNOWN."""


UNKNOWN: Any = Unknown()  # The value of an expression that never ran, or that raised.


class Program(SourceTree):
    """Making one runs the source, on the first trial that it fails."""

    def __init__(self, source: Source, runner: Runner) -> None:
        log = ValueLog(source.text)
        super().__init__(source, log.nodes)
        self.exercise = runner.exercise
        self.vocabulary = vocabulary_of(runner.exercise.name)
        self.run = runner.inspect(source, log)
        self.error = self.run.outcome.error
        self.history = log.history
        self.evaluations = log.evaluations
        self.trail = Trail([])
        if self.run.reference_values and not self.error:
            steps = self.run.trace.steps
            self.trail = follow_values(steps, self.run.outcome.returned, self.run.reference_values)
        self._values = log.latest
        self._scopes: dict[ast.stmt, dict[str, Any]] = {}
        self._unused: dict[ast.stmt, set[str]] = {}

    def value(self, node: ast.AST | None) -> Any:
        """Return the last value that an expression had, or UNKNOWN."""
        return self._values.get(node, UNKNOWN) if node else UNKNOWN

    def kind(self, node: ast.AST) -> str:
        """Return the `value_kind` of an expression's last value."""
        return value_kind(self.value(node))

    def has_run(self, node: Any) -> bool:
        """Return whether the line on which a node begins was reached."""
        return node.lineno in self.run.trace.lines

    def was_evaluated(self, node: ast.AST) -> bool:
        """Return whether an expression gave a value, or is the one that raised."""
        return self.value(node) is not UNKNOWN or node is self.failing_node

    def variables(self, node: ast.AST) -> dict[str, Any]:
        """Return the variables of the functions around a node, as they were when those ended."""
        function = self.function_of(node)
        if function is None:
            return {}
        variables = self.variables(self.parents[function])
        first_line = function.lineno - len(function.decorator_list)
        for line, frame_variables in self.run.trace.variables.items():
            if first_line <= line <= function.end_lineno:
                for name, value in frame_variables.items():
                    if name.isidentifier():  # A comprehension has one that is named ".0".
                        variables[name] = value
        return variables

    def scope(self, node: ast.AST) -> dict[str, Any]:
        """Return what code at a node could name, such as `x`, `self.head` or `config.d_model`."""
        statement = self.statement_of(node)
        if statement not in self._scopes:
            scope = self._variables_before(statement)
            for name, value in list(scope.items()):
                for member_name, member in members(value).items():
                    scope[f"{name}.{member_name}"] = member
                    if not isinstance(member, nn.Module):  # A config's settings are in reach too.
                        for setting_name, setting in members(member).items():
                            scope[f"{name}.{member_name}.{setting_name}"] = setting
            self._scopes[statement] = scope
        return self._scopes[statement]

    def _variables_before(self, statement: ast.stmt) -> dict[str, Any]:
        """Return the variables as they were when a statement began, as far as that is known."""
        function = self.function_of(statement)
        if function is None:
            return {}
        variables = {
            name: value
            for name, value in self.variables(statement).items()
            if name != "__class__" and self._is_defined_before(name, statement)
        }
        # A variable that is set again later held another value here: the one last read from it.
        set_later = {write.name for write in self.assignments if write.line >= statement.lineno}
        reads = [node for node in self._values if isinstance(node, ast.Name)]
        for read in sorted(reads, key=lambda node: node.lineno):
            if read.id in set_later and function.lineno < read.lineno <= statement.lineno:
                variables[read.id] = self._values[read]
        return variables

    def _is_defined_before(self, name: str, statement: ast.stmt) -> bool:
        function = self.function_of(statement)
        lines = [
            write.line
            for write in self.assignments
            if write.name == name and write.line >= function.lineno
        ]
        first_line = min(lines, default=0)
        if first_line < statement.lineno:
            return True
        if any(isinstance(node, ast.arg) and node.arg == name for node in ast.walk(function)):
            return True
        has_comprehension = any(isinstance(node, ast.comprehension) for node in ast.walk(statement))
        return has_comprehension and first_line == statement.lineno

    def unused_names(self, node: ast.AST) -> set[str]:
        """Return the names in scope at a node that no code reads, though some code should.

        A config has many settings, of which an answer needs few. So a name counts only if the
        answer assigns to it, or the reference uses it.
        """
        statement = self.statement_of(node)
        if statement not in self._unused:
            assigned = {write.name.rpartition(".")[2] for write in self.assignments}
            expected = self.vocabulary.words | assigned
            unread = self.scope(statement).keys() - self.names_read - {"self"}
            self._unused[statement] = {
                name for name in unread if name.rpartition(".")[2] in expected
            }
        return self._unused[statement]

    @cached_property
    def missing_words(self) -> set[str]:
        """Return the names and attributes that the reference uses, and this code does not."""
        return self.vocabulary.words - {last_name(node) for node in self.nodes}

    @cached_property
    def returns_run(self) -> list[ast.Return]:
        """Return the `return` statements that ran."""
        returns = [node for node in self.statements if isinstance(node, ast.Return)]
        return [statement for statement in returns if self.has_run(statement)]

    @property
    def final_return(self) -> ast.Return | None:
        """Return the `return` that gave the result, if one did."""
        if self.error or not self.returns_run:
            return None
        return self.returns_run[-1]

    @cached_property
    def failing_node(self) -> Any:
        """Return the smallest expression or statement that holds what raised, or None."""
        entry = _find_last_entry_in_copy(self.error)
        if entry is None:
            return None
        positions = entry.tb_frame.f_code.co_positions()
        instruction = entry.tb_lasti // BYTES_PER_INSTRUCTION
        first_line, last_line, start_column, end_column = next(islice(positions, instruction, None))
        start = (first_line or 0, start_column or 0)
        end = (last_line or 0, end_column or 0)
        for node in reversed(self.nodes):  # A node comes after those that hold it.
            if isinstance(node, ast.expr | ast.stmt):
                node_start = (node.lineno, node.col_offset)
                node_end = (node.end_lineno or 0, node.end_col_offset or 0)
                if node_start <= start and node_end >= end:
                    return node
        return None


def _find_last_entry_in_copy(error: BaseException | None) -> TracebackType | None:
    last = None
    entry = error.__traceback__ if error else None
    while entry:
        if is_copy(entry.tb_frame.f_code):
            last = entry
        entry = entry.tb_next
    return last


def value_kind(value: Any) -> str:
    """Return a broad name for a value's type. Values of one kind can stand in for each other."""
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        return "int"
    if isinstance(value, float):
        return "float"
    if isinstance(value, Tensor):
        return "tensor"
    if isinstance(value, list | tuple):
        return "sequence"
    return "callable" if callable(value) else type(value).__name__


def attribute_names(value: Any) -> list[str]:
    """Return `dir(value)`, which itself raises for a module whose `__init__` has not run."""
    if isinstance(value, nn.Module) and "_parameters" not in vars(value):
        return [*dir(type(value)), *vars(value)]
    return dir(value)


def members(value: Any) -> dict[str, Any]:
    """Return what a module or a config holds, by name. Any other value holds nothing."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    if not isinstance(value, nn.Module):
        return {}
    attributes = vars(value)
    held = {}
    for registry in ("_modules", "_parameters", "_buffers"):
        held.update(attributes.get(registry, {}))  # They are missing if `__init__` has not run.
    for name, attribute in attributes.items():
        if not name.startswith(("_", "training")):
            held[name] = attribute
    return {name: member for name, member in held.items() if name.isidentifier()}
