"""Patches for code that reads well as mathematics or English, but not as Python."""

import ast
import re
from collections.abc import Iterator

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.repair.mutations.structure.statements import list_siblings
from gptcheck.diagnosis.repair.patches import (
    Mutation,
    Patch,
    overwrite,
    replace_node,
)

DECIMAL_COMMA = Mutation(
    "wrong-punctuation",
    "Python reads the comma in `{code}` as separating two values, so you get a tuple. A decimal "
    "number is written with a point.",
    is_mechanical=True,
)
LINE_NOT_CONTINUED = Mutation(
    "wrong-punctuation",
    "Python ends a statement at the end of its line, so `{code}` is a statement of its own, and "
    "is not part of the formula above it. A formula can go on over several lines only inside "
    "round brackets.",
    is_mechanical=True,
)
COLON_FOR_EQUALS = Mutation(
    "wrong-punctuation",
    "A `:` after `{code}` only notes its type, and stores nothing. It takes `=` to give it a "
    "value.",
    is_mechanical=True,
)
COMMA_FOR_COLON = Mutation(
    "wrong-punctuation",
    "In `{code}`, the comma separates indices for different dimensions. A range along one "
    "dimension is a slice, which has a colon between its start and its end.",
    is_mechanical=True,
)
AND_FOR_COMMA = Mutation(
    "wrong-punctuation",
    "`and` combines two conditions, and gives only one of its sides. It does not make a pair. To "
    "return several values, put commas between them.",
    is_mechanical=True,
)
SQUARE_FOR_GROUPING = Mutation(
    "wrong-brackets",
    "The square brackets of `{code}` make a Python list. Unlike mathematics, Python groups the "
    "parts of a formula with round brackets only.",
    is_mechanical=True,
)
COMPARISON_NOT_REPEATED = Mutation(
    "comparison-not-repeated",
    "In `{code}`, only the first value is compared. Python takes each of the others as a "
    "condition of its own, which is true unless it is 0 or empty. `in` and `not in` compare one "
    "value with several.",
    is_mechanical=True,
)

DECIMAL_WITH_COMMA = re.compile(r"(?<![\w.])\d+,\d+")


def replace_decimal_comma(program: Program, node: ast.Tuple) -> Iterator[Patch]:
    """Turn `y = 0,5 * x` into `y = 0.5 * x`."""
    text = program.text(node)
    match = DECIMAL_WITH_COMMA.search(text)
    is_whole_value = isinstance(program.parents[node], ast.Assign | ast.Return)
    if match and is_whole_value and program.was_evaluated(node):
        new = text.replace(match[0], match[0].replace(",", "."))
        yield replace_node(program, node, new, DECIMAL_COMMA, prior=-1, code=match[0])


def continue_line(program: Program, node: ast.Expr) -> Iterator[Patch]:
    """Join a line such as `+ shift` to the formula on the line above it."""
    text = program.text(node)
    siblings = list_siblings(program, node)
    if not text.startswith(("+", "-")) or node is siblings[0]:
        return
    above = siblings[siblings.index(node) - 1]
    if isinstance(above, ast.Assign | ast.AugAssign | ast.Return) and above.value:
        formula = f"({program.text(above.value)} {text})"
        splices = (overwrite(program, above.value, formula), overwrite(program, node, "pass"))
        yield Patch(program, LINE_NOT_CONTINUED, -4, splices, (node,), {"code": text})


def assign_for_annotation(program: Program, node: ast.AnnAssign) -> Iterator[Patch]:
    """Turn `self.size: size` into `self.size = size`."""
    if node.value is None:
        target = program.text(node.target)
        new = f"{target} = {program.text(node.annotation)}"
        yield replace_node(program, node, new, COLON_FOR_EQUALS, prior=-2, group="all", code=target)


def slice_for_pair(program: Program, node: ast.Subscript) -> Iterator[Patch]:
    """Turn `x[a, b]` into `x[a:b]`, if the code raised for lack of dimensions."""
    items = getattr(node.slice, "elts", [])
    if len(items) != 2 or any(isinstance(item, ast.Slice) for item in items):
        return
    if "too many indices" in str(program.error) or "not tuple" in str(program.error):
        start, stop = map(program.text, items)
        new = f"({program.text(node.value)})[{start}:{stop}]"
        yield replace_node(program, node, new, COMMA_FOR_COLON, prior=0, group="all")


def return_both(program: Program, node: ast.BoolOp) -> Iterator[Patch]:
    """Turn `return a and b` into `return a, b`."""
    if isinstance(node.op, ast.And) and isinstance(program.parents[node], ast.Return):
        new = ", ".join(map(program.text, node.values))
        yield replace_node(program, node, new, AND_FOR_COMMA, prior=0)


def group_with_round_brackets(program: Program, node: ast.List) -> Iterator[Patch]:
    """Turn `a * [b + c]` into `a * (b + c)`."""
    is_operand = isinstance(program.parents[node], ast.BinOp)
    if not is_operand or len(node.elts) != 1 or not isinstance(node.elts[0], ast.BinOp):
        return
    if program.kind(node.elts[0]) in ("tensor", "float", "int"):
        new = program.text(node.elts[0])
        yield replace_node(program, node, new, SQUARE_FOR_GROUPING, prior=0, group="all")


def repeat_comparison(program: Program, node: ast.BoolOp) -> Iterator[Patch]:
    """Turn `x == a or b` into `x in (a, b)`, and `x != a and b` into `x not in (a, b)`."""
    first, *others = node.values
    if not isinstance(first, ast.Compare) or not isinstance(first.ops[0], ast.Eq | ast.NotEq):
        return
    if all(isinstance(other, ast.Name | ast.Constant) for other in others):
        sign = "in" if isinstance(first.ops[0], ast.Eq) else "not in"
        values = ", ".join(map(program.text, [first.comparators[0], *others]))
        new = f"{program.text(first.left)} {sign} ({values})"
        yield replace_node(program, node, new, COMPARISON_NOT_REPEATED, prior=-1)
