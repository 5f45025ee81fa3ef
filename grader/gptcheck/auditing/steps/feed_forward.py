"""The middle of a feed-forward network: its activation function, and any gate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import torch
import torch.nn.functional as F
from torch import Tensor

from gptcheck.auditing.steps.common import Context, are_close, find_first_stray
from gptcheck.auditing.steps.layout import Linear, Sublayer
from gptcheck.auditing.tracing.graph import REDUCTIONS, Node, Replay, nodes_between, operations_of
from gptcheck.auditing.tracing.lines import find_discarded
from gptcheck.judging.findings import Place

GPT2_ACTIVATION = "GELU"
EXACT_GELU = "exact GELU"
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    GPT2_ACTIVATION: partial(F.gelu, approximate="tanh"),
    EXACT_GELU: F.gelu,
    "quick GELU": lambda x: x * torch.sigmoid(1.702 * x),
    "ReLU": F.relu,
    "squared ReLU": lambda x: F.relu(x) ** 2,
    "leaky ReLU": F.leaky_relu,
    "SiLU": F.silu,
    "ELU": F.elu,
    "SELU": F.selu,
    "Mish": F.mish,
    "softplus": F.softplus,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}
FINE_TOLERANCE = 1e-5  # The two forms of GELU differ by only 0.0005.
WIDENING = 4


@dataclass(frozen=True)
class Features:
    """Some of the outputs of a linear layer."""

    layer: Linear
    columns: slice


@dataclass(frozen=True)
class FeedForward:
    """What was found out about one feed-forward network."""

    activation: str = ""  # Empty if it was not recognised.
    activated: Features | None = None
    multiplied: Features | None = None  # In a gated network, what the activation's result scales.


def examine_feed_forward(context: Context, sublayer: Sublayer) -> FeedForward:
    (writer,) = sublayer.writers
    ends = [reader.end for reader in sublayer.readers]
    path = nodes_between(ends, [writer.input.node])
    replay = Replay(path, {end: 8 * torch.rand(end.view.shape) - 4 for end in ends})
    result = writer.read_input(replay.read)[0]

    inputs = []
    for features in _list_features(sublayer, path, result.shape[1]):
        rows = context.by_position(replay.read(features.layer.end.view))
        inputs.append((features, rows[:, features.columns]))
    for name, activate in ACTIVATIONS.items():
        for (features, x), *gates in permutations(inputs) if len(inputs) <= 2 else []:
            expected = activate(x) * gates[0][1] if gates else activate(x)
            if are_close(result, expected, FINE_TOLERANCE):
                network = FeedForward(name, features, gates[0][0] if gates else None)
                _note_choices(context, network, writer)
                return network
    _note_mistake(context, sublayer, path, replay, [x for _, x in inputs], result)
    return FeedForward()


def _list_features(sublayer: Sublayer, path: list[Node], width: int) -> list[Features]:
    """Return each stretch of the first layers' outputs that is as wide as the hidden layer."""
    features = []
    for reader in sublayer.readers:
        views = [view for node in path for view in node.inputs if view.node is reader.end]
        starts = {view.offset for view in views if view.shape[-1] == width}
        for start in sorted(starts) or range(0, reader.width - width + 1, width):
            features.append(Features(reader, slice(start, start + width)))
    return features


def _note_choices(context: Context, network: FeedForward, writer: Linear) -> None:
    notes = context.notes
    _, hidden, width = writer.read_weight().shape
    if network.multiplied:
        kind = "SwiGLU" if network.activation == "SiLU" else f"with {network.activation}"
        notes.choice("gated", f"The feed-forward network is gated ({kind}).")
    elif network.activation == EXACT_GELU:
        text = "The activation is the exact GELU, where GPT-2 has an approximation by tanh."
        notes.choice("activation", text, suits_gpt2_weights=True)
    elif network.activation != GPT2_ACTIVATION:
        notes.choice("activation", f"The activation is {network.activation}, where GPT-2 has GELU.")
    if hidden != WIDENING * width:
        notes.choice(
            "hidden-width",
            f"The feed-forward network has {hidden} neurons. GPT-2 has {WIDENING} times the "
            f"model's width, which would be {WIDENING * width}.",
        )


