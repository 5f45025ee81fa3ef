"""Patches for a list or a shape that is taken for its items, or an item for the whole."""

import ast
from collections.abc import Iterator

import torch

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import assigned_target
from gptcheck.diagnosis.repair.mutations.wording.describing import describe_value
from gptcheck.diagnosis.repair.patches import (
    Mutation,
    Patch,
    replace_node,
)

ITEM_FOR_LIST = Mutation(
    "item-for-list",
    "`+` joins a list only to another list, and `{code}` is a single item. Square brackets around "
    "an item make a list that holds just that item.",
    is_mechanical=True,
)
LIST_NOT_GROWN = Mutation(
    "list-not-grown",
    "You assign to a position that the list `{code}` does not have yet. An index can only replace "
    "an item that is already there. `append` adds a new one at the end.",
    is_mechanical=True,
)
ONE_OBJECT_TWO_NAMES = Mutation(
    "not-a-copy",
    "`{code}` works out its right side only once, so all these names stand for the very same "
    "object. Whatever you do to one of them happens to the others too. Each needs an object of "
    "its own.",
    is_mechanical=True,
)
ONE_OBJECT_REPEATED = Mutation(
    "not-a-copy",
    "`*` makes no copies of a list's items, so every place in `{code}` holds the very same object. "
    "A change to one of them shows in all the others. Make a new item for each place, with a loop "
    "or a list comprehension.",
    is_mechanical=True,
)
TENSOR_FOR_SHAPE = Mutation(
    "tensor-for-shape",
    "You unpack the tensor `{code}` itself, which hands out its slices along the first dimension. "
    "Your names need the sizes of its dimensions, which are in its `shape`.",
    is_mechanical=True,
)
TOO_FEW_NAMES = Mutation(
    "too-few-names",
    "You unpack `{code}` into {count} names, but it is {detail}. Unpacking needs one name for "
    "every item, even for an item that you do not use.",
)
SHAPE_FOR_SIZE = Mutation(
    "shape-for-size",
    "`{code}` is the whole shape, {detail}, but this step needs the size of just one dimension. "
    "An index picks one size out of a shape.",
    is_mechanical=True,
)


def wrap_item(program: Program, node: ast.BinOp) -> Iterator[Patch]:
    """Turn `items + item` into `items + [item]`, if it raised."""
    if node is not program.failing_node or not isinstance(node.op, ast.Add):
        return
    for item, other in [(node.left, node.right), (node.right, node.left)]:
        if isinstance(program.value(other), list) and program.kind(item) != "sequence":
            yield replace_node(program, item, f"[{program.text(item)}]", ITEM_FOR_LIST, prior=-1)


def append_for_index(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Turn `items[i] = item` into `items.append(item)`, if it raised."""
    target = node.targets[0]
    if target is not program.failing_node or not isinstance(target, ast.Subscript):
        return
    if isinstance(program.value(target.value), list) and isinstance(program.error, IndexError):
        items = program.text(target.value)
        new = f"{items}.append({program.text(node.value)})"
        yield replace_node(program, node, new, LIST_NOT_GROWN, prior=0, code=items)


def separate_shared_value(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Turn `a = b = []` into `a = []; b = []`."""
    if len(node.targets) > 1 and program.has_run(node):
        value = program.text(node.value)
        new = "; ".join(f"{program.text(target)} = {value}" for target in node.targets)
        yield replace_node(program, node, new, ONE_OBJECT_TWO_NAMES, prior=-1)


def separate_repeated_item(program: Program, node: ast.BinOp) -> Iterator[Patch]:
    """Turn `[[0] * n] * m` into `[[0] * n for _ in range(m)]`."""
    if not isinstance(node.op, ast.Mult):
        return
    for items, count in [(node.left, node.right), (node.right, node.left)]:
        if not isinstance(items, ast.List) or len(items.elts) != 1:
            continue
        item = items.elts[0]
        can_change = isinstance(program.value(item), list | dict | torch.Tensor | torch.nn.Module)
        code = program.text(item)
        if isinstance(item, ast.Name):  # Reading a name again would give the same object.
            code = f"{code}.clone()" if program.kind(item) == "tensor" else f"{code}.copy()"
        if can_change:
            new = f"[{code} for _ in range({program.text(count)})]"
            yield replace_node(program, node, new, ONE_OBJECT_REPEATED, prior=-0.5)


def change_unpacking(program: Program, node: ast.Assign) -> Iterator[Patch]:
    """Unpack a tensor's shape in place of the tensor, or unpack into one more name."""
    target = node.targets[0]
    if not isinstance(target, ast.Tuple):
        return
    value = program.value(node.value)
    code = program.text(node.value)
    names = [program.text(name) for name in target.elts]
    if isinstance(value, torch.Tensor) and value.dim() == len(names):
        is_variable = isinstance(node.value, ast.Name)  # A call may be meant to return a tuple.
        if is_variable and program.error:
            yield replace_node(program, node.value, f"{code}.shape", TENSOR_FOR_SHAPE, prior=-0.5)
    elif isinstance(value, tuple) and len(value) == len(names) + 1:
        is_shape = isinstance(value, torch.Size)
        detail = f"the shape {tuple(value)}" if is_shape else describe_value(value)
        for index in range(len(value)):
            new = ", ".join([*names[:index], "_", *names[index:]])
            yield replace_node(
                program,
                target,
                new,
                TOO_FEW_NAMES,
                prior=0.2,
                detail=detail,
                code=code,
                count=str(len(names)),
            )


def pick_size(program: Program, node: ast.Attribute | ast.Call) -> Iterator[Patch]:
    """Turn `x.shape` into `x.shape[-1]` and the like, if the code raised and uses it whole."""
    shape = program.value(node)
    parent = program.parents[node]
    if not isinstance(shape, torch.Size) or not program.error or isinstance(parent, ast.Subscript):
        return
    if isinstance(parent, ast.Starred) or isinstance(assigned_target(parent), ast.Tuple):
        return
    for axis in (-1, 0, 1, -2):
        new = f"{program.text(node)}[{axis}]"
        yield replace_node(program, node, new, SHAPE_FOR_SIZE, prior=0.3, detail=str(tuple(shape)))
