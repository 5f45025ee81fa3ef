"""The residual stream: what each sublayer reads from it, and how its result is added back."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from gptcheck.auditing.steps.common import (
    Context,
    are_close,
    extend_past_biases,
    find_first_stray,
    fit_factors,
    is_scaling,
)
from gptcheck.auditing.steps.layout import Layout, Linear, Sublayer
from gptcheck.auditing.steps.norms import Norm, examine_norms
from gptcheck.auditing.tracing.graph import (
    REDUCTIONS,
    Node,
    Operation,
    Replay,
    View,
    ancestors,
    nodes_between,
    operations_of,
)
from gptcheck.auditing.tracing.lines import count_shared_calls, find_discarded
from gptcheck.auditing.tracing.source import place_of, text_of
from gptcheck.judging.findings import Place


@dataclass(eq=False)
class Stop:
    """One sublayer's, or the LM head's, visit to the residual stream."""

    readers: list[Linear]
    title: str
    stream: Node  # The stream as it arrives.
    norms: list[Norm] | None = None  # Those on the way to the readers. None if that is unclear.
    # How many of those norms the shortcut has been through: 0 in pre-norm. None if it is unclear.
    normed_shortcut: int | None = None
    total: Node | None = None  # The sum that it leaves.
    biases: list[View] = field(default_factory=list)  # Those of the writers.


class Stream:
    """Follows the residual stream through a model, one sublayer at a time."""

    def __init__(self, context: Context, layout: Layout, start: Node) -> None:
        self.context = context
        self.layout = layout
        self.history = [start]  # The stream after the embedding, and after each sublayer so far.
        self.stops: list[Stop] = []
        self._waiting: list[Linear] = []  # Writers whose results will be added with the next's.
        self._is_intact = True  # Whether the latest entry of the history is a proper sum.

    def read(self, readers: list[Linear], title: str) -> Stop:
        """Examine the way from the stream to some layers."""
        stop = Stop(readers, title, self.history[-1])
        self.stops.append(stop)
        first = readers[0]
        for other in readers[1:]:
            if not are_close(other.read_input()[0], first.read_input()[0]):
                if first.read_input().isfinite().all():
                    self._note_different_inputs(stop, other)
                return stop
        if not self._is_intact:
            return stop
        if self._waiting:
            self._note_older_input(stop, stop.stream)
            return stop

        sources = self.layout.sources[first.input.node]
        if nodes_between([stop.stream], [first.input.node]) or stop.stream is first.input.node:
            if self._comes_only_from(stop.stream, first.input.node):
                stop.norms = examine_norms(self.context, stop.stream, first.input)
            else:
                self._note_extra_input(stop)
        elif older := [node for node in self.history if self.layout.sources[node] == sources]:
            self._note_older_input(stop, older[-1])
        else:
            self.context.notes.problem(
                "reads-update",
                f"{title.capitalize()} reads the result of the sublayer before it, without the "
                "residual stream. It should read the sum of the two.",
                self._locate_reading(stop),
            )
        return stop

    def _comes_only_from(self, start: Node, end: Node) -> bool:
        inside = {start, *nodes_between([start], [end])}
        inputs = [view.node for node in inside - {start} for view in node.inputs]
        return all(node in inside for node in inputs if node.is_activation and node.is_learned)

    def _locate_reading(self, stop: Stop) -> list[Place]:
        """Return the lines, in the block's own function, that lead from the stream to a layer."""
        reader = stop.readers[0]
        barriers = [*self.history, *self.layout.linears]
        path = [node for node in ancestors([reader.input.node], barriers) if node.is_activation]
        steps = operations_of(node for node in path if node not in barriers)
        beside = stop.stream.operation
        lines = self.context.lines
        places = [place for step in steps for place in lines.calling(step, reader.operation)]
        return places[:1] + lines.calling(reader.operation, beside) + lines.at(beside)

    def _note_different_inputs(self, stop: Stop, other: Linear) -> None:
        lines = self.context.lines
        self.context.notes.problem(
            "inputs-differ",
            f"The first layers of {stop.title} do not all read the same input. Each of them "
            "should read the same normalised residual stream.",
            lines.at(other.operation, stop.readers[0].operation)
            + lines.outwards(other.operation)[:1]
            + lines.calling(other.operation, stop.stream.operation),
        )

    def _note_extra_input(self, stop: Stop) -> None:
        path = nodes_between([stop.stream], [stop.readers[0].input.node])
        inside = {stop.stream, *path}
        joins = []
        for node in path:
            if any(view.node.is_activation and view.node not in inside for view in node.inputs):
                joins.append(node)
        self.context.notes.problem(
            "extra-shortcut",
            "An earlier value is brought into the residual stream a second time. The stream "
            "already holds everything that came before, so each sublayer's result is added once.",
            self.context.lines.at(*operations_of(joins)),
        )

    def _note_older_input(self, stop: Stop, older: Node) -> None:
        reader = stop.readers[0]
        is_parallel = older is self.stops[-2].stream and stop.title == "the feed-forward network"
        if not is_parallel:
            self.context.notes.problem(
                "blocks-not-chained",
                f"{stop.title.capitalize()} reads an earlier state of the residual stream, so it "
                "misses what has been added since. Each step must take the result of the one "
                "before it.",
                self._locate_reading(stop),
            )
            return
        shares_norm = are_close(reader.read_input()[0], self.stops[-2].readers[0].read_input()[0])
        says_so = any("parallel" in text_of(site.code).lower() for site in reader.operation.stack)
        if says_so or (shares_norm and not self.context.has_unused_parameters):
            text = "Attention and the feed-forward network run side by side, on the same input."
            self.context.notes.choice("parallel", text)
        else:
            self.context.notes.problem(
                "branches-in-parallel",
                "The feed-forward network reads the block's original input, so it never sees what "
                "attention has added. It should read the stream after attention's result has been "
                "added. (A few models, such as GPT-NeoX, do this on purpose.)",
                self._locate_reading(stop),
            )

    def write(self, stop: Stop, sublayer: Sublayer) -> None:
        """Examine how a sublayer's result gets into the stream."""
        if self._waiting:
            sublayer = Sublayer(self.stops[-2].readers, self._waiting + sublayer.writers)
            stop = self.stops[-2]
            self._waiting = []
        writers = sublayer.writers
        width = writers[0].read_weight().shape[2]
        junction = self._find_junction(sublayer)
        self._is_intact = junction is not None
        if junction and sublayer.is_attention and self._holds_later_result(junction, sublayer):
            self._waiting = writers
            return
        if junction is None:
            self._note_missing_shortcut(stop, sublayer)
            self.history.append(writers[-1].end)
            return
        stop.total, _ = extend_past_biases(junction, width)
        path = nodes_between([writer.node for writer in writers], [stop.total])
        additions = [item for item in operations_of(path) if item.name == "add"]
        for operation in [*(writer.operation for writer in writers), *additions]:
            addends = operation.inputs[:-2] if operation.name != "add" else operation.inputs
            stop.biases += [v for v in addends if v.node.is_weight and v.value.numel() == width]

        update = torch.zeros(width)
        for writer in writers:
            update = update + (writer.read_input() @ writer.read_weight()).sum(dim=0)
        for bias in stop.biases:
            update = update + bias.value.flatten()
        total = self.context.by_position(stop.total.value)
        shortcuts = [stop.stream.view, *(norm.end for norm in stop.norms or [])]
        for count, shortcut in enumerate(shortcuts):
            if are_close(total, self.context.by_position(shortcut.value) + update):
                stop.normed_shortcut = count
                break
        else:
            if total.isfinite().all():
                self._note_wrong_sum(stop, path, total, update)
        self.history.append(stop.total)

    def _find_junction(self, sublayer: Sublayer) -> Node | None:
        """Return the node in which a sublayer's result first meets something older than itself."""
        own = {writer.node for writer in sublayer.writers}
        start = min(layer.node.index for layer in sublayer.readers + sublayer.writers)
        for node in self.context.graph.used:
            sources = self.layout.sources[node]
            if own <= sources and any(source.index < start for source in sources):
                return node
        return None

    def _holds_later_result(self, junction: Node, sublayer: Sublayer) -> bool:
        """Return whether a sum also holds the result of the next sublayer, run side by side."""
        later = self.layout.sublayers[self.layout.sublayers.index(sublayer) + 1 :]
        if not later or later[0].writers[0].node not in self.layout.sources[junction]:
            return False
        input_sources = self.layout.sources[later[0].readers[0].input.node]
        return sublayer.writers[0].node not in input_sources

    def _note_missing_shortcut(self, stop: Stop, sublayer: Sublayer) -> None:
        lines = self.context.lines
        writer = sublayer.writers[0]
        later = nodes_between([writer.node], [self.context.graph.logits.node])
        depth = count_shared_calls(stop.readers[0].operation.stack, writer.operation.stack)
        callers = [place_of(site) for site in writer.operation.stack[: max(0, depth - 1)]]
        self.context.notes.problem(
            "shortcut-missing",
            f"The result of {stop.title} replaces the residual stream, where it should be added "
            "to it. Without that residual connection, each layer has to pass on everything that "
            "later layers need, and gradients fade before they reach the early blocks.",
            lines.at(*find_discarded(self.context.graph, [writer.end, *later[:3]]))
            + callers[-1:]
            + _find_next_lines(self.context, later, writer.operation)
            + lines.at(writer.operation),
        )

    def _note_wrong_sum(self, stop: Stop, path: list[Node], total: Tensor, update: Tensor) -> None:
        context = self.context
        assert stop.total
        operations = operations_of(path)
        stream = context.by_position(stop.stream.value)
        at_sum = context.lines.at(stop.total.operation)
        older = [context.by_position(node.value) for node in self.history[:-1]]
        shortcuts = [stream, *(context.by_position(norm.end.value) for norm in stop.norms or [])]
        fits = [fit_factors(total, shortcut, update) for shortcut in shortcuts]
        stray = find_first_stray(path, Replay([], {}), _list_partial_updates(update, stop.biases))
        has_norm = any(operation.name in REDUCTIONS - {"sum"} for operation in operations)

        if any(are_close(total, earlier + update) for earlier in older):
            context.notes.problem(
                "shortcut-stale",
                f"The result of {stop.title} is added to an earlier state of the residual stream, "
                "so what the sublayer before it added is lost. Each sublayer's result is added to "
                "the stream as that sublayer found it.",
                at_sum + self._locate_reading(stop)[:1] + context.lines.at(stop.stream.operation),
            )
        elif factors := next(filter(None, fits), None):
            context.notes.problem(
                "shortcut-not-a-sum",
                f"After {stop.title}, the residual stream becomes {factors[0]:.3g} times its old "
                f"value plus {factors[1]:.3g} times that sublayer's result. It should be their "
                "plain sum.",
                context.lines.with_settings(*filter(is_scaling, operations)) + at_sum,
            )
        elif has_norm and stop.norms:
            context.notes.unknown(
                f"There seems to be a norm after {stop.title} as well as before it. The audit "
                "does not know that design, which a few models such as Gemma 2 have.",
                context.lines.calling(stray, stop.total.operation),
            )
        elif has_norm:
            context.notes.problem(
                "norm-misplaced",
                f"A norm is applied to the result of {stop.title}, before that is added to the "
                "residual stream. In GPT-2 the norm comes before the sublayer, on its input. (A "
                "few models, such as OLMo 2, do this on purpose.)",
                context.lines.calling(stray, stop.total.operation) + at_sum,
            )
        elif stray and stray is not stop.total.operation:
            context.notes.problem(
                "extra-step",
                f"The result of {stop.title} is changed after its last linear layer, before it is "
                "added to the residual stream. Only dropout belongs there.",
                context.lines.with_settings(stray) + at_sum,
            )
        elif stop.norms is not None:
            context.notes.problem(
                "shortcut-not-a-sum",
                f"After {stop.title}, the residual stream is not its old value plus that "
                "sublayer's result. A residual connection adds just those two.",
                at_sum,
            )


def _list_partial_updates(update: Tensor, biases: list[View]) -> list[Tensor]:
    return [update, update - sum(bias.value.flatten() for bias in biases)]


def _find_next_lines(context: Context, later: list[Node], writer: Operation) -> list[Place]:
    """Return the lines that next take a sublayer's result, in the functions that have called it."""
    places = [context.lines.calling(node.operation, writer) for node in later[:4]]
    return [place for found in places for place in found][:2]
