"""Patches for where a result is kept: under which name, in place or not, and as a copy or not."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from torch import Tensor

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program, value_kind
from gptcheck.diagnosis.program.syntax import assigned_target, last_name, names_in, receiver_of
from gptcheck.diagnosis.program.tree import Write
from gptcheck.diagnosis.program.vocabulary import LIBRARIES, unique
from gptcheck.diagnosis.repair.mutations.formulas.operators import SIGNS
from gptcheck.diagnosis.repair.mutations.structure.statements import list_siblings
from gptcheck.diagnosis.repair.mutations.wording.describing import line_number
from gptcheck.diagnosis.repair.patches import (
    Effect,
    Mutation,
    Patch,
    indent_like,
    insert_before,
    overwrite,
    replace_node,
)

WRONG_TARGET = Mutation(
    "wrong-target",
    "You store this result in `{code}`, but the code that needs it reads `{detail}`. So that code "
    "never sees the result.",
)
NOT_STORED_ON_SELF = Mutation(
    "owner-missing",
    "You store this value in `{code}`, a local variable that is gone when the method ends. Other "
    "methods, and torch itself, can find only what is stored on `self`.",
    Effect.ADDS,
    is_mechanical=True,
)
MISNAMED_ATTRIBUTE = Mutation(
    "misspelt-name",
    "You store this as `{code}`, but it is looked for under another name. Compare your names with "
    "those in the docstring, letter by letter.",
    is_mechanical=True,
)
ASSIGNMENT_REVERSED = Mutation(
    "assignment-reversed",
    "The two sides of `{code}` are the wrong way round. `=` reads the value on its right, and "
    "stores it under the name on its left.",
    is_mechanical=True,
)
COMPARISON_FOR_ASSIGNMENT = Mutation(
    "comparison-for-assignment",
    "`{code}` only compares its two sides, and the answer is thrown away. `==` asks whether two "
    "things are equal, while a single `=` stores a value.",
    is_mechanical=True,
)
NONE_STORED = Mutation(
    "none-stored",
    "`{code}` does its work in place and returns None. You store that None in `{other}`, in place "
    "of the value that you want to keep.",
    is_mechanical=True,
)
WORKS_IN_PLACE = Mutation(
    "works-in-place",
    "`{code}` works in place: it changes the existing tensor or list, and makes no new one. Here "
    "a new one is needed. A change in place reaches every name for the same object, including the "
    "caller's, and cannot give a tensor a larger shape or another dtype.",
)
RESULT_DISCARDED = Mutation(
    "result-discarded",
    "`{code}` computes a new value, but you do not store it, so it is thrown away. The lines "
    "after it go on without that result.",
)
STRAY_COMMA = Mutation(
    "stray-comma",
    "There is a comma after `{code}`. In Python, that comma makes a tuple with one item, so you "
    "store the tuple and not the item itself.",
    is_mechanical=True,
)
VALUE_STALE = Mutation(
    "value-stale",
    "`{code}` keeps the value that it is given here, and does not follow later changes. By line "
    "{detail} your code has computed a newer value, and from there on it needs `{code}` to hold "
    "that one.",
)
NOT_A_COPY = Mutation(
    "not-a-copy",
    "Giving `{code}` a new name does not make a copy, so that name shares its numbers with the "
    "original tensor. A later line changes one of the two in place, which changes both. `clone` "
    "makes a tensor with numbers of its own.",
)
SUM_OVERWRITTEN = Mutation(
    "sum-overwritten",
    "This line replaces `{code}` with a new value, so what `{code}` held before is lost. The new "
    "value has to be added to the old one.",
)
SIGN_AFTER_EQUALS = Mutation(
    "sum-overwritten",
    "You have written `={detail}`, with the sign after the `=`. Python reads that as a plain "
    "assignment of a signed value, so what `{code}` held before is lost. An operator that updates "
    "a variable has its sign first.",
    is_mechanical=True,
)

# Methods whose result may share its memory with the tensor.
VIEW_METHODS = {"detach", "flatten", "view", "reshape", "contiguous", "float", "double", "ravel"}


def keep_discarded_value(program: Program, node: ast.Name) -> Iterator[Patch]:
    """Assign to a variable what was assigned to `_`."""
    if node.id == "_" and isinstance(node.ctx, ast.Store) and program.has_run(node):
        for name in program.scope(node):
            if name.isidentifier() and name != "self":
                yield replace_node(program, node, name, WRONG_TARGET, prior=0.8, detail=name)


def change_target(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Assign to another variable or attribute, or rename an attribute as the reference has it."""
    target = node.targets[0]
    old = program.text(target)
    if program.value(node.value) is UNKNOWN or not isinstance(target, ast.Name | ast.Attribute):
        return
    for name, value in program.scope(node).items():
        is_same_kind = value_kind(value) == program.kind(node.value)
        if name != old and is_same_kind and name.count(".") == old.count("."):
            yield replace_node(program, target, name, WRONG_TARGET, prior=2, detail=name)
    if isinstance(target, ast.Name) and f"self.{old}" in program.source.text:
        yield replace_node(
            program, target, f"self.{old}", NOT_STORED_ON_SELF, prior=0, group="self."
        )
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
                MISNAMED_ATTRIBUTE,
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
    """Turn a line such as `x.tanh()` or `x + y` into `x = x.tanh()` or `x = x + y`."""
    expression = node.value
    if isinstance(expression, ast.Call):
        operands = [receiver_of(expression), *expression.args[:1]]
    elif isinstance(expression, ast.BinOp):
        operands = [expression.left, expression.right]
    else:
        return
    if not program.has_run(node) or program.value(expression) is None:
        return
    # In `self.norm(x)` and `torch.tanh(x)`, what stands before the dot is not what is worked on.
    operand_names = [
        operand.id
        for operand in operands
        if isinstance(operand, ast.Name) and operand.id not in ("self", *LIBRARIES)
    ]
    result_type = type(program.value(expression))
    same_type = [name for name, value in program.scope(node).items() if type(value) is result_type]
    for name in unique([*operand_names, *same_type]):
        new = f"{name} = {program.text(expression)}"
        prior = 0 if name in operand_names else 1.5
        # Someone who takes one call to work in place often takes them all to.
        group = "all" if name in operand_names[:1] and result_type is Tensor else None
        yield replace_node(program, node, new, RESULT_DISCARDED, prior=prior, group=group)


