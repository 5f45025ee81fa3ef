"""Patches that put another variable, attribute or size in a value's place."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from types import ModuleType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program, value_kind
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.diagnosis.repair.mutations.wording.describing import (
    compare_reshaping,
    join_sentences,
    state_value,
)
from gptcheck.diagnosis.repair.mutations.wording.provenance import (
    explain_unknown_name,
    explain_wrong_value,
    locate_needed_value,
)
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, replace_node

WRONG_VARIABLE = Mutation(
    "wrong-variable",
    "You use `{code}` where another value is needed. {detail}",
)
WRONG_PART = Mutation(
    "wrong-part",
    "You use `{code}` where something else is needed. {detail}",
)
WRONG_SIZE = Mutation(
    "wrong-size",
    "`{code}` is not the size that is needed at this point. {detail}",
)
NOTEBOOK_VARIABLE = Mutation(
    "notebook-variable",
    "`{code}` is not one of this function's own variables, so Python takes it from elsewhere in "
    "your notebook. Its value has nothing to do with the inputs of this call. {detail}",
    is_mechanical=True,
)
FIXED_NUMBER = Mutation(
    "fixed-number",
    "You have written the fixed value `{code}` where the value has to depend on the inputs or the "
    "settings. {detail}",
)
UNKNOWN_NAME = Mutation(
    "misspelt-name",
    "{detail}",
    is_mechanical=True,
)
OWNER_MISSING = Mutation(
    "owner-missing",
    "You write `{code}` by itself, but the one that you need belongs to `{detail}`. To reach "
    "something that an object or a library holds, Python needs the owner's name and a dot in "
    "front of it.",
    Effect.ADDS,
    is_mechanical=True,
)
WRONG_OWNER = Mutation(
    "wrong-owner",
    "`{code}` looks for this name in the wrong place. The name itself is right, so check what "
    "stands before the dot. {detail}",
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
        detail = partial(_explain_size_in_reshape, program, node)
        yield replace_node(program, node, "-1", WRONG_SIZE, prior=0.9, detail=detail)

    mutation, base_prior = _classify(program, node)
    for new, extra_prior in _list_replacements(program, node):
        if new in (old, "self"):
            continue
        owner, _, name = new.rpartition(".")
        detail = partial(_explain_replacement, program, node, new, mutation)
        if new.endswith(f".{old}") and mutation is NOTEBOOK_VARIABLE:
            yield replace_node(program, node, new, mutation, prior=0, detail=detail)
        elif new.endswith(f".{old}"):  # `scale` for `self.scale`.
            owner = new.removesuffix(f".{old}")
            yield replace_node(program, node, new, OWNER_MISSING, prior=0, detail=owner)
        elif is_undefined and name == last_name(node):
            home = f"It belongs to `{owner}`." if owner else "It is a plain variable here."
            yield replace_node(program, node, new, WRONG_OWNER, prior=0, detail=home)
        else:
            prior = base_prior + extra_prior
            is_typo = is_undefined and get_close_matches(old, [new], cutoff=MIN_NAME_SIMILARITY)
            is_other_axis = is_size and old == f"len({new.partition('.shape')[0]})"
            if is_typo or is_other_axis:
                prior -= 1
            yield replace_node(program, node, new, mutation, prior=prior, detail=detail)


def _explain_replacement(program: Program, node: ast.expr, new: str, mutation: Mutation) -> str:
    if mutation in (FIXED_NUMBER, NOTEBOOK_VARIABLE):
        return locate_needed_value(program, node, new)
    if mutation is not UNKNOWN_NAME:
        return explain_wrong_value(program, node, new)
    if get_close_matches(program.text(node), [new], cutoff=MIN_NAME_SIMILARITY):
        advice = f"A similar name that does exist is `{new}`."
    else:
        advice = locate_needed_value(program, node, new)
    return join_sentences(explain_unknown_name(program, node), advice)


def _explain_size_in_reshape(program: Program, node: ast.expr) -> str:
    return join_sentences(
        state_value(program, node),
        "The sizes of a new shape must multiply to the number of entries in the tensor.",
        compare_reshaping(program, program.parents[node], {node: "-1"}),
    )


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
    if isinstance(node, ast.Call | ast.Subscript):
        return WRONG_SIZE, 1.0
    if value is UNKNOWN:
        return UNKNOWN_NAME, 1.0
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
