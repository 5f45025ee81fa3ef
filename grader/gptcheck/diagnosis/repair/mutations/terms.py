"""Patches that take a term or a factor out of a formula, or put one in."""

import ast
from collections.abc import Iterator
from functools import cache

from torch import Tensor

from gptcheck.diagnosis.program.inspection import Program, value_kind
from gptcheck.diagnosis.program.syntax import names_in
from gptcheck.diagnosis.repair.mutations.operators import (
    NUMERIC_KINDS,
    SIGNS,
    TERM_NEEDLESS,
    read_operation,
)
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, replace_node

OFF_BY_ONE = Mutation("off-by-one", "`{code}` is off by one.")
TERM_MISSING = Mutation(
    "term-missing", "`{code}` lacks {detail}.", Effect.ADDS, can_compensate=True
)

# What the right operand of each operator is called.
OPERAND_NAMES = {
    "+": "a term", "-": "a term", "*": "a factor", "/": "a divisor", "//": "a divisor",
    "**": "a power",
}  # fmt: skip
USUAL_TERMS = [(ast.Mult, "2"), (ast.FloorDiv, "2")]


def remove_term(program: Program, node: ast.BinOp) -> Iterator[Patch]:
    """Replace an operation by one of its operands."""
    if not program.was_evaluated(node):
        return
    left, sign, right = read_operation(program, node)
    if right == "1" and sign in ("+", "-"):
        yield replace_node(program, node, left, OFF_BY_ONE, prior=0.8)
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
            yield replace_node(program, node, new, OFF_BY_ONE, prior=1.6)
    is_whole_formula = isinstance(parent, ast.Assign | ast.Return | ast.AugAssign)
    base_prior = 0 if is_whole_formula else 0.9
    yield from _add_value_in_scope(program, node, base_prior)
    yield from _add_references_term(program, node, base_prior)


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
            detail = OPERAND_NAMES[sign]
            if name in unused:
                detail += f": `{name}` is never used"
            yield replace_node(
                program,
                node,
                f"({program.text(node)}) {sign} {name}",
                TERM_MISSING,
                prior=base_prior + (1.7 if sign in ("+", "*") else 2.2),
                detail=detail,
                group=(sign, name),
            )


def _add_references_term(program: Program, node: ast.expr, base_prior: float) -> Iterator[Patch]:
    available = {*program.scope(node), "math", "torch"}
    prior = base_prior + 1.8
    for operator, term in [*program.vocabulary.terms, *USUAL_TERMS]:
        sign = SIGNS[operator]
        if sign in OPERAND_NAMES and term != "1" and _find_variables(term) <= available:
            new = f"({program.text(node)}) {sign} ({term})"
            detail = OPERAND_NAMES[sign]
            yield replace_node(program, node, new, TERM_MISSING, prior=prior, detail=detail)


@cache
def _find_variables(code: str) -> set[str]:
    return names_in(ast.parse(code))
