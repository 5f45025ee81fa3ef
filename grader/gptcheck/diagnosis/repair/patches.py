"""`Mutation`, a kind of small mistake, and `Patch`, one edit that would undo one."""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import can_be_bracketed

# Words for a template's `{detail}`, or a function that writes them. A search makes thousands of
# patches and tells at most three, so words that take any work are written only on demand.
Wording = str | Callable[[], str]


class Effect(Enum):
    """What a mutation's patches do to the amount of code."""

    CHANGES = auto()
    ADDS = auto()
    REMOVES = auto()


@dataclass(frozen=True)
class Mutation:
    """A kind of small mistake that any answer can have."""

    id: str  # The cause. It is stable: class reports count by it.
    # What the learner is told. Its fields are filled from a patch's `quotes` and `detail`. It must
    # be true of every patch that carries it, so several mutations may share one id.
    template: str
    effect: Effect = Effect.CHANGES
    # It is a mistake in writing Python, and not in the idea. So it explains a failure better than
    # the failure's symptoms do.
    is_mechanical: bool = False
    # Its patch can also make up for a mistake that lies on another line.
    can_compensate: bool = False


@dataclass(frozen=True, eq=False)
class Patch:
    """One edit of a program."""

    program: Program
    mutation: Mutation
    prior: float  # How unlikely it is to be the cure, wherever the evidence points. See `cost.py`.
    splices: tuple[Splice, ...]
    nodes: tuple[ast.AST, ...]  # What to highlight.
    # Code for the template's fields. `code`, `other` and `whole` must be the learner's own.
    quotes: dict[str, str] = field(default_factory=dict)
    wording: Wording = ""
    # Patches of one mutation with the same group undo the same mistake in different places, and
    # are also tried all at once.
    group: Hashable = None
    step: str = ""  # The name of the call that it adds or removes, if that is what it does.

    @property
    def statement(self) -> ast.stmt:
        return self.program.statement_of(self.nodes[0])

    @property
    def detail(self) -> str:
        """Return the words for the template's `{detail}`."""
        return self.wording if isinstance(self.wording, str) else self.wording()


def replace_node(
    program: Program,
    node: ast.AST,
    new: str,
    mutation: Mutation,
    *,
    prior: float,
    detail: Wording = "",
    group: Hashable = None,
    step: str = "",
    **quotes: str,
) -> Patch:
    """Return a patch that puts other code in a node's place.

    Unless they are given, the quote `code` is the node's own text, and the group is made of the
    patches that replace the same text by the same text.
    """
    old = program.text(node)
    if isinstance(node, ast.expr) and can_be_bracketed(node):
        new = f"({new})"
    splices = (overwrite(program, node, new),)
    quotes = {"code": old} | quotes
    group = group or (old, new)
    return Patch(program, mutation, prior, splices, (node,), quotes, detail, group, step)


def overwrite(program: Program, node: ast.AST, new: str) -> Splice:
    """Return a splice that replaces a node's text, and adds no brackets."""
    start, end = program.span(node)
    return Splice(start, end, new)


def insert_before(program: Program, statement: Any, lines: str) -> Splice:
    """Return a splice that adds lines, which are already indented, above a statement."""
    offset = program.line_offsets[statement.lineno - 1]
    return Splice(offset, offset, f"{lines}\n")


def insert_after(program: Program, statement: Any, lines: str) -> Splice:
    """Return a splice that adds lines, which are already indented, below a statement."""
    offset = program.line_offsets[statement.end_lineno] - 1
    return Splice(offset, offset, f"\n{lines}")


def indent_like(statement: ast.stmt, line: str) -> str:
    return " " * statement.col_offset + line


def moves_a_step(first: Patch, second: Patch) -> bool:
    """Return whether the first patch takes out a step that the second puts in elsewhere."""
    if first.mutation.effect is not Effect.REMOVES or second.mutation.effect is not Effect.ADDS:
        return False
    return bool(first.step) and second.step.endswith(first.step.rpartition(".")[2])
