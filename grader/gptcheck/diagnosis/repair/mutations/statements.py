"""Patches for whole statements that are missing, needless or out of place."""

import ast
import textwrap
from collections.abc import Iterator
from typing import Any

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import assigned_target
from gptcheck.diagnosis.repair.patches import (
    Effect,
    Mutation,
    Patch,
    indent_like,
    insert_after,
    insert_before,
    overwrite,
    replace_node,
)

LINE_NEEDLESS = Mutation("line-needless", "`{code}` should not be there at all.", Effect.REMOVES)
LINE_MISSING = Mutation(
    "line-missing", "A line is missing near here: {detail}.", Effect.ADDS, can_compensate=True
)
LINE_OUT_OF_ORDER = Mutation("line-out-of-order", "`{code}` runs too {detail}.")
LINE_INSIDE_BLOCK = Mutation(
    "line-inside-block", "`{code}` is inside the {detail}, and belongs outside it."
)
LINE_OUTSIDE_BLOCK = Mutation(
    "line-outside-block", "`{code}` is outside the {detail}, and belongs inside it."
)
NEEDLESS_CONDITION = Mutation("needless-condition", "The test `{code}` does harm: {detail}.")
NEEDLESS_ELSE = Mutation(
    "needless-else", "An `elif` is skipped whenever the test above it holds. Both may apply."
)

BLOCK_NAMES = {ast.For: "loop", ast.While: "loop", ast.If: "`if`", ast.With: "`with` block"}
MAX_LINES_TO_A_BLOCK = 2  # How far away a block may be, for a statement to be moved into it.


