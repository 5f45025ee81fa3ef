"""Patches that move a bracket, so that the same steps are done in another order."""

import ast
from collections.abc import Iterator
from typing import Any

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import last_name, receiver_of
from gptcheck.diagnosis.repair.mutations.formulas.operators import read_operation
from gptcheck.diagnosis.repair.patches import Mutation, Patch, replace_node

MISPLACED_BRACKET = Mutation(
    "misplaced-bracket",
    "`{code}` has the right steps, but does them in the wrong order, so look at its brackets. "
    "{detail}",
)


def regroup_operation(program: Program, node: ast.BinOp) -> Iterator[Patch]:
    """Apply an operator to only a part of one of its operands."""
    if program.was_evaluated(node):
        for new, detail in _list_regroupings(program, node):
            yield replace_node(program, node, new, MISPLACED_BRACKET, prior=1, detail=detail)


def _list_regroupings(program: Program, node: ast.BinOp) -> Iterator[tuple[str, str]]:
    """Yield each other way to group an operation, with what is wrong with the present one."""
    left, sign, right = read_operation(program, node)
    if isinstance(node.left, ast.BinOp):  # `(a + b) * c` -> `a + (b * c)`, or `(a * c) + b`.
        inner = read_operation(program, node.left)
        detail = _explain_precedence(left, sign)
        yield f"({inner.left}) {inner.sign} (({inner.right}) {sign} ({right}))", detail
        yield f"(({inner.left}) {sign} ({right})) {inner.sign} ({inner.right})", detail
        if isinstance(node.left.right, ast.BinOp):  # `x / d ** 1 / 2` -> `x / d ** (1 / 2)`.
            last = node.left.right.right
            new = f"({program.text(last)}) {sign} ({right})"
            yield _replace_inside(program, node.left, last, new), detail
    if isinstance(node.right, ast.BinOp):  # `a - (b / c)` -> `(a - b) / c`, or `(a - c) / b`.
        inner = read_operation(program, node.right)
        detail = _explain_precedence(right, sign)
        yield f"(({left}) {sign} ({inner.left})) {inner.sign} ({inner.right})", detail
        yield f"(({left}) {sign} ({inner.right})) {inner.sign} ({inner.left})", detail
    if operand := _find_operand(program, node.left):  # `f(a) + b` -> `f(a + b)`.
        new = f"({program.text(operand)}) {sign} ({right})"
        detail = _explain_order(_name_call(node.left), sign)
        yield _replace_inside(program, node.left, operand, new), detail
    if operand := _find_operand(program, node.right):  # `a * f(b)` -> `f(a * b)`.
        new = f"({left}) {sign} ({program.text(operand)})"
        detail = _explain_order(_name_call(node.right), sign)
        yield _replace_inside(program, node.right, operand, new), detail


def _explain_precedence(first: str, sign: str) -> str:
    return (
        f"As it is written, Python works out `{first}` first, and the `{sign}` after that. Here "
        f"the `{sign}` has to be worked out earlier."
    )


def _explain_order(first: str, second: str) -> str:
    return f"You apply `{first}` first and `{second}` after it, but `{second}` has to come first."


def _name_call(call: Any) -> str:
    return last_name(call.func) or ast.unparse(call.func)


def regroup_call(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Turn `f(a + b)` into `f(a) + b` or `a + f(b)`, and `f(g(a))` into `g(f(a))`."""
    operand = _find_operand(program, call)
    if operand is None or not program.was_evaluated(call):
        return
    if isinstance(operand, ast.BinOp):
        left, sign, right = read_operation(program, operand)
        on_left = _replace_inside(program, call, operand, left)
        on_right = _replace_inside(program, call, operand, right)
        name = _name_call(call)
        detail = f"You apply `{name}` to both sides of the `{sign}`, but it is meant for one."
        for new in (f"{on_left} {sign} ({right})", f"({left}) {sign} {on_right}"):
            yield replace_node(program, call, new, MISPLACED_BRACKET, prior=1.2, detail=detail)
    elif innermost := _find_operand(program, operand):
        outer_first = _replace_inside(program, call, operand, program.text(innermost))
        new = _replace_inside(program, operand, innermost, outer_first)
        detail = _explain_order(_name_call(operand), _name_call(call))
        yield replace_node(program, call, new, MISPLACED_BRACKET, prior=1.3, detail=detail)


def narrow_conditional(program: Program, node: ast.IfExp) -> Iterator[Patch]:
    """Turn `a + b if c else d` into `a + (b if c else d)`."""
    if isinstance(node.body, ast.BinOp):
        left, sign, right = read_operation(program, node.body)
        choice = f"({right}) if {program.text(node.test)} else {program.text(node.orelse)}"
        new = f"({left}) {sign} ({choice})"
        detail = f"The `if` chooses everything to its left, so the `else` case loses `{left}` too."
        yield replace_node(program, node, new, MISPLACED_BRACKET, prior=0.5, detail=detail)


def narrow_walrus(program: Program, node: ast.NamedExpr) -> Iterator[Patch]:
    """Turn `a := b > c` into `(a := b) > c`."""
    if isinstance(node.value, ast.Compare):
        left = node.value.left
        new = _replace_inside(
            program, node.value, left, f"{node.target.id} := {program.text(left)}"
        )
        detail = f"`:=` comes last, so `{node.target.id}` gets the comparison's True or False."
        yield replace_node(program, node, new, MISPLACED_BRACKET, prior=0.5, detail=detail)


def _find_operand(program: Program, node: ast.expr) -> ast.expr | None:
    """Return what a call works on: the tensor whose method it is, or else its first argument."""
    if not isinstance(node, ast.Call):
        return None
    receiver = receiver_of(node)
    if receiver and program.kind(receiver) == "tensor":
        return receiver
    return node.args[0] if node.args else None


def _replace_inside(program: Program, outer: ast.AST, inner: ast.AST, new: str) -> str:
    """Return the text of a node, with that of a node inside it replaced."""
    text = program.source.text
    before = text[program.span(outer).start : program.span(inner).start]
    after = text[program.span(inner).end : program.span(outer).end]
    return f"{before}({new}){after}"
