"""Patches that change a constant: a number, an axis, a switch or the key of an entry."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import last_name, receiver_of
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.repair.mutations.formulas.einsum import is_einsum_equation
from gptcheck.diagnosis.repair.mutations.wording.describing import (
    compare_reshaping,
    join_sentences,
    shape_of,
)
from gptcheck.diagnosis.repair.mutations.wording.glossary import KEYWORDS, explain_call
from gptcheck.diagnosis.repair.patches import Mutation, Patch, replace_node

WRONG_NUMBER = Mutation(
    "wrong-number",
    "The number `{number}` in `{code}` does not fit the rest of your code. {detail} Compare it "
    "with the docstring. If it agrees, check the values that it is used with.",
)
WRONG_AXIS = Mutation(
    "wrong-axis",
    "`{code}` works on the wrong dimension. {detail}",
)
SIZE_OF_WRONG_AXIS = Mutation(
    "wrong-axis",
    "`{code}` is the size of the wrong dimension. {detail}",
)
WRONG_TRANSPOSE = Mutation(
    "wrong-axis",
    "`{code}` swaps the last two dimensions only if the tensor has exactly two, and in one test "
    "it has shape {detail}. With batch dimensions in front, you have to name the two dimensions "
    "by counting from the end, where -1 is the last.",
)
WRONG_SWITCH = Mutation(
    "wrong-switch",
    "In `{code}`, the value `{value}` has the opposite effect to the one that is needed. {detail}",
)
WRONG_KEY = Mutation(
    "wrong-key",
    "In the string `{code}`, `{word}` is not the word that is needed. Compare the string with the "
    "names in the docstring, and ask yourself which entry this line should use.",
)
DTYPE_IN_QUOTES = Mutation(
    "foreign-name",
    "`{code}` is a piece of text. Unlike NumPy, torch does not take the name of a dtype in "
    "quotes. Its dtypes are attributes of `torch`, such as `torch.float32`.",
    is_mechanical=True,
)
NUMBER_IN_QUOTES = Mutation(
    "number-in-quotes",
    "`{code}` is in quotes, so it is a piece of text, and this step needs a number. `float` turns "
    "such a text into the number that it spells.",
    is_mechanical=True,
)

AXIS_KEYWORDS = {"dim", "axis", "dims", "dim1", "dim2"}
TAKES_AN_AXIS = {"size", "shape", "transpose", "permute", "unsqueeze", "squeeze", "flatten"}
MATRIX_TRANSPOSES = {".T", ".t()", ".transpose(0,1)", ".transpose(1,0)"}
AXES = (0, 1, 2, 3, -1, -2, -3)
MAX_AXES = 4

NUMBER = re.compile(r"-?(inf|\d+(\.\d+)?(e-?\d+)?)")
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
        detail = partial(_explain_switch, program, parent)
        yield replace_node(
            program,
            node,
            str(not value),
            WRONG_SWITCH,
            prior=1,
            detail=detail,
            code=code,
            value=str(value),
        )
    elif _is_axis(program, node, context):
        is_size = _name_operation(context) in ("size", "shape")
        mutation = SIZE_OF_WRONG_AXIS if is_size else WRONG_AXIS
        for axis in AXES:
            if axis != value:
                prior = 0.6 + abs(axis + 0.5) / 5  # The first and last axes are the likeliest.
                detail = partial(_explain_axis, program, node, context, axis)
                yield replace_node(
                    program, node, str(axis), mutation, prior=prior, detail=detail, code=code
                )
    else:
        number = program.text(node)
        for new, prior in _list_other_numbers(program, value).items():
            detail = partial(_explain_number, program, node, context, new)
            yield replace_node(
                program,
                node,
                str(new),
                WRONG_NUMBER,
                prior=prior,
                detail=detail,
                code=code,
                number=number,
            )


def _explain_switch(program: Program, parent: ast.AST) -> str:
    if isinstance(parent, ast.keyword):
        return KEYWORDS.get(parent.arg or "", "")
    return explain_call(program, parent)


def _explain_axis(program: Program, node: ast.expr, context: ast.AST, needed: int) -> str:
    """Say what the operation does, which dimension it uses, and how to choose another."""
    operation = "" if _name_operation(context) == "size" else explain_call(program, context)
    if shapes := compare_reshaping(program, context, {node: str(needed)}):
        return join_sentences(operation, shapes)
    axis = program.value(node)
    shape = shape_of(program, _find_tensor_of(program, context))
    # These two count the dimensions of their result, and not those of their input.
    counts_new_axis = _name_operation(context) in ("stack", "unsqueeze")
    fact = ""
    if shape is not None and not counts_new_axis:
        fact = f"In one test, `{_name_operation(context)}` gets a tensor of shape {shape}, so "
        if _name_operation(context) in ("size", "shape"):
            fact = f"In one test, the tensor has shape {shape}, so "
        if -len(shape) <= axis < len(shape):
            fact += f"its dimension {axis} has size {shape[axis]}."
        else:
            fact += f"it has no dimension {axis}."
    advice = (
        "Ask yourself what each dimension stands for. They are counted from 0 at the front, or "
        "from -1 at the end, which stays right when there are more dimensions in front."
    )
    return join_sentences(operation, fact, advice)


def _find_tensor_of(program: Program, context: ast.AST) -> ast.expr | None:
    """Return the `x` of `x.shape[0]`, `x.sum(0)`, `torch.sum(x, 0)` or `torch.cat([x, y], 0)`."""
    if isinstance(context, ast.Subscript):
        return getattr(context.value, "value", None)
    if not isinstance(context, ast.Call):
        return None
    receiver = receiver_of(context)
    if receiver and program.kind(receiver) == "tensor":
        return receiver
    if not context.args:
        return None
    items = getattr(context.args[0], "elts", None)
    return items[0] if items else context.args[0]


def _explain_number(program: Program, node: ast.expr, context: ast.AST, new: float | str) -> str:
    old = program.value(node)
    if isinstance(new, str):
        direction = "The code needs a value there that is lower than any number."
    elif new == -old:
        direction = "The code needs the opposite sign there."
    elif isinstance(context, ast.Subscript) or _name_operation(context) in ("view", "reshape"):
        direction = ""  # There, -1 does not stand for a small number.
    else:
        direction = f"The code needs a {'larger' if new > old else 'smaller'} number there."
    shapes = compare_reshaping(program, context, {node: str(new)})
    is_index = isinstance(context, ast.Subscript)
    counting = "Indices count from 0 at the front, and from -1 at the end." if is_index else ""
    return join_sentences(explain_call(program, context), counting, direction, shapes)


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


def transpose_last_axes(program: Program, node: ast.Attribute | ast.Call) -> Iterator[Patch]:
    """Turn `x.T`, `x.t()` or `x.transpose(0, 1)` into `x.mT`, for a tensor that is no matrix."""
    tensor = receiver_of(node) if isinstance(node, ast.Call) else node.value
    shape = shape_of(program, tensor)
    if tensor is None or shape is None or len(shape) <= 2:
        return
    step = "".join(program.source.text[program.span(tensor).end : program.span(node).end].split())
    if step.lstrip(")") in MATRIX_TRANSPOSES:
        new = f"({program.text(tensor)}).mT"
        yield replace_node(
            program, node, new, WRONG_TRANSPOSE, prior=0.2, detail=str(shape), group="mT"
        )


def change_key(program: Program, node: ast.Constant | ast.JoinedStr) -> Iterator[Patch]:
    """Replace each word of a string by each word of the reference's strings."""
    if not isinstance(program.value(node), str) or is_einsum_equation(program, node):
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
            yield replace_node(
                program, node, new, WRONG_KEY, prior=prior, group=(word, other), word=word
            )


def remove_quotes(program: Program, node: ast.Constant) -> Iterator[Patch]:
    """Turn `"-inf"` into `float("-inf")`, and `dtype="bool"` into `dtype=torch.bool`."""
    if not isinstance(node.value, str):
        return
    parent = program.parents[node]
    if isinstance(parent, ast.keyword) and parent.arg == "dtype":
        yield replace_node(program, node, f"torch.{node.value}", DTYPE_IN_QUOTES, prior=-1)
    elif NUMBER.fullmatch(node.value) and _name_operation(parent) != "float":
        yield replace_node(program, node, f"float({node.value!r})", NUMBER_IN_QUOTES, prior=-1)
