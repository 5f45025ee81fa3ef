"""Patches for what a loop goes through, how it ends, and what it starts from."""

import ast
from collections.abc import Iterator

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import assigned_target, last_name, names_in
from gptcheck.diagnosis.repair.patches import (
    Effect,
    Mutation,
    Patch,
    indent_like,
    insert_before,
    replace_node,
)

LOOP_OVER_NUMBER = Mutation(
    "wrong-loop",
    "`{code}` is a single number, and a loop needs a sequence of items to go through. `range` "
    "makes the sequence of all the indices below a number.",
    is_mechanical=True,
)
LOOP_WITHOUT_INDEX = Mutation(
    "wrong-loop",
    "Your loop unpacks each item of `{code}` into two names, but it gets only the items, without "
    "their indices. `enumerate` pairs each item with its index.",
    is_mechanical=True,
)
LOOP_WITHOUT_ZIP = Mutation(
    "wrong-loop",
    "A loop over `{code}` takes the whole of the first in one round, and the whole of the next in "
    "another. It does not go through them side by side. `zip` pairs up their items.",
    is_mechanical=True,
)
LOOP_OVER_KEYS = Mutation(
    "wrong-loop",
    "A loop over the dict `{code}` gets only its keys, but you unpack each into two names. A "
    "dict's `items` method gives each key with its value.",
    is_mechanical=True,
)
ITEM_AS_INDEX = Mutation(
    "wrong-loop",
    "A loop over `{code}` gives `{other}` the items themselves, but you use `{other}` as an "
    "index. Decide whether you want to go through the items or through their positions.",
    is_mechanical=True,
)
WRONG_JUMP = Mutation(
    "wrong-jump",
    "`{code}` {detail}",
)
ACCUMULATOR_MISSING = Mutation(
    "line-missing",
    "Your loop builds on `{code}`, but `{code}` has no value yet in the first round. It needs a "
    "starting value before the loop begins.",
    Effect.ADDS,
    is_mechanical=True,
)


def change_iterable(program: Program, loop: ast.For | ast.comprehension) -> Iterator[Patch]:
    """Put what a loop goes through in `range`, `enumerate` or `zip`, if the code raised."""
    if not program.error or not program.was_evaluated(loop.iter):
        return
    node = loop.iter
    old = program.text(node)
    value = program.value(node)
    if type(value) is int:
        yield replace_node(
            program, node, f"range({old})", LOOP_OVER_NUMBER, prior=-2, group="range"
        )
    elif isinstance(loop.target, ast.Tuple):
        if program.failing_node is not loop.target:
            return
        if isinstance(node, ast.Tuple):
            yield replace_node(program, node, f"zip(*({old}))", LOOP_WITHOUT_ZIP, prior=-1)
        elif isinstance(value, dict):
            yield replace_node(program, node, f"({old}).items()", LOOP_OVER_KEYS, prior=-1)
        else:
            yield replace_node(program, node, f"enumerate({old})", LOOP_WITHOUT_INDEX, prior=-1)
    elif program.kind(node) != "range" and _raised_as_index(program, last_name(loop.target)):
        name = last_name(loop.target)
        yield replace_node(program, node, f"range(len({old}))", ITEM_AS_INDEX, prior=-1, other=name)


def _raised_as_index(program: Program, name: str) -> bool:
    """Return whether the expression that raised is, or is part of, an index with this variable."""
    subscript = program.enclosing(program.failing_node, ast.Subscript)
    return subscript is not None and name in names_in(subscript.slice)


def swap_break_and_continue(program: Program, node: ast.Break | ast.Continue) -> Iterator[Patch]:
    """Turn `break` into `continue`, and `continue` into `break`."""
    if not program.has_run(node):
        return
    if isinstance(node, ast.Break):
        new = "continue"
        detail = "ends the whole loop. Here, only the rest of this round should be skipped."
    else:
        new = "break"
        detail = "skips only the rest of this round, and the loop goes on. Here, it should end."
    prior = -2 if _is_idle_continue(program, node) else 0.6
    yield replace_node(program, node, new, WRONG_JUMP, prior=prior, detail=detail)


def _is_idle_continue(program: Program, node: ast.stmt) -> bool:
    """Return whether a `continue` has no effect, because it is the last thing in its loop."""
    loop = program.enclosing(node, ast.For | ast.While)
    return isinstance(node, ast.Continue) and node.end_lineno == loop.end_lineno


def start_accumulator(program: Program, loop: ast.For | ast.While) -> Iterator[Patch]:
    """Set a variable to 0 or to an empty list before the loop that adds to it."""
    node = program.failing_node
    if not isinstance(program.error, NameError) or not isinstance(node, ast.Name):
        return
    if node not in ast.walk(loop):
        return
    statement = program.statement_of(node)
    target = assigned_target(statement) or getattr(statement, "target", None)
    is_updated = target is not None and last_name(target) == node.id
    if not is_updated and last_name(program.parents[node]) not in ("append", "extend"):
        return
    for start in ("0", "[]"):
        splice = insert_before(program, loop, indent_like(loop, f"{node.id} = {start}"))
        yield Patch(program, ACCUMULATOR_MISSING, -0.5, (splice,), (node,), {"code": node.id})
