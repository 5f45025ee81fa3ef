"""Patches for whole statements that are missing, needless or out of place."""

import ast
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import assigned_target
from gptcheck.diagnosis.repair.mutations.wording.describing import join_sentences, line_number
from gptcheck.diagnosis.repair.mutations.wording.glossary import explain_function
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

LINE_NEEDLESS = Mutation(
    "line-needless",
    "Your code does not need `{code}`, and goes wrong because of it. Ask yourself what this "
    "statement does, and whether the docstring asks for that or another line has already done it.",
    Effect.REMOVES,
)
LINE_MISSING = Mutation(
    "line-missing",
    "A statement is missing near this line. {detail}",
    Effect.ADDS,
    can_compensate=True,
)
LINE_OUT_OF_ORDER = Mutation(
    "line-out-of-order",
    "`{code}` runs too {detail}. Each line works with the values as they are at that moment, so "
    "ask yourself which of the two depends on the other.",
)
LINE_INSIDE_BLOCK = Mutation(
    "line-inside-block",
    "`{code}` is indented inside {detail}",
)
RETURN_INSIDE_LOOP = Mutation(
    "line-inside-block",
    "Your `return` is indented inside the loop, so the function ends during the first round, and "
    "the other rounds never run. It should return once the loop has finished.",
    is_mechanical=True,
)
RETURN_INSIDE_IF = Mutation(
    "line-inside-block",
    "Your `return` is indented inside an `if`, so when that test is false, the function reaches "
    "its end and returns None. Look at which lines, from this one on, have to run in both cases.",
    is_mechanical=True,
)
LINE_OUTSIDE_BLOCK = Mutation(
    "line-outside-block",
    "`{code}` is not indented inside {detail}",
)
ALWAYS_NEEDED = Mutation(
    "needless-condition",
    "The test `{code}` is false in a case where the code that it guards is needed. Ask yourself "
    "whether there is any case in which that code should be skipped.",
)
NEVER_NEEDED = Mutation(
    "needless-condition",
    "When `{code}` is true, your code takes a branch that makes it go wrong. Ask yourself whether "
    "the docstring treats that case differently at all.",
)
NEEDLESS_ELSE = Mutation(
    "needless-else",
    "Python skips an `elif` whenever a test above it is true, so at most one of these branches "
    "runs. Here both conditions can hold at once, and then both branches are needed.",
)


class Block(NamedTuple):
    """How to speak of a kind of statement that holds others."""

    name: str
    inside: str  # When a statement runs, if it is in the block.
    outside: str


LOOP = Block("loop", "in every round", "just once")
BLOCKS = {
    ast.For: LOOP,
    ast.While: LOOP,
    ast.If: Block("`if`", "only when that branch is taken", "whatever the test says"),
    ast.With: Block("`with` block", "under that block's setting", "without that block's setting"),
}
MAX_LINES_TO_UNINDENT = 4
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
    if type(parent) not in BLOCKS:
        return
    is_last = statement is siblings[-1]
    if is_last and isinstance(statement, ast.Return) and BLOCKS[type(parent)] is LOOP:
        yield mover.patch(RETURN_INSIDE_LOOP, prior=-1.5, insertion=mover.after(parent))
        return
    if _is_whole_work_of_loop(statement, parent):
        return
    detail = _explain_inside(program, parent, "after")
    yield mover.patch(LINE_INSIDE_BLOCK, 0.4 if is_last else 2, detail, mover.after(parent))
    detail = _explain_inside(program, parent, "before")
    prior = 1 if statement is siblings[0] else 2
    yield mover.patch(LINE_INSIDE_BLOCK, prior, detail, mover.before(parent))


def _is_whole_work_of_loop(statement: ast.stmt, parent: ast.AST) -> bool:
    """Return whether a loop is there just for this statement, which uses the loop's variable.

    Moved after the loop, it would act on the last item alone. That can pass, but only by accident.
    """
    if not isinstance(parent, ast.For) or parent.body != [statement]:
        return False
    variables = {node.id for node in ast.walk(parent.target) if isinstance(node, ast.Name)}
    return any(isinstance(node, ast.Name) and node.id in variables for node in ast.walk(statement))


