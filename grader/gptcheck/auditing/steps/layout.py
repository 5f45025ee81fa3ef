"""Finding a model's linear layers, and grouping them into sublayers by the flow of data alone.

A matrix product of an activation with a weight is a linear layer. One of two activations is part
of attention: first the scores, and then the weighted average of the values. The layers that feed
those products make the queries, keys and values, and the layer that they feed is attention's
output layer. The other layers pair up as feed-forward networks, and the last is the LM head.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

import torch
from torch import Tensor

from gptcheck.auditing.notes import CannotFollow
from gptcheck.auditing.steps.common import Context, extend_past_biases
from gptcheck.auditing.subject import find_lookups
from gptcheck.auditing.tracing.graph import (
    MATRIX_PRODUCTS,
    Node,
    Operation,
    View,
    parameters_behind,
)

Reader = Callable[[View], Tensor]

UNKNOWN_LAYERS = {"convolution", "_trilinear", "mkldnn_rnn_layer"}


def read_recorded(view: View) -> Tensor:
    return view.value


def as_batch(matrices: Tensor) -> Tensor:
    return matrices if matrices.dim() == 3 else matrices[None]


@dataclass(eq=False)
class Linear:
    """A product of an activation with a weight. With a weight for each head, it is a batch of n."""

    node: Node
    operation: Operation
    input: View
    weight: View
    is_weight_first: bool
    biases: list[View] = field(default_factory=list)
    end: Node = field(init=False)  # Its result once the biases have been added.

    def _orient(self, matrices: Tensor) -> Tensor:
        return as_batch(matrices).mT if self.is_weight_first else as_batch(matrices)

    def read_input(self, read: Reader = read_recorded) -> Tensor:
        """Return its input, with shape (n, T, inputs)."""
        return self._orient(read(self.input))

    def read_weight(self, read: Reader = read_recorded) -> Tensor:
        """Return its weight, with shape (n, inputs, outputs)."""
        return self._orient(read(self.weight))

    def read_matrix(self, read: Reader = read_recorded) -> Tensor:
        """Return its weight as one matrix, with the outputs of all n side by side."""
        return self.read_weight(read).transpose(0, 1).flatten(1)

    def read_bias(self, read: Reader = read_recorded) -> Tensor:
        bias = torch.zeros(self.width)
        for view in self.biases:
            bias = bias + read(view).flatten()
        return bias

    @property
    def width(self) -> int:
        count, _, outputs = self.read_weight().shape
        return count * outputs

    @property
    def parameter(self) -> Tensor:
        return parameters_behind(self.weight.node)[0]


@dataclass(eq=False)
class Sublayer:
    """Attention or a feed-forward network. Its readers take its input, and its writers end it."""

    readers: list[Linear]
    writers: list[Linear]
    averages: list[Node] = field(default_factory=list)  # Attention's products with the values.

    @property
    def is_attention(self) -> bool:
        return bool(self.averages)

    @property
    def title(self) -> str:
        return "attention" if self.is_attention else "the feed-forward network"


class Layout:
    """A model's layers in the order in which they run."""

    def __init__(self, context: Context) -> None:
        self._context = context
        used = set(context.graph.used)
        self.lookups = [node for node in find_lookups(context.graph) if node in used]
        if not self.lookups:
            raise CannotFollow("find a token embedding, where the ids pick rows of a learned table")
        table = context.subject.token_table
        if table is None or len(table) != context.subject.vocab_size:
            raise CannotFollow(
                "read a token embedding that has a column for each token, and not a row",
                context.lines.at(self.lookups[0].operation),
            )
        self.linears: dict[Node, Linear] = {}
        self.products: list[Node] = []
        # For each node, the nearest lookups, linear layers and products that it was made from.
        self.sources: dict[Node, frozenset[Node]] = defaultdict(frozenset)
        self._depths: dict[Node, int] = defaultdict(int)  # How many linear layers lead to a node.
        for node in context.graph.used:
            if node.is_activation:
                self._classify(node)

        attention = self._group_attention()
        taken = {layer for sublayer in attention for layer in sublayer.readers + sublayer.writers}
        others = [layer for layer in self.linears.values() if layer not in taken]
        self.head = self._find_head(others)
        others.remove(self.head)
        self.sublayers = attention + self._group_feed_forward(others, attention)
        self.sublayers.sort(key=lambda sublayer: sublayer.writers[0].node.index)

    def _classify(self, node: Node) -> None:
        parents = [view.node for view in node.inputs]
        self._depths[node] = max((self._depths[parent] for parent in parents), default=0)
        self.sources[node] = frozenset().union(*(self.sources[parent] for parent in parents))
        if node in self.lookups:
            self.sources[node] = frozenset([node])
        elif node.operation and node.operation.name in MATRIX_PRODUCTS:
            left, right = node.inputs[-2:]
            if left.node.is_activation and right.node.is_activation:
                self.products.append(node)
            elif left.node.is_weight or right.node.is_weight:
                self.linears[node] = _read_linear(node, node.operation)
                self._depths[node] += 1
            else:  # A product with a fixed matrix, which is one way of writing RoPE.
                return
            self.sources[node] = frozenset([node])
        elif node.operation and node.operation.name in UNKNOWN_LAYERS:
            raise CannotFollow(
                "follow this layer, which is of a kind that a GPT does not have",
                self._context.lines.at(node.operation),
            )

    def sources_of_inputs(self, node: Node) -> frozenset[Node]:
        return frozenset().union(*(self.sources[view.node] for view in node.inputs))

    def _group_attention(self) -> list[Sublayer]:
        averages_by_depth = defaultdict(list)
        scores: set[Node] = set()
        for node in self.products:
            if self.sources_of_inputs(node) & scores:
                averages_by_depth[self._depths[node]].append(node)
            else:
                scores.add(node)
        if not averages_by_depth:
            raise CannotFollow(
                "find attention in this model: a matrix product of queries with keys, whose result "
                "goes into a matrix product with values",
                self._context.lines.at(*self._find_near_attention()),
            )

        sublayers = []
        for averages in averages_by_depth.values():
            self._require_whole_attention(averages, scores)
            feeders = frozenset().union(*map(self.sources_of_inputs, averages))
            feeders |= frozenset().union(*map(self.sources_of_inputs, feeders & scores))
            readers = []
            writers = []
            for node, layer in self.linears.items():
                if node in feeders and self._depths[node] == self._depths[averages[0]]:
                    readers.append(layer)
                elif self.sources[layer.input.node] <= set(averages):
                    writers.append(layer)
            if not writers:
                self._stop_at_missing_output_layer(averages[0])
            sublayers.append(Sublayer(readers, writers, averages))
        return sublayers

    def _require_whole_attention(self, averages: list[Node], scores: set[Node]) -> None:
        """Raise CannotFollow if attention is computed in pieces, as in a loop or in tiles."""
        length = self._context.length
        for average in averages:
            if average.value.numel() % length:
                raise CannotFollow(
                    "follow attention that is computed for some of the positions at a time",
                    self._context.lines.at(average.operation),
                )
        for layer in self.linears.values():
            sources = self.sources[layer.input.node]
            if sources & scores and sources & set(averages):
                raise CannotFollow(
                    "follow attention whose scores are still used after the values have been "
                    "mixed, as they are in flash attention",
                    self._context.lines.at(averages[0].operation),
                )

    def _stop_at_missing_output_layer(self, average: Node) -> NoReturn:
        lines = self._context.lines
        places = lines.following(_last_step(average)) + lines.at(_last_step(average))
        # A model can learn without that layer. It is a mistake if the layer is there, unused.
        if self._context.has_unused_parameters:
            self._context.notes.problem(
                "output-layer-missing",
                "The result of attention goes on without passing through a linear layer of its "
                "own. In a GPT, the heads' results are joined and then go through an output layer, "
                "which lets every head write to every feature.",
                places,
            )
        raise CannotFollow(
            "go past an attention layer that has no output layer. In GPT-2, the heads' results are "
            "joined and then go through one more linear layer",
            places,
        )

    def _find_near_attention(self) -> list[Operation]:
        """Return the operations that combine two layers' results, as attention's scores do."""
        operations = []
        for node in self._context.graph.used:
            sources = {self.sources[view.node] for view in node.inputs if view.node.is_activation}
            if node.operation and node.operation.name in ("mul", "bmm") and len(sources) > 1:
                operations.append(node.operation)
        return operations

    def _find_head(self, layers: list[Linear]) -> Linear:
        sources = self.sources[self._context.graph.logits.node]
        if not layers or sources != {layers[-1].node}:
            self._context.notes.problem(
                "head-missing",
                "What the model returns does not come from a final linear layer. A GPT ends with "
                "the LM head, which turns each position's vector into one logit for every token.",
                self._context.lines.at(self._context.graph.logits.node.operation),
            )
            raise CannotFollow("find the LM head")
        return layers[-1]

    def _group_feed_forward(
        self, layers: list[Linear], attention: list[Sublayer]
    ) -> list[Sublayer]:
        # Where the two run side by side, one layer may make the inputs of both.
        shared = {reader.node: reader for sublayer in attention for reader in sublayer.readers}
        sublayers = []
        waiting: dict[Node, Linear] = {}
        for layer in layers:
            sources = self.sources[layer.input.node]
            if sources <= waiting.keys():
                readers = [waiting.pop(node) for node in list(waiting) if node in sources]
                sublayers.append(Sublayer(readers, [layer]))
            elif sources <= shared.keys():
                sublayers.append(Sublayer([shared[node] for node in sources], [layer]))
            else:
                waiting[layer.node] = layer
        if waiting:
            stray = next(iter(waiting.values()))
            name = self._context.lines.name_of(stray.parameter)
            raise CannotFollow(
                f"tell what part the layer `{name}` plays. It belongs neither to attention nor to "
                "a feed-forward network of two layers",
                self._context.lines.at(stray.operation),
            )
        return sublayers


def _read_linear(node: Node, operation: Operation) -> Linear:
    *biases, left, right = operation.inputs
    if left.node.is_weight:
        layer = Linear(node, operation, right, left, is_weight_first=True)
    else:
        layer = Linear(node, operation, left, right, is_weight_first=False)
    layer.end, later_biases = extend_past_biases(node, layer.width)
    layer.biases = [view for view in biases if view.node.is_weight] + later_biases
    return layer


def _last_step(average: Node) -> Operation | None:
    """Return the last operation that only rearranges or drops out attention's result."""
    node = average
    while len(node.users) == 1 and node.users[0].name in ("clone", "cat", "stack", "mul"):
        node = node.users[0].outputs[0]
    return node.operation