def remove_or_move_statement(program: Program, statement: ast.stmt) -> Iterator[Patch]:
    """Delete a statement, or move it past its siblings, into a block or out of one."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Pass):
        return
    mover = Mover(program, statement)
    if program.has_run(statement):
        yield mover.patch(LINE_NEEDLESS, prior=1.4)

    siblings = list_siblings(program, statement)
    position = siblings.index(statement)
    for other_position, other in enumerate(siblings):
        if other is not statement:
            yield from _move_to_sibling(mover, other, offset=other_position - position)

    parent = program.parents[statement]
    if block := BLOCK_NAMES.get(type(parent)):
        prior = 0.4 if statement is siblings[-1] else 2
        yield mover.patch(LINE_INSIDE_BLOCK, prior, block, mover.after(parent))
        prior = 1 if statement is siblings[0] else 2
        yield mover.patch(LINE_INSIDE_BLOCK, prior, block, mover.before(parent))


class Mover:
    """Makes the patches that take one statement out, and perhaps put it in elsewhere."""

    def __init__(self, program: Program, statement: ast.stmt) -> None:
        self.program = program
        self.statement = statement

    def before(self, other: Any) -> Splice:
        lines = reindent(self.program, self.statement, other.col_offset)
        return insert_before(self.program, other, lines)

    def after(self, other: Any) -> Splice:
        lines = reindent(self.program, self.statement, other.col_offset)
        return insert_after(self.program, other, lines)

    def patch(
        self, mutation: Mutation, prior: float, detail: str = "", insertion: Splice | None = None
    ) -> Patch:
        removal = overwrite(self.program, self.statement, "pass")
        splices = (removal, insertion) if insertion else (removal,)
        quotes = {"code": self.program.text(self.statement).partition("\n")[0]}
        return Patch(self.program, mutation, prior, splices, (self.statement,), quotes, detail)


def _move_to_sibling(mover: Mover, sibling: Any, offset: int) -> Iterator[Patch]:
    """Move a statement past a sibling, or into it. `offset` is negative for an earlier sibling."""
    is_earlier = offset < 0
    prior = 1.3 + 0.25 * abs(offset)
    if is_earlier and not isinstance(mover.statement, ast.Return):
        yield mover.patch(LINE_OUT_OF_ORDER, prior, "late", mover.before(sibling))
    elif not is_earlier and not isinstance(sibling, ast.Return):
        # Two neighbours can be exchanged by moving either. Moving the later one is tried first.
        yield mover.patch(LINE_OUT_OF_ORDER, prior + 0.01, "early", mover.after(sibling))
    block = BLOCK_NAMES.get(type(sibling))
    if block and abs(offset) <= MAX_LINES_TO_A_BLOCK:
        insertion = mover.after(sibling.body[-1]) if is_earlier else mover.before(sibling.body[0])
        yield mover.patch(LINE_OUTSIDE_BLOCK, prior - 0.7, block, insertion)


def remove_condition(program: Program, node: ast.If | ast.IfExp) -> Iterator[Patch]:
    """Make a test always hold, or never. Turn an `elif` into an `if`."""
    if program.has_run(node):
        for new, when in [("True", "always"), ("False", "never")]:
            detail = f"what it guards is {when} needed"
            yield replace_node(
                program, node.test, new, NEEDLESS_CONDITION, prior=1.3, detail=detail
            )
    if program.text(node).startswith("elif"):
        start = program.span(node).start
        splice = Splice(start, start + len("el"), "")
        yield Patch(program, NEEDLESS_ELSE, prior=0.5, splices=(splice,), nodes=(node,))


def add_missing_action(program: Program, function: ast.FunctionDef) -> Iterator[Patch]:
    """Insert each line of the reference that is there for its effect, and that the answer lacks."""
    body = _list_statements_of(program, function)
    code_without_spaces = "".join(program.text(function).split())
    vocabulary = program.vocabulary
    actions = vocabulary.constructor_actions if function.name == "__init__" else vocabulary.actions
    for action in actions:
        if target := assigned_target(action):
            subject = ast.unparse(target)
            is_present = f"{subject}=" in code_without_spaces
            detail = f"`{subject}` is never set"
        else:
            subject = ast.unparse(action.value.func)  # type: ignore[attr-defined]
            is_present = f"{subject}(" in code_without_spaces
            detail = f"`{subject}` is never called"
        if is_present:
            continue
        line = ast.unparse(action)
        must_be_first = subject.startswith("super")
        neighbours = body[:1] if must_be_first else reversed(body)
        for neighbour in neighbours:
            goes_before = must_be_first or isinstance(neighbour, ast.Return)
            insert = insert_before if goes_before else insert_after
            yield Patch(
                program,
                LINE_MISSING,
                prior=0.5 if must_be_first or neighbour is body[-1] else 1.2,
                splices=(insert(program, neighbour, indent_like(neighbour, line)),),
                nodes=(neighbour,),
                detail=detail,
                step=subject,
            )


def copy_argument_first(program: Program, function: ast.FunctionDef) -> Iterator[Patch]:
    """Begin a function by cloning an argument whose items or attributes it assigns to."""
    body = _list_statements_of(program, function)
    arguments = {argument.arg for argument in function.args.args} - {"self"}
    for statement in body:
        changed = getattr(assigned_target(statement), "value", None)
        if isinstance(changed, ast.Name) and changed.id in arguments:
            line = indent_like(body[0], f"{changed.id} = {changed.id}.clone()")
            yield Patch(
                program,
                LINE_MISSING,
                prior=0.8,
                splices=(insert_before(program, body[0], line),),
                nodes=(statement,),
                detail=f"`{changed.id}` is changed without being copied first",
            )


def _list_statements_of(program: Program, function: ast.FunctionDef) -> list[ast.stmt]:
    """Return a function's statements at any depth, but not those of the functions inside it."""
    return [
        statement
        for statement in program.statements
        if program.function_of(program.parents[statement]) is function
    ]


def list_siblings(program: Program, statement: ast.stmt) -> list[ast.stmt]:
    """Return the statements of the block that a statement is in, without its docstring."""
    parent = program.parents[statement]
    blocks = [getattr(parent, field, []) for field in ("body", "orelse", "finalbody")]
    block = next(block for block in blocks if statement in block)
    return [sibling for sibling in block if sibling in program.parents]


def reindent(program: Program, statement: ast.stmt, column: int) -> str:
    """Return a statement's lines, indented to begin at another column."""
    lines = "\n".join(program.lines[statement.lineno - 1 : statement.end_lineno])
    return textwrap.indent(textwrap.dedent(lines), " " * column)
