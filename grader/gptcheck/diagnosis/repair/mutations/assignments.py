"""Patches for where a result is kept: under which name, in place or not, and as a copy or not."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program, value_kind
from gptcheck.diagnosis.program.syntax import assigned_target, last_name, names_in, receiver_of
from gptcheck.diagnosis.program.tree import Write
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.repair.mutations.operators import SIGNS
from gptcheck.diagnosis.repair.mutations.statements import list_siblings
from gptcheck.diagnosis.repair.mutations.variables import MISSPELT_NAME, OWNER_MISSING
from gptcheck.diagnosis.repair.patches import (
    Mutation,
    Patch,
    indent_like,
    insert_before,
    overwrite,
    replace_node,
)

WRONG_TARGET = Mutation(
    "wrong-target", "The result is kept as `{code}`, which is not the name that later code reads."
)
WORKS_IN_PLACE = Mutation(
    "works-in-place", "`{code}` works in place, on a tensor or list that is still needed."
)
RESULT_DISCARDED = Mutation(
    "result-discarded", "`{code}` makes a new value and changes nothing. Its result is thrown away."
)
STRAY_COMMA = Mutation(
    "stray-comma", "The comma after `{code}` makes it a tuple of one.", is_mechanical=True
)
VALUE_STALE = Mutation(
    "value-stale", "`{code}` is set once, and is out of date when it is read again later."
)
NOT_A_COPY = Mutation(
    "not-a-copy", "`{code}` makes no copy, so a later change in place reaches the original too."
)
SUM_OVERWRITTEN = Mutation(
    "sum-overwritten", "`{code}` is overwritten here, where it should be added to."
)

# Methods whose result may share its memory with the tensor.
VIEW_METHODS = {"detach", "flatten", "view", "reshape", "contiguous", "float", "double", "ravel"}


def keep_discarded_value(program: Program, node: ast.Name) -> Iterator[Patch]:
    """Assign to a variable what was assigned to `_`."""
    if node.id == "_" and isinstance(node.ctx, ast.Store) and program.has_run(node):
        for name in program.scope(node):
            if name.isidentifier() and name != "self":
                yield replace_node(program, node, name, WRONG_TARGET, prior=0.8)


def change_target(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Assign to another variable or attribute, or rename an attribute as the reference has it."""
    target = node.targets[0]
    old = program.text(target)
    if program.value(node.value) is UNKNOWN or not isinstance(target, ast.Name | ast.Attribute):
        return
    for name, value in program.scope(node).items():
        is_same_kind = value_kind(value) == program.kind(node.value)
        if name != old and is_same_kind and name.count(".") == old.count("."):
            yield replace_node(program, target, name, WRONG_TARGET, prior=2)
    if isinstance(target, ast.Name) and f"self.{old}" in program.source.text:
        yield replace_node(program, target, f"self.{old}", OWNER_MISSING, prior=0, group="self.")
    if old.startswith("self.") and old.removeprefix("self.") not in program.vocabulary.attributes:
        yield from _rename_attribute(program, target)


def _rename_attribute(program: Program, target: ast.expr) -> Iterator[Patch]:
    old = program.text(target)
    attributes = [node for node in program.nodes if isinstance(node, ast.Attribute)]
    uses = [node for node in attributes if program.text(node) == old]
    for name in program.vocabulary.attributes:
        if f"self.{name} " not in program.source.text:
            splices = tuple(overwrite(program, use, f"self.{name}") for use in uses)
            yield Patch(
                program,
                MISSPELT_NAME,
                prior=0.5,
                splices=splices,
                nodes=(target,),
                quotes={"code": old},
            )


def avoid_working_in_place(
    program: Program, node: ast.AugAssign | ast.Attribute
) -> Iterator[Patch]:
    """Turn `x += y` into `x = x + y`, and `x.add_` into `x.add`."""
    if not program.has_run(node):
        return
    if isinstance(node, ast.AugAssign):
        target = program.text(node.target)
        sign = SIGNS[type(node.op)]
        new = f"{target} = {target} {sign} ({program.text(node.value)})"
        code = f"{sign}="
        yield replace_node(program, node, new, WORKS_IN_PLACE, prior=0.5, group="all", code=code)
    elif node.attr.endswith("_") and not node.attr.startswith("_"):
        new = program.text(node).removesuffix("_")
        code = node.attr
        yield replace_node(program, node, new, WORKS_IN_PLACE, prior=0.8, group="all", code=code)


def keep_result(program: Program, node: ast.Expr) -> Iterator[Patch]:
    """Turn a line such as `x.tanh()` into `x = x.tanh()`."""
    call = node.value
    if not isinstance(call, ast.Call) or not program.has_run(node) or program.value(call) is None:
        return
    operands = [receiver_of(call), *call.args[:1]]
    operand_names = [operand.id for operand in operands if isinstance(operand, ast.Name)]
    result_type = type(program.value(call))
    same_type = [name for name, value in program.scope(node).items() if type(value) is result_type]
    for name in unique([*operand_names, *same_type]):
        yield replace_node(
            program,
            node,
            f"{name} = {program.text(call)}",
            RESULT_DISCARDED,
            prior=0 if name in operand_names else 1.5,
            group=last_name(call.func),
        )


def remove_stray_comma(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Turn `x = y,` into `x = y`."""
    if isinstance(node.value, ast.Tuple) and len(node.value.elts) == 1:
        item = program.text(node.value.elts[0])
        yield replace_node(program, node.value, item, STRAY_COMMA, prior=-2, group="all", code=item)


def refresh_stale_value(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """After a line such as `shortcut = x`, set `shortcut` again once a newer value is made."""
    if not isinstance(node.value, ast.Name) or not program.has_run(node):
        return
    target = program.text(node.targets[0])
    siblings = list_siblings(program, node)
    for earlier, later in pairwise(siblings[siblings.index(node) + 1 :]):
        newer = assigned_target(earlier) or getattr(earlier, "target", None)
        if isinstance(newer, ast.Name) and newer.id != target:
            line = indent_like(later, f"{target} = {newer.id}")
            yield Patch(
                program,
                VALUE_STALE,
                prior=1.2 if newer.id == node.value.id else 1.4,
                splices=(insert_before(program, later, line),),
                nodes=(node, later),
                quotes={"code": target},
            )


def copy_view(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Clone a view of a tensor, if either of the two is later changed in place."""
    for item in getattr(node.value, "elts", [node.value]):
        if program.kind(item) == "tensor" and _is_view(item) and _is_changed_later(program, node):
            new = f"{program.text(item)}.clone()"
            yield replace_node(program, item, new, NOT_A_COPY, prior=-1, group="all")


def _is_view(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Call) and last_name(node.func) in VIEW_METHODS:
        return _is_view(receiver_of(node))
    if isinstance(node, ast.Subscript | ast.Attribute):
        return _is_view(node.value)
    return isinstance(node, ast.Name)


def _is_changed_later(program: Program, assignment: ast.Assign) -> bool:
    """Return whether a later line changes in place any variable that an assignment names."""
    writes = list(program.changes_in_place)
    for statement in program.statements:
        if isinstance(statement, ast.AugAssign):
            writes.append(Write(statement.lineno, last_name(statement.target)))
    names = names_in(assignment)
    return any(write.line > assignment.lineno and write.name in names for write in writes)


def accumulate(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Turn `x = y` into `x = x + y`."""
    target = program.text(node.targets[0])
    if program.has_run(node) and target in program.scope(node):
        new = f"{target} = {target} + ({program.text(node.value)})"
        yield replace_node(program, node, new, SUM_OVERWRITTEN, prior=1.5, group="all", code=target)