def _note_mistake(
    context: Context,
    sublayer: Sublayer,
    path: list[Node],
    replay: Replay,
    inputs: list[Tensor],
    result: Tensor,
) -> None:
    notes = context.notes
    lines = context.lines
    reader = sublayer.readers[0]
    writer = sublayer.writers[0]
    operations = operations_of(path)
    expected = [value for x in inputs for value in _list_right_values(x)]
    stray = find_first_stray(path, replay, expected, FINE_TOLERANCE)
    places = lines.with_settings(stray) + lines.at(*reversed(operations))
    names = {operation.name for operation in operations}

    if inputs and are_close(result, math.prod(inputs, start=torch.tensor(1.0))):
        notes.problem(
            "activation-missing",
            "There is no activation function between the feed-forward network's linear layers. "
            "Two linear layers in a row can do no more than one can. It is the activation, such "
            "as GELU, between them that lets the network learn anything else.",
            _locate_missing_activation(context, reader, writer),
        )
    elif len(inputs) == 2:
        notes.problem(
            "gate-wrong",
            "The feed-forward network has two first layers, as a gated one does, but it does not "
            "combine them as one. The activation, such as SiLU, goes on one layer's result alone, "
            "and that is then multiplied by the other layer's result.",
            places,
        )
    elif names & {"_softmax", "_log_softmax"}:
        notes.problem(
            "activation-wrong",
            "The feed-forward network has a softmax where its activation function belongs. An "
            "activation, such as GELU, changes each number by itself.",
            places,
        )
    elif names & REDUCTIONS or any(view.node.is_weight for node in path for view in node.inputs):
        notes.unknown("The feed-forward network has a step that the audit does not know.", places)
    elif names & {"tanh", "erf"}:
        notes.problem(
            "gelu-formula",
            "The activation looks like GELU, but its values are not GELU's. Compare every "
            "constant, power, sign and bracket with the formula. "
            f"{_describe_difference(inputs[0], result)}",
            places,
        )
    else:
        notes.problem(
            "activation-wrong",
            "What happens between the feed-forward network's two layers is none of the usual "
            "activation functions, such as GELU, ReLU or SiLU, applied once.",
            places,
        )


def _locate_missing_activation(context: Context, reader: Linear, writer: Linear) -> list[Place]:
    lines = context.lines
    discarded = find_discarded(context.graph, [reader.end])
    places = lines.calling(discarded[0], writer.operation) if discarded else []
    calls = lines.at(writer.operation, reader.operation)
    names = [lines.name_of(layer.parameter) for layer in (writer, reader)]
    definitions = [place for name in names for place in lines.definition_of(name)]
    is_in_sequential = reader.operation.stack == writer.operation.stack
    return places + (definitions + calls if is_in_sequential else calls + definitions)


def _describe_difference(x: Tensor, result: Tensor) -> str:
    expected = ACTIVATIONS[GPT2_ACTIVATION](x).flatten()
    worst = (result.flatten() - expected).abs().nan_to_num(math.inf).argmax()
    return (
        f"For {float(x.flatten()[worst]):.3f} yours gives {float(result.flatten()[worst]):.4f}, "
        f"and GELU gives {float(expected[worst]):.4f}."
    )


def _list_right_values(x: Tensor) -> list[Tensor]:
    """Return every value that some right way of writing an activation makes on its way."""
    cubic = 0.044715 * x**3
    inner = math.sqrt(2 / math.pi) * (x + cubic)
    values = [x, x**2, x**3, 0.044715 * x, 0.044715 * x**2, cubic, x + cubic, inner, x / 2]
    values += [x / math.sqrt(2), -x, torch.exp(-x), 1 + torch.exp(-x)]
    for curve in (inner.tanh(), torch.erf(x / math.sqrt(2))):
        values += [curve, 1 + curve, (1 + curve) / 2, x * (1 + curve)]
    return values + [activate(x) for activate in ACTIVATIONS.values()]
