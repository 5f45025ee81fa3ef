"""Patches that put another variable, attribute or size in a value's place."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from types import ModuleType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program, value_kind
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, replace_node

WRONG_VARIABLE = Mutation(
    "wrong-variable", "`{code}` is the wrong value here. The right one is at hand, by another name."
)
WRONG_PART = Mutation(
    "wrong-part", "`{code}` is the wrong part or setting here. Another one is meant."
)
WRONG_SIZE = Mutation(
    "wrong-size", "`{code}` is the wrong size here. Another axis or count is meant."
)
NOTEBOOK_VARIABLE = Mutation(
    "notebook-variable",
    "`{code}` is a variable from elsewhere in your notebook. Use what this call is given.",
    is_mechanical=True,
)
FIXED_NUMBER = Mutation(
    "fixed-number",
    "`{code}` is fixed here, but should follow from an argument, a setting or a size.",
)
MISSPELT_NAME = Mutation(
    "misspelt-name", "`{code}` is not the name that is needed here.", is_mechanical=True
)
OWNER_MISSING = Mutation(
    "owner-missing",
    "`{code}` lacks the name of what holds it, before a dot.",
    Effect.ADDS,
    is_mechanical=True,
)
WRONG_OWNER = Mutation(
    "wrong-owner",
    "`{code}` looks in the wrong place: what stands before the dot.",
    is_mechanical=True,
)

SIZE = re.compile(r"len\(.*\)|.*\.(shape\[.*\]|size\(.+\))")  # Such as `x.shape[1]`.
COMMON_CONSTANTS = (0, 1, 2, None)  # These seldom stand for a setting.
MIN_NAME_SIMILARITY = 0.75


def replace_value(program: Program, node: ast.expr) -> Iterator[Patch]:
    """Replace a variable, an attribute, a constant or a size by each other one that is in scope."""
    if not _is_replaceable(program, node):
        return
    old = program.text(node)
    is_undefined = program.value(node) is UNKNOWN
    is_size = isinstance(node, ast.Call | ast.Subscript)
    if _is_size_in_reshape(program, node):
        yield replace_node(program, node, "-1", WRONG_SIZE, prior=0.9)

    mutation, base_prior = _classify(program, node)
    for new, extra_prior in _list_replacements(program, node):
        if new in (old, "self"):
            continue
        if new.endswith(f".{old}"):  # `scale` for `self.scale`.
            lacks_owner = mutation if mutation is NOTEBOOK_VARIABLE else OWNER_MISSING
            yield replace_node(program, node, new, lacks_owner, prior=0)
        elif is_undefined and new.rpartition(".")[2] == last_name(node):
            yield replace_node(program, node, new, WRONG_OWNER, prior=0)
        else:
            prior = base_prior + extra_prior
            is_typo = is_undefined and get_close_matches(old, [new], cutoff=MIN_NAME_SIMILARITY)
            is_other_axis = is_size and old == f"len({new.partition('.shape')[0]})"
            if is_typo or is_other_axis:
                prior -= 1
            yield replace_node(program, node, new, mutation, prior=prior)


def _is_replaceable(program: Program, node: ast.expr) -> bool:
    text = program.text(node)
    value = program.value(node)
    if isinstance(node, ast.Call | ast.Subscript) and not SIZE.fullmatch(text):
        return False
    if not program.was_evaluated(node) or isinstance(value, ModuleType | type | str):
        return False
    is_function = callable(value) and text not in program.scope(node)
    return text != "self" and not is_function


def _is_size_in_reshape(program: Program, node: ast.expr) -> bool:
    parent = program.parents[node]
    is_in_reshape = isinstance(parent, ast.Call) and last_name(parent.func) in ("view", "reshape")
    return is_in_reshape and type(program.value(node)) is int and not isinstance(node, ast.Constant)


def _classify(program: Program, node: ast.expr) -> tuple[Mutation, float]:
    """Return what kind of mistake it is if this node is the wrong value, and the prior of that."""
    value = program.value(node)
    if isinstance(node, ast.Constant):
        if type(value) is bool:
            return FIXED_NUMBER, 1.1
        return FIXED_NUMBER, 2.6 if value in COMMON_CONSTANTS else 0.6
    if value is UNKNOWN:
        return MISSPELT_NAME, 1.0
    if isinstance(node, ast.Call | ast.Subscript):
        return WRONG_SIZE, 1.0
    if isinstance(node, ast.Attribute):
        return WRONG_PART, 1.0
    if last_name(node) not in program.variables(node):
        return NOTEBOOK_VARIABLE, 0
    return WRONG_VARIABLE, 1.0


def _list_replacements(program: Program, node: ast.expr) -> Iterator[tuple[str, float]]:
    """Yield the code that could take a node's place, each with what it adds to the prior."""
    value = program.value(node)
    may_be_size = value is UNKNOWN or value_kind(value) == "int"
    for name, other in program.scope(node).items():
        prior = _rate_replacement(value, other, depth=name.count("."))
        if prior is not None:
            yield name, prior
        if may_be_size and isinstance(other, Tensor) and "." not in name and other.dim() > 0:
            axes = (-1, 0) if other.dim() == 1 else (-2, -1, 0, 1)
            for axis in axes:
                yield f"{name}.shape[{axis}]", 1.0


def _rate_replacement(value: Any, other: Any, depth: int) -> float | None:
    """Return how unlike a value another one is, or None if that could not take its place.

    `depth` is the number of dots in the other one's name.
    """
    prior = 0.4 * depth
    if value is UNKNOWN:
        return prior + 0.5
    if isinstance(value, Tensor) and isinstance(other, Tensor):
        if value.shape != other.shape:
            prior += 0.7
        if value.dtype != other.dtype:
            prior += 1
        return prior
    if {value_kind(value), value_kind(other)} == {"int", "float"}:
        return prior + 1.5
    if value is None or value_kind(value) == value_kind(other):
        return prior if type(value) is type(other) else prior + 0.8
    return None
