"""The copy of a model that an audit works on: calling it, recording it, and setting its weights."""

import inspect
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.auditing.copying import copy_model, list_contents
from gptcheck.auditing.notes import list_names
from gptcheck.auditing.tracing.graph import (
    MATRIX_PRODUCTS,
    Graph,
    Node,
    parameters_behind,
    tensors_in,
)
from gptcheck.auditing.tracing.lines import Lines
from gptcheck.auditing.tracing.recorder import Recorder, Standardiser, unfused
from gptcheck.judging.findings import Place
from gptcheck.judging.limits import time_limit
from gptref import CourseError

MAX_PARAMETERS = 2_000_000_000
# The audit finds the axis of positions by its size, so that is a prime which no other axis has.
LENGTHS = (13, 11, 7, 5, 3)
PATIENCE = 4  # How many times a check's time limit one call of the model may take.


class Subject:
    """A private copy of the user's model, in evaluation mode."""

    def __init__(self, model: nn.Module, is_sequence_first: bool = False) -> None:
        _check_model(model)
        model = getattr(model, "_orig_mod", model)  # What `torch.compile` has wrapped.
        self.was_training = model.training
        self.is_sequence_first = is_sequence_first  # It takes ids of shape (positions, batch).
        self.model, self.originals = copy_model(model)
        self._list_contents()
        tensors = self.contents.tensors.values()
        self.parameters: list[Tensor] = [item for item in tensors if isinstance(item, nn.Parameter)]
        self.set_training(False)
        self.last_shape = ""  # Of the ids in the latest call.

        # `find_input_size` sets these.
        self.length = 1
        self.vocab_size = 2
        self.token_table: Tensor | None = None
        self.needs_targets = False  # Without targets, it gives only the last position's logits.

    def _list_contents(self) -> None:
        self.contents = list_contents(self.model)
        self.lines = Lines(self.contents.modules, self.contents.names)

    def set_training(self, is_training: bool) -> None:
        self.model.train(is_training)

    def find_input_size(self) -> None:
        """Find how many tokens to use, and which ids exist. Raise the model's error if it fails."""
        sizes = {size for parameter in self.parameters for size in parameter.shape}
        widths = {min(parameter.shape) for parameter in self.parameters if parameter.dim() == 2}
        lengths = [n for n in LENGTHS if n not in sizes and all(width % n for width in widths)]
        for length in lengths[:-1]:
            with suppress(Exception):  # Its context may be shorter than this.
                return self._adopt_length(length)
        return self._adopt_length(lengths[-1] if lengths else LENGTHS[0])

    def _adopt_length(self, length: int) -> None:
        ids = (torch.arange(length) % 2)[None]
        graph = self.record(ids)
        self.length = length
        self._list_contents()  # A mask or a table may have been made at the first call.
        lookups = find_lookups(graph)
        if lookups:
            (self.token_table, *_) = parameters_behind(table_of(lookups[0]))
            self.vocab_size = _count_tokens(lookups[0], self.token_table)
        else:
            self.vocab_size = graph.logits.shape[-1]
        if self.logits(ids).shape[1] < length and _takes_second_argument(self.model):
            with suppress(Exception):
                self.needs_targets = self.logits(ids, with_targets=True).shape[1] == length

    def draw_ids(self, rows: int = 1, length: int | None = None) -> Tensor:
        """Return random ids, all different where the vocabulary allows. 0 may be the padding."""
        count = rows * (length or self.length)
        choices = torch.randperm(max(1, self.vocab_size - 1)) + min(1, self.vocab_size - 1)
        return choices.repeat(math.ceil(count / len(choices)))[:count].view(rows, -1).clone()

    def logits(self, ids: Tensor, with_targets: bool | None = None) -> Tensor:
        """Return the model's logits with shape (B, T, V), or (B, 1, V) if it gives only those."""
        with Standardiser():
            logits = self._call(ids.clone(), with_targets)
        if self.is_sequence_first and logits.dim() == 3:
            logits = logits.transpose(0, 1)
        return _arrange_logits(logits, ids)

    @torch.no_grad()
    def record(self, ids: Tensor, with_targets: bool | None = None) -> Graph:
        ids = ids.clone()
        recorder = Recorder(ids)
        with recorder:
            logits = self._call(ids, with_targets)
        return recorder.finish(logits)

    def _call(self, ids: Tensor, with_targets: bool | None) -> Tensor:
        if with_targets is None:
            with_targets = self.needs_targets
        if self.is_sequence_first:
            ids = ids.T.contiguous()
        self.last_shape = str(tuple(ids.shape))
        arguments = [ids, ids.clone()] if with_targets else [ids]
        with unfused(), time_limit(times=PATIENCE):
            return _pick_logits(self.model(*arguments))

    @torch.no_grad()
    def randomise(self) -> None:
        """Give every parameter random numbers.

        A new model would hide many mistakes: its biases are all 0, and its norms are all alike.
        """
        for parameter in self.parameters:
            if not parameter.is_floating_point():
                continue
            sizes = [size for size in parameter.shape if size > 1]
            if parameter is self.token_table:
                parameter.normal_()
            elif len(sizes) > 1:
                parameter.normal_(std=1 / math.sqrt(min(sizes[-2:])))
            else:
                parameter.uniform_(0.1, 0.5)

    @torch.no_grad()
    def restore(self) -> None:
        """Put the user's own numbers back into the parameters."""
        for parameter in self.parameters:
            parameter.copy_(self.originals[id(parameter)])

    def name(self, tensors: list[Tensor]) -> str:
        """Return the names of some of the model's tensors, for a message."""
        return list_names([self.lines.name_of(tensor) for tensor in tensors])

    def define(self, tensors: list[Tensor]) -> list[Place]:
        """Return the lines that make the first few of some tensors."""
        names = [self.lines.name_of(tensor) for tensor in tensors[:8]]
        return [place for name in names for place in self.lines.definition_of(name)]

    def original(self, parameter: Tensor) -> Tensor:
        """Return the numbers that the user's own model has in a parameter."""
        return self.originals.get(id(parameter), parameter).detach().to("cpu", torch.float32)


