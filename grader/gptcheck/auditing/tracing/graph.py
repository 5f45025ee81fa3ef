"""A forward pass as a graph of torch's low-level operations, any part of which can be run again.

A `Node` is a block of numbers in memory, and a `View` is one way of reading it as a tensor. So
`view`, `transpose` and slicing make no node. An operation that works in place makes a new node,
and the old one keeps the numbers from before.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_leaves, tree_map_only

# These read only the shape of their first argument, and none of its numbers.
SHAPE_READERS = {
    "empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like",
    "new_empty", "new_zeros", "new_ones", "new_full", "new_empty_strided",
}  # fmt: skip
MATRIX_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm"}
REDUCTIONS = {
    "mean", "sum", "var", "std", "var_mean", "std_mean", "linalg_vector_norm", "norm",
    "native_layer_norm", "native_batch_norm", "native_group_norm", "_fused_rms_norm",
}  # fmt: skip


@dataclass(frozen=True)
class Site:
    """The point that one call of one of the user's functions had reached."""

    frame: FrameType
    line: int
    instruction: int

    @property
    def code(self) -> CodeType:
        return self.frame.f_code


Stack = tuple[Site, ...]  # The user's functions that were running, outermost first.


@dataclass(frozen=True)
class Rearrangement:
    """An operation such as `view` or `transpose`, which makes no new numbers."""

    name: str
    stack: Stack


@dataclass(eq=False)
class Node:
    """The numbers that an operation made, or those of a tensor that existed beforehand."""

    index: int  # Nodes are numbered in the order in which they were made or first used.
    storage: UntypedStorage
    operation: "Operation | None" = None
    original: Tensor | None = None  # For a node with no operation: the parameter or other tensor.
    is_activation: bool = False  # It depends on the token ids.
    is_learned: bool = False  # It depends on a parameter.
    users: list["Operation"] = field(default_factory=list)
    view: "View" = field(init=False)  # How the operation returned it.

    @property
    def is_weight(self) -> bool:
        return self.is_learned and not self.is_activation

    @property
    def inputs(self) -> list["View"]:
        return self.operation.inputs if self.operation else []

    @property
    def value(self) -> Tensor:
        return self.view.value


@dataclass(frozen=True, eq=False)
class View:
    """A tensor, as a way of reading a node."""

    node: Node
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    history: tuple[Rearrangement, ...] = ()

    @classmethod
    def of(cls, tensor: Tensor, node: Node, history: tuple[Rearrangement, ...] = ()) -> "View":
        offset = int(tensor.storage_offset())
        return cls(node, tensor.dtype, tuple(tensor.shape), tensor.stride(), offset, history)

    def read(self, storage: UntypedStorage) -> Tensor:
        return torch.empty(0, dtype=self.dtype).set_(storage, self.offset, self.shape, self.strides)

    @property
    def value(self) -> Tensor:
        """The tensor as it was in the recorded pass."""
        return self.read(self.node.storage)


@dataclass(eq=False)
class Operation:
    """One call of one of torch's low-level functions. Each tensor argument is held as a `View`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    stack: Stack
    written: list[View]  # The arguments that it changes in place.
    outputs: list[Node] = field(default_factory=list)

    @cached_property
    def name(self) -> str:
        """Its name, such as "add", which is the same for the form that works in place."""
        return self.function.overloadpacket.__name__.removesuffix("_")

    @cached_property
    def inputs(self) -> list[View]:
        if self.name in SHAPE_READERS:
            return []
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, View)]

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.function.tags


@dataclass
class Graph:
    """One recorded forward pass."""

    nodes: list[Node]
    logits: View

    @property
    def operations(self) -> list[Operation]:
        return operations_of(self.nodes)

    @cached_property
    def used(self) -> list[Node]:
        """The nodes on which the logits depend."""
        return ancestors([self.logits.node])


def operations_of(nodes: Iterable[Node]) -> list[Operation]:
    return list(dict.fromkeys(node.operation for node in nodes if node.operation))


def ancestors(nodes: Iterable[Node], stop_at: Iterable[Node] = ()) -> list[Node]:
    """Return some nodes and all that they were made from, oldest first.

    The search does not go on past a node in `stop_at`.
    """
    barriers = set(stop_at)
    seen = set(nodes)
    waiting = list(seen)
    while waiting:
        node = waiting.pop()
        if node in barriers:
            continue
        for view in node.inputs:
            if view.node not in seen:
                seen.add(view.node)
                waiting.append(view.node)
    return sorted(seen, key=lambda node: node.index)


def nodes_between(starts: Iterable[Node], ends: Iterable[Node]) -> list[Node]:
    """Return the nodes on the paths from some nodes to some others, without the starts."""
    reached = set(starts)
    oldest = min(node.index for node in reached)
    candidates = set()
    waiting = list(ends)
    while waiting:
        node = waiting.pop()
        if node.index > oldest and node not in candidates and node not in reached:
            candidates.add(node)
            waiting += [view.node for view in node.inputs]
    between = []
    for node in sorted(candidates, key=lambda node: node.index):
        if any(view.node in reached for view in node.inputs):
            reached.add(node)
            between.append(node)
    return between


def parameters_behind(node: Node) -> list[Tensor]:
    """Return the parameters from which a weight was made. Mostly it is one itself."""
    origins = [other for other in ancestors([node]) if other.is_learned]
    return [other.original for other in origins if other.original is not None]


class Replay:
    """Some nodes computed again, after other numbers have been put into some earlier ones."""

    def __init__(self, nodes: Iterable[Node], replacements: Mapping[Node, Tensor]) -> None:
        self._storages: dict[Node, UntypedStorage] = {}
        for node, value in replacements.items():
            self._storages[node] = node.storage.clone()
            self.read(node.view).copy_(value.reshape(node.view.shape))
        for operation in operations_of(node for node in nodes if node not in replacements):
            self._run(operation)

    def read(self, view: View) -> Tensor:
        return view.read(self._storages.get(view.node, view.node.storage))

    def _run(self, operation: Operation) -> None:
        copies = {
            view.node: self.read(view).untyped_storage().clone() for view in operation.written
        }

        def read_argument(view: View) -> Tensor:
            if view in operation.written:
                return view.read(copies[view.node])
            return self.read(view)

        args, kwargs = tree_map_only(View, read_argument, (operation.args, operation.kwargs))
        result = operation.function(*args, **kwargs)
        if operation.written:
            storages = [copies[view.node] for view in operation.written]
        else:
            storages = [tensor.untyped_storage() for tensor in tensors_in(result)]
        self._storages.update(zip(operation.outputs, storages, strict=True))


def read_weight_again(view: View) -> Tensor:
    """Return a weight as it is made from the numbers that the parameters hold at present."""
    return Replay(ancestors([view.node]), {}).read(view)


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]
