"""`SourceTree`: what can be known of a source without running it."""

import ast
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from gptcheck.diagnosis.program.source import Source
from gptcheck.diagnosis.program.syntax import children, walk_header
from gptcheck.judging.findings import Place


class Span(NamedTuple):
    """Where a node begins and ends, as offsets into the source's text."""

    start: int
    end: int


class Write(NamedTuple):
    """A line that gives a variable or an attribute a value, or changes that value."""

    line: int
    name: str  # As written, such as "scores" or "self.head".


class SourceTree:
    """A parsed source. Line numbers count lines of `source.text`, except in a `Place`."""

    def __init__(self, source: Source, nodes: list[ast.AST]) -> None:
        self.source = source
        self.nodes = nodes
        self.statements = [node for node in nodes if isinstance(node, ast.stmt)]
        self.parents = {child: node for node in nodes for child in children(node)}
        self.lines = source.text.split("\n")
        self.line_offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self._spans: dict[ast.AST, Span] = {}
        self._feeders: dict[ast.stmt, list[ast.stmt]] = {}

    def text(self, node: ast.AST) -> str:
        """Return a node's code, just as it is written."""
        start, end = self.span(node)
        return self.source.text[start:end]

    def span(self, node: Any) -> Span:
        if node not in self._spans:
            start = self._offset(node.lineno, node.col_offset)
            end = self._offset(node.end_lineno, node.end_col_offset)
            self._spans[node] = Span(start, end)
        return self._spans[node]

    def _offset(self, line: int, byte_column: int) -> int:
        """Convert a position of the parser's, which counts bytes, to an offset in characters."""
        before = self.lines[line - 1].encode()[:byte_column].decode()
        return self.line_offsets[line - 1] + len(before)

    def line_of(self, node: Any) -> Place:
        """Return the learner's line on which a node begins."""
        return self.source.origins[node.lineno - 1]

    def highlight(self, node: Any) -> Place:
        """Return that line with the node highlighted, unless a patch has changed the line."""
        origin = self.line_of(node)
        line = self.lines[node.lineno - 1]
        if not origin.text.endswith(line):
            return origin
        removed_indent = len(origin.text) - len(line)
        line_start = self.line_offsets[node.lineno - 1]
        start, end = self.span(node)
        return replace(
            origin,
            start=removed_indent + start - line_start,
            end=removed_indent + min(end - line_start, len(line)),
        )

    def enclosing(self, node: ast.AST, kind: Any) -> Any:
        """Return the nearest node of a kind that is this node or holds it, or None."""
        current: ast.AST | None = node
        while current and not isinstance(current, kind):
            current = self.parents.get(current)
        return current

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return self.enclosing(node, ast.stmt)

    def function_of(self, node: ast.AST) -> Any:
        """Return the `def` that is this node or holds it, or None."""
        return self.enclosing(node, ast.FunctionDef)

    def statement_at(self, line: int) -> ast.stmt:
        """Return the innermost statement that covers a line."""
        covering = [
            statement
            for statement in self.statements
            if statement.lineno <= line <= (statement.end_lineno or 0)
        ]
        return covering[-1]

    def is_called(self, node: ast.AST) -> bool:
        """Return whether a node is the function of a call, as `f` is in `f(x)`."""
        parent = self.parents[node]
        return isinstance(parent, ast.Call) and parent.func is node

    def feeders(self, statement: ast.stmt) -> list[ast.stmt]:
        """Return the statements that set or change what this one reads, in the order of lines."""
        if statement not in self._feeders:
            self._feeders[statement] = self._find_feeders(statement)
        return self._feeders[statement]

    def _find_feeders(self, statement: ast.stmt) -> list[ast.stmt]:
        reads = {self.text(node) for node in walk_header(statement) if _is_read(node)}
        # In a loop, a later line feeds the next round.
        loop = self.enclosing(self.parents[statement], ast.For | ast.While)
        last_line = loop.end_lineno if loop else statement.lineno
        lines = set()
        for write in (*self.assignments, *self.changes_in_place):
            is_attribute = "." in write.name  # Any method may have set it.
            if write.name in reads and (write.line <= last_line or is_attribute):
                lines.add(write.line)
        writers = [self.statement_at(line) for line in sorted(lines)]
        return [writer for writer in writers if writer is not statement]

    @cached_property
    def names_read(self) -> set[str]:
        """Return the variables and attributes that the code reads anywhere, as written."""
        return {self.text(node) for node in self.nodes if _is_read(node)}

    @cached_property
    def assignments(self) -> list[Write]:
        """Return each assignment to a variable or an attribute."""
        return [
            Write(node.lineno, self.text(node))
            for node in self.nodes
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
        ]

    @cached_property
    def changes_in_place(self) -> list[Write]:
        """Return each line like `x[0] = 1` or `x.append(1)`, with the variable that it changes."""
        writes = []
        for node in self.nodes:
            access: ast.expr
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                access = node
            elif isinstance(node, ast.Expr) and _is_method_call(node.value):
                access = node.value.func  # type: ignore[attr-defined]
            else:
                continue
            changed = getattr(access, "value", None)
            if isinstance(changed, ast.Name) and changed.id != "self":
                writes.append(Write(access.lineno, changed.id))
        return writes


def _is_read(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)


def _is_method_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
