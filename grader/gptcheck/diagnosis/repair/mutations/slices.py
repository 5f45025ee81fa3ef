"""Patches that change an index or a slice."""

import ast
from collections.abc import Iterator

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.repair.patches import Mutation, Patch, overwrite

WRONG_SLICE = Mutation("wrong-slice", "`{code}` takes the wrong part: look at {detail}.")


def change_index(program: Program, node: ast.Subscript) -> Iterator[Patch]:
    """Index another axis, or take another stretch of the same one."""
    kind = program.kind(node.value)
    if not program.has_run(node) or kind not in ("tensor", "sequence"):
        return
    items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    texts = [program.text(item) for item in items]
    if kind == "tensor":
        for new in _list_axis_shifts(texts):
            yield _patch_index(program, node, new, prior=1.2, detail="which axis is indexed")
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
                yield _patch_index(program, node, new, prior, detail="where it starts and ends")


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
        return {}
    start = program.text(node.lower) if node.lower else ""
    stop = program.text(node.upper) if node.upper else ""
    return {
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


def _patch_index(
    program: Program, node: ast.Subscript, items: list[str], prior: float, detail: str
) -> Patch:
    splice = overwrite(program, node, f"({program.text(node.value)})[{', '.join(items)}]")
    quotes = {"code": program.text(node)}
    group = (detail, len(items), items[0])
    return Patch(program, WRONG_SLICE, prior, (splice,), (node,), quotes, detail, group)
