"""Patches that change a constant: a number, an axis, a switch or the key of an entry."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.repair.patches import Mutation, Patch, replace_node

WRONG_NUMBER = Mutation("wrong-number", "`{number}` is the wrong number in `{code}`.")
WRONG_AXIS = Mutation("wrong-axis", "`{code}` works along the wrong axis.")
SIZE_OF_WRONG_AXIS = Mutation("wrong-axis", "`{code}` is the size of the wrong axis.")
WRONG_SWITCH = Mutation("wrong-switch", "`{code}` is set the wrong way.")
WRONG_KEY = Mutation("wrong-key", "{code} names the wrong entry.")

AXIS_KEYWORDS = {"dim", "axis", "dims", "dim1", "dim2"}
TAKES_AN_AXIS = {"size", "shape", "transpose", "permute", "unsqueeze", "squeeze", "flatten"}
AXES = (0, 1, 2, 3, -1, -2, -3)
MAX_AXES = 4

WORD = re.compile(r"[A-Za-z_]\w*")
# A word of a string literal that is neither an f-string's field, as in {i}, nor its prefix.
WORD_IN_LITERAL = re.compile(r"(?<![{\w])[A-Za-z_]\w*(?![\w}]|['\"].)")
MIN_WORD_SIMILARITY = 0.6


def change_constant(program: Program, node: ast.Constant | ast.UnaryOp) -> Iterator[Patch]:
    """Flip a boolean, or try other values for an axis or a number."""
    value = program.value(node)
    parent = program.parents[node]
    # Python reads -1 as a minus sign and a 1. The two are changed together.
    is_literal = isinstance(node, ast.Constant) or isinstance(node.operand, ast.Constant)
    if not is_literal or isinstance(parent, ast.UnaryOp) or not isinstance(value, int | float):
        return
    context = _find_context(program, node)
    code = program.text(context)
    if isinstance(value, bool):
        if isinstance(parent, ast.keyword):
            code = program.text(parent)
        yield replace_node(program, node, str(not value), WRONG_SWITCH, prior=1, code=code)
    elif _is_axis(program, node, context):
        is_size = _name_operation(context) in ("size", "shape")
        mutation = SIZE_OF_WRONG_AXIS if is_size else WRONG_AXIS
        for axis in AXES:
            if axis != value:
                prior = 0.6 + abs(axis + 0.5) / 5  # The first and last axes are the likeliest.
                yield replace_node(program, node, str(axis), mutation, prior=prior, code=code)
    else:
        number = program.text(node)
        for new, prior in _list_other_numbers(program, value).items():
            yield replace_node(
                program, node, str(new), WRONG_NUMBER, prior=prior, code=code, number=number
            )


def _find_context(program: Program, node: ast.expr) -> ast.AST:
    """Return the smallest piece of code around a constant that makes sense as a quotation."""
    parent = program.parents[node]
    context = program.enclosing(parent, ast.expr) or program.statement_of(parent)
    if isinstance(context, ast.Slice | ast.Tuple):
        return program.enclosing(context, ast.Subscript | ast.Call) or context
    return context


def _name_operation(context: ast.AST) -> str:
    """Return what is called or indexed: `x.sum(1)` -> "sum", and `x.shape[1]` -> "shape"."""
    if isinstance(context, ast.Call):
        return last_name(context.func)
    return last_name(context.value) if isinstance(context, ast.Subscript) else ""


def _is_axis(program: Program, node: ast.expr, context: ast.AST) -> bool:
    parent = program.parents[node]
    if isinstance(parent, ast.keyword) and parent.arg in AXIS_KEYWORDS:
        return True
    operation = _name_operation(context)
    references_keywords = program.vocabulary.keywords.get(operation, [])
    reference_gives_axis = any("dim" in keyword for keyword in references_keywords)
    is_reduction = isinstance(parent, ast.Call) and reference_gives_axis
    return (operation in TAKES_AN_AXIS or is_reduction) and abs(program.value(node)) < MAX_AXES


def _list_other_numbers(program: Program, value: float) -> dict[float | str, float]:
    """Return the numbers to try in place of one, each with its prior."""
    priors: dict[float | str, float] = dict.fromkeys(program.vocabulary.numbers, 1.6)
    priors[-value] = 1.3
    priors["-math.inf"] = 2.5
    if isinstance(value, int):
        priors[value + 1] = 1.1
        priors[value - 1] = 1.1
        priors[-1] = 1.4
    priors.pop(value, None)
    return priors


def change_key(program: Program, node: ast.Constant | ast.JoinedStr) -> Iterator[Patch]:
    """Replace each word of a string by each word of the reference's strings."""
    if not isinstance(program.value(node), str):
        return
    old = program.text(node)
    known_words = unique(word for key in program.vocabulary.keys for word in WORD.findall(key))
    for match in WORD_IN_LITERAL.finditer(old):
        word = match[0]
        for other in known_words:
            if other == word:
                continue
            prior = 2.6
            if word not in known_words:
                prior -= 1.2
            if get_close_matches(word, [other], cutoff=MIN_WORD_SIMILARITY):
                prior -= 1
            new = old[: match.start()] + other + old[match.end() :]
            yield replace_node(program, node, new, WRONG_KEY, prior=prior, group=(word, other))
