"""Recording every operation of a forward pass, with the lines of the user's code that asked for it.

A dispatch mode sees torch's operations after `nn.Linear`, `einsum`, `@` and the like have been
broken down, so that models in very different styles give much the same record.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from gptcheck.auditing.tracing.graph import (
    Graph,
    Node,
    Operation,
    Rearrangement,
    Site,
    Stack,
    View,
    tensors_in,
)
from gptref import CourseError

LIBRARIES = {
    "torch", "einops", "einx", "fancy_einsum", "opt_einsum", "jaxtyping", "typeguard", "beartype",
    "contextlib", "functools",
}  # fmt: skip
LOW_PRECISIONS = (torch.float16, torch.bfloat16)
MAX_NODES = 200_000


class Standardiser(TorchDispatchMode):
    """Keeps a model on the CPU, in float32 and without dropout, whatever its code asks for."""

    def __torch_dispatch__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        if kwargs.get("dtype") in LOW_PRECISIONS:
            kwargs["dtype"] = torch.float32
        return self.dispatch(function, args, kwargs)

    def dispatch(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function is torch.ops.aten.bernoulli_.float:
            # Dropout draws ones with probability p, and divides them by p. This makes all of it 1.
            probability = args[1] if len(args) > 1 else 0.5
            return args[0].fill_(probability)
        return function(*args, **kwargs)


class Recorder(Standardiser):
    """Builds the graph of whatever runs while it is active."""

    def __init__(self, ids: Tensor) -> None:
        super().__init__()
        self._nodes: list[Node] = []
        self._newest: dict[int, Node] = {}  # For each block of memory, its latest contents.
        # Holding the tensors keeps their ids from being used again.
        self._histories: dict[int, tuple[Tensor, tuple[Rearrangement, ...]]] = {}
        self._view_of(ids).node.is_activation = True

    def finish(self, logits: Tensor) -> Graph:
        return Graph(self._nodes, self._view_of(logits))

    def dispatch(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if len(self._nodes) > MAX_NODES:
            raise CourseError(f"One forward pass takes more than {MAX_NODES:,} operations.")
        if function is torch.ops.aten.convolution.default and _is_pointwise(*args):
            with self:  # A mode is switched off while it handles an operation.
                return _convolve_by_product(*args[:3])
        stack = _users_stack()
        held_args, held_kwargs = tree_map_only(Tensor, self._view_of, (args, kwargs))
        written = _written_arguments(function, held_args, held_kwargs)
        for view in written:
            view.node.storage = view.node.storage.clone()
        result = super().dispatch(function, args, kwargs)

        operation = Operation(function, held_args, held_kwargs, stack, written)
        if written:
            made = _written_arguments(function, args, kwargs)
        else:
            made = tensors_in(result)
            if all(_address(tensor) in self._newest for tensor in made):
                self._note_rearrangement(operation, made)
                return result
        for view in operation.inputs:
            view.node.users.append(operation)
        operation.outputs = [self._add_result(tensor, operation) for tensor in made]
        return result

    def _note_rearrangement(self, operation: Operation, tensors: list[Tensor]) -> None:
        history = operation.inputs[0].history if operation.inputs else ()
        # torch itself detaches some new tensors, such as that of `zeros_like`. That loses nothing.
        is_learned = any(view.node.is_learned for view in operation.inputs)
        if operation.name != "detach" or is_learned:
            history += (Rearrangement(operation.name, operation.stack),)
        for tensor in tensors:
            self._histories[id(tensor)] = tensor, history

    def _add_result(self, tensor: Tensor, operation: Operation) -> Node:
        node = self._add_node(tensor)
        node.operation = operation
        node.is_activation = any(view.node.is_activation for view in operation.inputs)
        node.is_learned = any(view.node.is_learned for view in operation.inputs)
        if operation.name in ("eq", "ne") and not node.is_learned:
            node.is_activation = False  # It looks for padding, of which the audit's ids have none.
        self._histories[id(tensor)] = tensor, ()
        return node

    def _add_node(self, tensor: Tensor) -> Node:
        node = Node(len(self._nodes), tensor.untyped_storage())
        node.view = View.of(tensor, node)
        self._nodes.append(node)
        self._newest[_address(tensor)] = node
        return node

    def _view_of(self, tensor: Tensor) -> View:
        node = self._newest.get(_address(tensor))
        if node is None:
            node = self._add_node(tensor)
            node.original = tensor
        if isinstance(tensor, nn.Parameter) and not node.is_learned:
            node.original = tensor
            node.is_learned = True
        _, history = self._histories.get(id(tensor), (tensor, ()))
        return View.of(tensor, node, history)


@contextmanager
def unfused() -> Iterator[None]:
    """Have torch's ready-made attention take its steps one by one, so that each can be seen."""
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        was_enabled = torch.backends.mha.get_fastpath_enabled()
        stack.callback(torch.backends.mha.set_fastpath_enabled, was_enabled)
        torch.backends.mha.set_fastpath_enabled(False)
        yield


def is_users(module_name: str) -> bool:
    """Return whether code in a module is the model's own, and not a library's that it calls."""
    return module_name.partition(".")[0] not in {*LIBRARIES, "gptcheck"}


def _is_pointwise(
    x: Tensor,
    weight: Tensor,
    _bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    _dilation: list[int],
    is_transposed: bool,
    _output_padding: list[int],
    groups: int,
) -> bool:
    """Return whether a convolution reads one position at a time, and so is a linear layer."""
    is_plain = stride == [1] and padding == [0] and groups == 1 and not is_transposed
    return is_plain and x.dim() == 3 and weight.shape[2] == 1


def _convolve_by_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return what a pointwise convolution does, by the operations that `nn.Linear` uses."""
    batch_size, width, length = x.shape
    rows = x.transpose(1, 2).clone(memory_format=torch.contiguous_format).view(-1, width)
    matrix = weight.squeeze(2).t()
    result = rows.mm(matrix) if bias is None else bias.addmm(rows, matrix)
    result = result.view(batch_size, length, -1).transpose(1, 2)
    return result.clone(memory_format=torch.contiguous_format)


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _written_arguments(function: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if torch.Tag.inplace_view in function.tags:  # Such as `squeeze_`, which changes no number.
        return []
    written = []
    for position, parameter in enumerate(function._schema.arguments):
        if parameter.alias_info and parameter.alias_info.is_write:
            argument = args[position] if position < len(args) else kwargs.get(parameter.name)
            if isinstance(argument, Tensor | View):
                written.append(argument)
    return written


def _users_stack() -> Stack:
    """Return the user's functions that are running, out as far as the audit's call of the model."""
    sites = []
    frame: FrameType | None = sys._getframe()
    while frame:
        module_name = str(frame.f_globals.get("__name__"))
        if module_name == "gptcheck.auditing.subject":
            break
        if is_users(module_name):
            sites.append(Site(frame, frame.f_lineno, frame.f_lasti))
        frame = frame.f_back
    return tuple(reversed(sites))
