"""Patches that take a term or a factor out of a formula, or put one in."""

import ast
from collections.abc import Iterator
from functools import cache, partial

from torch import Tensor

from gptcheck.diagnosis.program.inspection import Program, value_kind
from gptcheck.diagnosis.program.syntax import last_name, names_in
from gptcheck.diagnosis.repair.mutations.formulas.operators import (
    NUMERIC_KINDS,
    SIGNS,
    TERM_NEEDLESS,
    read_operation,
)
from gptcheck.diagnosis.repair.mutations.wording.describing import join_sentences, state_value
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, replace_node

OFF_BY_ONE = Mutation(
    "off-by-one",
    "`{code}` is 1 too {direction} for the way that the rest of your code uses it. {detail}",
)
TERM_MISSING = Mutation(
    "term-missing",
    "For the rest of your code to work, `{code}` would still have to {action}. So either a part "
    "of the formula is missing here, or a value that goes into it is wrong. {detail}",
    Effect.ADDS,
    can_compensate=True,
)

# What each operator does to its left operand.
ACTIONS = {
    "+": "have something added to it",
    "-": "have something subtracted from it",
    "*": "be multiplied by something",
    "/": "be divided by something",
    "//": "be divided by something",
    "**": "be raised to a power",
}
USUAL_TERMS = [(ast.Mult, "2"), (ast.FloorDiv, "2")]


def remove_term(program: Program, node: ast.BinOp) -> Iterator[Patch]:
    """Replace an operation by one of its operands."""
    if not program.was_evaluated(node):
        return
    left, sign, right = read_operation(program, node)
    if right == "1" and sign in ("+", "-"):
        yield _patch_by_one(program, node, left, is_too_large=sign == "+", prior=0.8)
    whole = program.text(node)
    code = f"{sign} {right}"
    yield replace_node(program, node, left, TERM_NEEDLESS, prior=1.5, code=code, whole=whole)
    code = f"{left} {sign}"
    yield replace_node(program, node, right, TERM_NEEDLESS, prior=1.6, code=code, whole=whole)


def add_term(program: Program, node: ast.expr) -> Iterator[Patch]:
    """Add to a number or a tensor: 1, a value that is in scope, or a term of the reference's."""
    kind = program.kind(node)
    parent = program.parents[node]
    if kind not in NUMERIC_KINDS or isinstance(node, ast.Constant):
        return
    if isinstance(parent, ast.Attribute) and kind != "tensor":
        return
    if kind == "int" or (kind == "tensor" and not program.value(node).is_floating_point()):
        for sign in ("+", "-"):
            new = f"({program.text(node)}) {sign} 1"
            yield _patch_by_one(program, node, new, is_too_large=sign == "-", prior=1.6)
    is_whole_formula = isinstance(parent, ast.Assign | ast.Return | ast.AugAssign)
    base_prior = 0 if is_whole_formula else 0.9
    yield from _add_value_in_scope(program, node, base_prior)
    yield from _add_references_term(program, node, base_prior)


def _patch_by_one(
    program: Program, node: ast.expr, new: str, is_too_large: bool, prior: float
) -> Patch:
    direction = "large" if is_too_large else "small"
    detail = partial(_explain_count, program, node, is_too_large)
    return replace_node(
        program, node, new, OFF_BY_ONE, prior=prior, detail=detail, direction=direction
    )


def _explain_count(program: Program, node: ast.expr, is_too_large: bool) -> str:
    parent = program.parents[node]
    is_in_range = isinstance(parent, ast.Call) and last_name(parent.func) in ("range", "arange")
    if is_in_range or isinstance(parent, ast.Slice):
        rule = "A range or a slice includes its start, and stops just before its end."
    elif is_too_large and program.enclosing(parent, ast.Subscript):
        rule = "Indices count from 0, so the last one is 1 less than the length."
    else:
        rule = "Work through a very small example by hand, and count."
    return join_sentences(state_value(program, node) if program.kind(node) == "int" else "", rule)


def _add_value_in_scope(program: Program, node: ast.expr, base_prior: float) -> Iterator[Patch]:
    value = program.value(node)
    kind = program.kind(node)
    unused = program.unused_names(node)
    division = "//" if kind == "int" else "/"
    for name, other in program.scope(node).items():
        if value_kind(other) not in NUMERIC_KINDS:
            continue
        if isinstance(other, Tensor) and kind != "tensor":
            continue
        may_be_shortcut = (
            isinstance(other, Tensor) and "." not in name and other.shape == value.shape
        )
        # Any other such formula may mimic a cure, and would explain nothing.
        if name in unused or kind == "int":
            signs = ["+", "*", "-", division]
        elif may_be_shortcut:
            signs = ["+"]
        else:
            continue
        for sign in signs:
            yield replace_node(
                program,
                node,
                f"({program.text(node)}) {sign} {name}",
                TERM_MISSING,
                prior=base_prior + (1.7 if sign in ("+", "*") else 2.2),
                detail=partial(_explain_missing_value, program, node, name),
                group=(sign, name),
                action=ACTIONS[sign],
            )


def _explain_missing_value(program: Program, node: ast.expr, name: str) -> str:
    if name in program.unused_names(node):
        return f"Your code never uses `{name}`, so ask yourself where that belongs."
    if isinstance(program.scope(node)[name], Tensor):
        return "What is missing is a tensor of the same shape, which your code already has."
    return "What is missing is a whole number that your code already has, such as a size."


def _add_references_term(program: Program, node: ast.expr, base_prior: float) -> Iterator[Patch]:
    available = {*program.scope(node), "math", "torch"}
    prior = base_prior + 1.8
    for operator, term in [*program.vocabulary.terms, *USUAL_TERMS]:
        sign = SIGNS[operator]
        if sign in ACTIONS and term != "1" and _find_variables(term) <= available:
            new = f"({program.text(node)}) {sign} ({term})"
            detail = "Compare your code with the docstring and the chapter, one term at a time."
            yield replace_node(
                program, node, new, TERM_MISSING, prior=prior, detail=detail, action=ACTIONS[sign]
            )


@cache
def _find_variables(code: str) -> set[str]:
    return names_in(ast.parse(code))