def assign_for_comparison(program: Program, node: ast.Expr) -> Iterator[Patch]:
    """Turn a line such as `x[0] == y` into `x[0] = y`."""
    test = node.value
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq) and program.has_run(node):
        new = f"{program.text(test.left)} = {program.text(test.comparators[0])}"
        yield replace_node(program, node, new, COMPARISON_FOR_ASSIGNMENT, prior=-3, group="all")


def reverse_assignment(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Turn `eps = self.eps` into `self.eps = eps`, if its right side does not exist."""
    if node.value is program.failing_node and isinstance(node.value, ast.Name | ast.Attribute):
        new = f"{program.text(node.value)} = {program.text(node.targets[0])}"
        yield replace_node(program, node, new, ASSIGNMENT_REVERSED, prior=-1)


def discard_none(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Turn `items = items.append(x)` into `items.append(x)`."""
    call = node.value
    if not isinstance(call, ast.Call) or program.value(call) is not None:
        return
    target = program.text(node.targets[0])
    receiver = receiver_of(call)
    if receiver and program.text(receiver) == target:
        code = last_name(call.func)
        yield replace_node(
            program,
            node,
            program.text(call),
            NONE_STORED,
            prior=-2,
            group=code,
            code=code,
            other=target,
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
                wording=str(line_number(program, later)),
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
    """Turn `x = y` into `x = x + y`, and `x =- y` into `x = x - y`."""
    target = program.text(node.targets[0])
    if not program.has_run(node) or target not in program.scope(node):
        return
    value = program.text(node.value)
    new = f"{target} = {target} + ({value})"
    if value[0] in "+-" and f"={value[0]} " in program.text(node):
        yield replace_node(
            program,
            node,
            new,
            SIGN_AFTER_EQUALS,
            prior=-1,
            detail=value[0],
            group="sign",
            code=target,
        )
    else:
        yield replace_node(program, node, new, SUM_OVERWRITTEN, prior=1.5, group="all", code=target)
