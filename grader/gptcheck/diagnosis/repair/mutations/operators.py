"""Patches that change an operator: of arithmetic, of a comparison, of a condition or of sign."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

import torch

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program
from gptcheck.diagnosis.repair.mutations.arguments import WRONG_ORDER
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, replace_node

WRONG_OPERATOR = Mutation("wrong-operator", "`{sign}` is the wrong operator in `{code}`.")
WRONG_COMPARISON = Mutation("wrong-comparison", "`{code}` makes the wrong test: {detail}.")
WRONG_SIGN = Mutation(
    "wrong-sign", "`{code}` is the wrong way round: {detail}.", can_compensate=True
)
TERM_NEEDLESS = Mutation("term-needless", "`{code}` does not belong in `{whole}`.", Effect.REMOVES)
ZERO_IS_FALSE = Mutation(
    "zero-is-false",
    "The test of `{code}` takes 0, or an empty value, for None. Test for None itself.",
)

NUMERIC_KINDS = ("tensor", "int", "float")
SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.BitXor: "^", ast.BitAnd: "&", ast.BitOr: "|",
    ast.LShift: "<<", ast.RShift: ">>",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
    ast.UAdd: "+", ast.USub: "-", ast.Invert: "~", ast.Not: "not", ast.And: "and", ast.Or: "or",
}  # fmt: skip
# For each operator, those that it may have been written for.
ALTERNATIVES = {
    "+": ["-", "*"], "-": ["+"], "*": ["/", "@", "+", "**"], "/": ["//", "*"],
    "//": ["/", "*", "%"], "%": ["//"], "**": ["*"], "@": ["*"], "^": ["**"], "&": ["|"],
    "|": ["&"], "and": ["or", "&"], "or": ["and", "|"],
}  # fmt: skip
ORDER_MATTERS = ("-", "/", "//", "@", "**")
OPPOSITE_COMPARISONS = {
    "<": [">", ">="], "<=": [">", ">="], ">": ["<", "<="], ">=": ["<", "<="], "==": ["!="],
    "!=": ["=="], "is": ["is not"], "is not": ["is"], "in": ["not in"], "not in": ["in"],
}  # fmt: skip
# These differ only when both sides are equal.
NEAR_COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "is": "==", "==": "is"}


class Operation(NamedTuple):
    """A binary operation as three pieces of text."""

    left: str
    sign: str
    right: str


def read_operation(program: Program, node: ast.BinOp) -> Operation:
    return Operation(program.text(node.left), SIGNS[type(node.op)], program.text(node.right))


def change_operator(program: Program, node: ast.BinOp) -> Iterator[Patch]:
    """Replace an arithmetic operator, or exchange its operands."""
    if not program.was_evaluated(node):
        return
    left, sign, right = read_operation(program, node)
    for other in ALTERNATIVES.get(sign, []):
        if (sign, other) == ("*", "**") and not isinstance(node.right, ast.Constant):
            continue
        is_classic = other == "//" or sign == "^"  # A float for a size, or `^` for a power.
        yield replace_node(
            program,
            node,
            f"({left}) {other} ({right})",
            WRONG_OPERATOR,
            prior=0.4 if is_classic else 1.2,
            group=(sign, other),
            sign=sign,
        )
    if sign in ORDER_MATTERS or program.kind(node) not in NUMERIC_KINDS:
        new = f"({right}) {sign} ({left})"
        yield replace_node(program, node, new, WRONG_ORDER, prior=1.3, code=left, other=right)


def change_comparison(program: Program, node: ast.Compare) -> Iterator[Patch]:
    """Replace a comparison by its opposite, or by the one that treats equality the other way."""
    if len(node.ops) != 1 or not program.was_evaluated(node):
        return
    sign = SIGNS[type(node.ops[0])]
    details = dict.fromkeys(OPPOSITE_COMPARISONS[sign], "it is the opposite of what is needed")
    details[NEAR_COMPARISONS.get(sign, sign)] = "think of the case in which both sides are equal"
    for other, detail in details.items():
        new = f"({program.text(node.left)}) {other} ({program.text(node.comparators[0])})"
        yield replace_node(program, node, new, WRONG_COMPARISON, prior=0.9, detail=detail)


def change_boolean_operator(program: Program, node: ast.BoolOp) -> Iterator[Patch]:
    """Replace `and` or `or`, or leave out one of its operands."""
    sign = SIGNS[type(node.op)]
    operands = [f"({program.text(operand)})" for operand in node.values]
    for other in ALTERNATIVES[sign]:
        new = f" {other} ".join(operands)
        yield replace_node(program, node, new, WRONG_OPERATOR, prior=1.3, sign=sign)
    whole = program.text(node)
    for index, operand in enumerate(node.values):
        new = f" {sign} ".join(operands[:index] + operands[index + 1 :])
        code = program.text(operand)
        yield replace_node(program, node, new, TERM_NEEDLESS, prior=1.6, code=code, whole=whole)


def compare_with_none(
    program: Program, node: ast.BoolOp | ast.If | ast.IfExp | ast.While
) -> Iterator[Patch]:
    """Turn `if k` into `if k is not None`, and `if not k` into `if k is None`."""
    tests = node.values if isinstance(node, ast.BoolOp) else [node.test]
    for test in tests:
        subject = test
        comparison = "is not None"
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            subject = test.operand
            comparison = "is None"
        if program.value(subject) is not UNKNOWN and program.kind(subject) != "bool":
            code = program.text(subject)
            new = f"({code}) {comparison}"
            yield replace_node(
                program, test, new, ZERO_IS_FALSE, prior=0.3, group="None", code=code
            )


def change_sign(program: Program, node: ast.expr) -> Iterator[Patch]:
    """Remove a negation, or add one to a mask or a number."""
    value = program.value(node)
    old = program.text(node)
    parent = program.parents[node]
    is_mask = isinstance(value, torch.Tensor) and value.dtype == torch.bool
    detail = "True stands where False should" if is_mask or type(value) is bool else "its sign"
    if isinstance(node, ast.UnaryOp):
        if program.was_evaluated(node) and not isinstance(node.operand, ast.Constant):
            operand = program.text(node.operand)
            sign = SIGNS[type(node.op)]
            yield replace_node(program, node, operand, WRONG_SIGN, prior=1, detail=detail)
            yield replace_node(program, node, f"~({operand})", WRONG_OPERATOR, prior=1.5, sign=sign)
    elif is_mask and not isinstance(parent, ast.UnaryOp):
        yield replace_node(program, node, f"~({old})", WRONG_SIGN, prior=1, detail=detail)
    elif program.kind(node) in NUMERIC_KINDS and not isinstance(node, ast.Constant):
        prior = 1.2 if isinstance(parent, ast.Return | ast.Slice) else 3
        yield replace_node(program, node, f"-({old})", WRONG_SIGN, prior=prior, detail=detail)
