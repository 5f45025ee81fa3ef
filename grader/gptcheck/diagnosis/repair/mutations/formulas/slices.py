"""Patches that change an index or a slice."""

import ast
from collections.abc import Iterator
from functools import partial

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.repair.mutations.wording.describing import (
    compare_reshaping,
    join_sentences,
    state_value,
)
from gptcheck.diagnosis.repair.patches import Mutation, Patch, overwrite

WRONG_SLICE = Mutation(
    "wrong-slice",
    "`{code}` does not pick the part that is needed. {detail}",
)

WRONG_DIMENSION = (
    "The items of an index apply to the dimensions in order, from the first. A `:` keeps one whole "
    "dimension, and `...` keeps all those that the other items leave over."
)
WRONG_STRETCH = (
    "A slice `a:b` starts at position `a` and stops just before position `b`. A bound that is left "
    "out means that end, and a negative one counts from the end."
)
SLICE_FOR_POSITION = "A slice keeps its dimension, while a single index removes it."
POSITION_FOR_SLICE = "A single index takes one entry, while a slice takes a range of them."
STEP_FOR_STOP = (
    "The number after a slice's first colon is where it stops. Its step comes after a second colon."
)
WRONG_START = "A slice with a step takes every so many entries, so look at where it starts."


def change_index(program: Program, node: ast.Subscript) -> Iterator[Patch]:
    """Index another axis, or take another stretch of the same one."""
    kind = program.kind(node.value)
    if not program.has_run(node) or kind not in ("tensor", "sequence"):
        return
    items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    texts = [program.text(item) for item in items]
    if kind == "tensor":
        for new in _list_axis_shifts(texts):
            yield _patch_index(program, node, new, prior=1.2, rule=WRONG_DIMENSION)
    for position, item in enumerate(items):
        if isinstance(item, ast.Slice):
            priors = _list_other_slices(program, item)
        else:
            priors = {f"{texts[position]}:": 1.6}
            if len(items) > 1:
                priors[":"] = 2.0
        for text, prior in priors.items():
            if text and "()" not in text:  # Either would come from a bound that is not there.
                new = [*texts[:position], text, *texts[position + 1 :]]
                yield _patch_index(program, node, new, prior, _choose_rule(item, text))


def _choose_rule(item: ast.expr, new: str) -> str:
    """Return the fact about indexing that explains why one item of an index has to change."""
    if not isinstance(item, ast.Slice):
        return POSITION_FOR_SLICE
    if item.step:
        return WRONG_START
    if "::" in new:
        return STEP_FOR_STOP
    return WRONG_STRETCH if ":" in new else SLICE_FOR_POSITION


def _list_axis_shifts(items: list[str]) -> list[list[str]]:
    """Return indices that apply the same items to other axes, or that leave one item out."""
    shifts = [
        [":", *items],
        ["...", *items],
        items[1:],
        ["...", items[-1]],
        items[:-1],
        [*items, ":"],
    ]
    return [shift for shift in shifts if set(shift) - {":", "..."}]


def _list_other_slices(program: Program, node: ast.Slice) -> dict[str, float]:
    """Return the slices to try in place of one, each with its prior."""
    if node.step:
        return {f"{start}::{program.text(node.step)}": 1.6 for start in (0, 1)}
    start = program.text(node.lower) if node.lower else ""
    stop = program.text(node.upper) if node.upper else ""
    priors = {
        f"{stop}:{start}": 1.3,
        f"-({stop}):": 1.2,
        f":{stop}": 1.8,
        f"{start}:": 1.8,
        start: 1.6,
        f"{start}:({start}) + ({stop})": 1.3,  # A length was given for the stop.
        f"1:{stop}": 2,
        f"{start}:-1": 2,
        "-1": 2,
    }
    if stop == "2":  # One colon was written for two.
        priors[f"{start}::2"] = 1.2
    return priors


def _patch_index(
    program: Program, node: ast.Subscript, items: list[str], prior: float, rule: str
) -> Patch:
    index = ", ".join(items)
    splice = overwrite(program, node, f"({program.text(node.value)})[{index}]")
    quotes = {"code": program.text(node)}
    group = (rule == WRONG_DIMENSION, len(items), items[0])
    detail = partial(_explain_index, program, node, index, rule)
    return Patch(program, WRONG_SLICE, prior, (splice,), (node,), quotes, detail, group)


def _explain_index(program: Program, node: ast.Subscript, index: str, rule: str) -> str:
    return join_sentences(
        state_value(program, node.value, subject="the value that you index"),
        compare_reshaping(program, node, {node.slice: index}),
        rule,
    )