def find_lookups(graph: Graph) -> list[Node]:
    """Return the nodes in which the token ids first meet a learned table."""
    lookups = []
    for node in graph.nodes:
        activations = [view.node for view in node.inputs if view.node.is_activation]
        tables = [view for view in node.inputs if view.node.is_weight and len(view.shape) > 1]
        if tables and activations and not any(other.is_learned for other in activations):
            lookups.append(node)
    return lookups


def table_of(lookup: Node) -> Node:
    return next(view.node for view in lookup.inputs if view.node.is_weight)


def _count_tokens(lookup: Node, table: Tensor) -> int:
    """Return the size of the vocabulary. One-hot vectors may meet a table that is transposed."""
    if lookup.operation and lookup.operation.name in MATRIX_PRODUCTS:
        return lookup.inputs[-1].shape[-2]
    return len(table)


class NoLogits(Exception):
    """The model's result is not logits. The message says what it is."""


def _pick_logits(result: Any) -> Tensor:
    if isinstance(result, Mapping):
        result = result.get("logits", list(result.values()))
    result = getattr(result, "logits", result)
    items = result if isinstance(result, tuple | list) else [result]
    for tensor in tensors_in([getattr(item, "logits", item) for item in items]):
        if tensor.is_floating_point() and tensor.dim() >= 2:
            return tensor
    if isinstance(result, Tensor):
        raise NoLogits(f"a tensor of shape {tuple(result.shape)} and dtype {result.dtype}")
    raise NoLogits("`None`" if result is None else f"a `{type(result).__name__}`")


def _arrange_logits(logits: Tensor, ids: Tensor) -> Tensor:
    rows, length = ids.shape
    if logits.dim() == 3 and logits.shape[:2] == (length, rows) and rows != length:
        return logits.transpose(0, 1)
    if logits.shape[:-1].numel() not in (rows * length, rows):
        raise NoLogits(
            f"a tensor of shape {tuple(logits.shape)} for ids of shape {tuple(ids.shape)}"
        )
    return logits.reshape(rows, -1, logits.shape[-1])


def _takes_second_argument(model: nn.Module) -> bool:
    return len(inspect.signature(model.forward).parameters) > 1


def _check_model(model: Any) -> None:
    """Raise a CourseError if this is nothing that can be audited."""
    if isinstance(model, type):
        raise CourseError(
            f"`{model.__name__}` is a class. Build a model from it, as in "
            f"`{model.__name__}(config)`, and audit that."
        )
    if not isinstance(model, nn.Module):
        raise CourseError(f"The audit needs a `torch.nn.Module`, not a `{type(model).__name__}`.")
    if isinstance(model, torch.jit.ScriptModule):
        raise CourseError("The audit cannot follow TorchScript. Give it the original model.")
    if any(parameter.is_meta for parameter in model.parameters()):
        raise CourseError("This model is on the `meta` device. Build it on the CPU, and try again.")
    count = sum(parameter.numel() for parameter in model.parameters())
    if count > MAX_PARAMETERS:
        raise CourseError(
            f"This model has {count:,} parameters, and the audit takes up to {MAX_PARAMETERS:,}. "
            "Build it with fewer blocks: the same mistakes will show."
        )
    if type(model).forward is nn.Module.forward and "forward" not in vars(model):
        raise CourseError(
            f"`{type(model).__name__}` has no `forward` method. Check that method's spelling, and "
            "that it is indented inside the class."
        )
    try:
        inspect.signature(model.forward).bind("ids")
    except TypeError as error:
        raise CourseError(
            f"The audit calls `model(ids)`, which does not suit this model's `forward` ({error}). "
            "Give its other arguments default values, or wrap it in a module that passes them."
        ) from None