def _explain_inside(program: Program, parent: ast.AST, side: str) -> str:
    name, inside, outside = BLOCKS[type(parent)]
    return (
        f"the {name} on line {line_number(program, parent)}, so it runs {inside}. "
        f"It should run {outside}, {side} the {name}."
    )


def unindent_ending(program: Program, node: ast.If | ast.For | ast.While) -> Iterator[Patch]:
    """Move the last few statements of a block out of it together, if they end in a `return`."""
    if node.orelse or not isinstance(node.body[-1], ast.Return) or not program.has_run(node):
        return
    function = program.function_of(node)
    if function is None or node is not function.body[-1]:
        return
    mutation = RETURN_INSIDE_IF if isinstance(node, ast.If) else RETURN_INSIDE_LOOP
    for count in range(1, min(MAX_LINES_TO_UNINDENT + 1, len(node.body))):
        moved = node.body[-count:]
        lines = "\n".join(reindent(program, statement, node.col_offset) for statement in moved)
        splice = Splice(program.line_offsets[moved[0].lineno - 1], program.span(node).end, lines)
        yield Patch(program, mutation, -1.5 + 0.1 * count, (splice,), (moved[0],))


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
    if is_earlier and mover.program.text(mover.statement).startswith("super("):
        prior -= 4  # It belongs before everything else.
    line = line_number(mover.program, sibling)
    if is_earlier and not isinstance(mover.statement, ast.Return):
        detail = f"late: it has to come before the statement on line {line}"
        yield mover.patch(LINE_OUT_OF_ORDER, prior, detail, mover.before(sibling))
    elif not is_earlier and not isinstance(sibling, ast.Return):
        # Two neighbours can be exchanged by moving either. Moving the later one is tried first.
        detail = f"early: it has to come after the statement on line {line}"
        yield mover.patch(LINE_OUT_OF_ORDER, prior + 0.01, detail, mover.after(sibling))
    block = BLOCKS.get(type(sibling))
    if block and abs(offset) <= MAX_LINES_TO_A_BLOCK:
        insertion = mover.after(sibling.body[-1]) if is_earlier else mover.before(sibling.body[0])
        detail = (
            f"the {block.name} on line {line}, so it runs {block.outside}. "
            f"It should run {block.inside}."
        )
        yield mover.patch(LINE_OUTSIDE_BLOCK, prior - 0.7, detail, insertion)


def remove_condition(program: Program, node: ast.If | ast.IfExp) -> Iterator[Patch]:
    """Make a test always hold, or never. Turn an `elif` into an `if`."""
    failing = program.failing_node
    # A test that raised was neither true nor false, so nothing is known about its branches.
    has_raised = failing is not None and program.statement_of(failing) is program.statement_of(node)
    if program.has_run(node) and not has_raised:
        yield replace_node(program, node.test, "True", ALWAYS_NEEDED, prior=1.3)
        yield replace_node(program, node.test, "False", NEVER_NEEDED, prior=1.3)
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
            detail = f"`{function.name}` never gives `{subject}` a value, and has to."
        else:
            subject = ast.unparse(action.value.func)  # type: ignore[attr-defined]
            is_present = f"{subject}(" in code_without_spaces
            detail = _explain_missing_call(function, subject)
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
                wording=detail,
                step=subject,
            )


def _explain_missing_call(function: ast.FunctionDef, called: str) -> str:
    if called.startswith("super"):
        return (
            "A module's `__init__` has to begin by running that of `nn.Module`, through `super()`. "
            "That prepares the module to hold layers and parameters."
        )
    fact = f"`{function.name}` never calls `{called}`, and has to."
    return join_sentences(fact, explain_function(called.rpartition(".")[2]))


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
                wording=f"You change the argument `{changed.id}` without copying it first, so the "
                "caller's tensor changes too.",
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
