"""Where attention's queries, keys and values come from, and how its heads are split and joined."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gptcheck.auditing.notes import CannotFollow
from gptcheck.auditing.steps.common import Context, are_close, fit_factors, have_same_numbers
from gptcheck.auditing.steps.layout import Layout, Linear, Sublayer, as_batch
from gptcheck.auditing.tracing.graph import (
    Node,
    Operation,
    Replay,
    View,
    nodes_between,
    operations_of,
)
from gptcheck.judging.findings import Place

LOUD = 1e4  # A signal beside which a bias is nothing.


@dataclass(eq=False)
class Operand:
    """The queries, keys or values of some heads, as one of attention's products takes them."""

    view: View
    is_transposed: bool
    product: Operation
    layer: Linear
    path: list[Node]  # From the layer's result to here.
    length: int
    head_count: int
    columns: Tensor  # (H, d): which of the layer's outputs each feature is.
    origins: Tensor  # (H, T, d): which number of the layer's whole result each one is.

    @property
    def positions(self) -> Tensor:
        """Which position each number came from."""
        return self.origins // self.layer.width

    def read(self, replay: Replay) -> Tensor:
        """Return it with shape (H, T, d)."""
        matrices = as_batch(replay.read(self.view)).float()
        heads = unstack_heads(matrices.mT if self.is_transposed else matrices, self.length)
        return heads.repeat_interleave(max(1, self.head_count // len(heads)), dim=0)

    def read_unchanged(self, context: Context, replay: Replay) -> Tensor:
        """Return what it would be if the layer's result were only split into heads."""
        result = context.by_position(replay.read(self.layer.end.view))
        return result[:, self.columns].transpose(0, 1)

    def locate_splitting(self, context: Context) -> list[Place]:
        views = [view for node in self.path for view in node.inputs if view.node.is_activation]
        inner = [self.layer.operation, self.product]
        places = context.lines.rearranging([*views, self.view], unless=inner)
        return (
            context.lines.idle(self.layer.operation)[:1]
            + places[::-1]
            + context.lines.at(self.product)
        )


def unstack_heads(matrices: Tensor, length: int) -> Tensor:
    """Give each head its own matrix. `einsum` stacks the rows of heads that share their keys."""
    if matrices.shape[1] % length:
        return matrices
    return matrices.reshape(-1, length, matrices.shape[2])


def trace_operand(
    context: Context,
    layout: Layout,
    product: Operation,
    view: View,
    is_transposed: bool,
    head_count: int,
) -> Operand:
    """Find out which of a layer's outputs each number of an operand is.

    Every output is given a code of plus and minus signs, and the codes are read where they arrive.
    """
    sources = layout.sources[view.node]
    source = max(sources, key=lambda node: node.index)
    if len(sources) != 1 or source not in layout.linears:
        context.notes.problem(
            "projection-missing",
            "One of attention's two matrix products takes a tensor that has not come from a "
            "linear layer of its own. The queries, the keys and the values are each made from the "
            "block's input by their own layer.",
            context.lines.at(product) + context.lines.rearranging([view], unless=[product]),
        )
        raise CannotFollow("tell attention's queries, keys and values apart")
    layer = layout.linears[source]
    path = nodes_between([layer.end], [view.node])
    empty = torch.empty(0)
    operand = Operand(
        view, is_transposed, product, layer, path, context.length, head_count, empty, empty
    )

    indices = torch.arange(context.length * layer.width).view(context.length, layer.width)
    origins = torch.tensor(0)
    for bit in range(indices.numel().bit_length()):
        signs = LOUD * (2.0 * (indices >> bit & 1) - 1)
        replay = Replay(path, {layer.end: context.to_layout_of(layer.end, signs)})
        origins = origins + ((operand.read(replay) > 0).long() << bit)
    origins = origins.clamp(max=indices.numel() - 1)
    # RoPE mixes the features of every position but the first.
    operand.columns = origins[:, 0] % layer.width
    operand.origins = origins
    return operand


def check_split(context: Context, operand: Operand, replay: Replay, role: str) -> bool:
    """Note it, and return False, if the heads' rows are shown to hold the wrong positions."""
    heads = operand.read(replay)
    if heads.shape[1] == context.length:
        result = context.by_position(replay.read(operand.layer.end.view))
        moved = result.flatten()[operand.origins]
        # The codes are trusted only where they predict the numbers, as they do with no RoPE.
        rows = slice(None) if fit_factors(heads, moved) else slice(1)
        is_trusted = fit_factors(heads[:, rows], moved[:, rows])
        expected = torch.arange(context.length)[None, rows, None]
        if not is_trusted or (operand.positions[:, rows] == expected).all():
            return True
    context.notes.problem(
        "split-without-transpose",
        f"The {role} are split into heads wrongly: a head's row for one position does not hold "
        "that position's numbers. `view` and `reshape` only cut the numbers up in their present "
        "order. To get from (batch, positions, width) to (batch, heads, positions, head width), "
        "first split the last axis in two, and then swap the axes of the positions and the heads.",
        operand.locate_splitting(context),
    )
    return False


def check_merge(
    context: Context, sublayer: Sublayer, heads: Tensor, replay: Replay
) -> Tensor | None:
    """Return which feature of the heads each input of the output layer is, if they join rightly."""
    inputs = [piece for writer in sublayer.writers for piece in writer.read_input(replay.read)]
    joined = torch.cat(inputs, dim=1)
    expected = heads.transpose(0, 1).flatten(1)
    if joined.shape == expected.shape:
        order = torch.empty(joined.shape[1], dtype=torch.long)
        order[joined.double().sum(dim=0).argsort()] = expected.double().sum(dim=0).argsort()
        if are_close(joined, expected[:, order]):
            return order

    writer = sublayer.writers[0]
    path = nodes_between(sublayer.averages, [writer.input.node])
    views = [view for node in path for view in node.inputs if view.node.is_activation]
    inner = [*operations_of(sublayer.averages), writer.operation]
    places = context.lines.rearranging([*views, writer.input], unless=inner)
    steps = context.lines.at(*operations_of(path))
    if joined.numel() == expected.numel() and have_same_numbers(joined, expected):
        context.notes.problem(
            "merge-without-transpose",
            "The heads are joined wrongly: a position's row does not hold that position's results "
            "from all the heads. `view` and `reshape` keep the numbers in their present order, so "
            "the axis of the positions must come before the axis of the heads when you join them.",
            context.lines.idle(writer.operation)[:1] + places + steps,
        )
    else:
        context.notes.problem(
            "heads-not-joined",
            "What attention's output layer reads is not the heads' results side by side. Each "
            "head's weighted average of the values should reach that layer once, and unchanged.",
            steps + places + context.lines.at(writer.operation),
        )
    return None
