"""Chapter 14's labs: cross-attention that is set by hand, and where a trained translator looks."""

import math
from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import CourseError, attention
from gptviz.labs.part3_architectures.attention_weights import (
    attention_weights,
    record_layer_outputs,
)
from gptviz.ui.charts import draw_weights
from gptviz.ui.markup import matrix
from gptviz.ui.panel import (
    Panel,
    choice,
    slider,
    text_box,
)
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import NARROW, PROBABILITY, VALUE, Picture

KINDS = ["day", "month", "year"]
CONTENTS = ["27", "09", "10", "1984", "1985"]
# What each token of a date is, and how the standard form writes it. A weekday has neither.
PARTS = {
    "27": ("day", "27"),
    "sep": ("month", "09"),
    "oct": ("month", "10"),
    "1984": ("year", "1984"),
    "1985": ("year", "1985"),
}
DATES = ["thu 27 sep 1984", "sep 27 1984", "sun 27 oct 1985", "1985 oct 27"]
WRITING_ORDER = ["year", "month", "day"]
QUERY_LENGTH, KEY_LENGTH, VALUE_LENGTH = 3, 2, 10

MAX_CHARACTERS = 30
ALL_HEADS = -1
START_ID = 1
OTHER_ORDER = "sep 27 1984"


def _vector(kind: str, strength: float, content: str = "") -> Tensor:
    """A token's vector, which holds its query or key first, and then its value."""
    kinds = [strength if name == kind else 0 for name in KINDS]
    contents = [VALUE_LENGTH if name == content else 0 for name in CONTENTS]
    return torch.tensor(kinds + contents, dtype=torch.float32)


def _copying_layer(cross_attention: Callable[[int, int], nn.Module]) -> nn.Module:
    """One head, whose linear layers only pick their own features out of a `_vector`."""
    d_model = len(KINDS) + len(CONTENTS)
    is_kind = torch.cat([torch.ones(len(KINDS)), torch.zeros(len(CONTENTS))])
    # The layer divides by the square root of all its features, and the text by that of a key's.
    rescaled = is_kind * math.sqrt(d_model / len(KINDS))
    diagonals = {"query": rescaled, "key": is_kind, "value": 1 - is_kind, "out": 1 - is_kind}
    layer = cross_attention(d_model, 1)
    for name, diagonal in diagonals.items():
        state = {"weight": diagonal.diag(), "bias": torch.zeros(d_model)}
        layer.get_submodule(name).load_state_dict(state)
    return layer.eval().requires_grad_(False)


def cross_attention_lab(cross_attention: Callable[[int, int], nn.Module]) -> Panel:
    """See cross-attention, with weights set by hand, pick the year, month and day out of a date.

    `cross_attention` is an answer to the exercise `CrossAttention`.
    """
    layer = _copying_layer(cross_attention)

    def draw(date: str, length: int) -> Picture:
        source = date.split()
        parts = [PARTS.get(token, ("", "")) for token in source]
        target = ["^", *(dict(parts)[kind] for kind in WRITING_ORDER)][:length]
        x = torch.stack([_vector(kind, QUERY_LENGTH) for kind in WRITING_ORDER[:length]])
        memory = torch.stack([_vector(kind, KEY_LENGTH, content) for kind, content in parts])
        no_padding = torch.ones(1, 1, 1, len(source), dtype=torch.bool)
        outputs = layer(x[None], memory[None], no_padding)[0, :, len(KINDS) :]
        _, weights = attention(x[:, : len(KINDS)], memory[:, : len(KINDS)], memory)
        left = matrix(f"weights {tuple(weights.shape)}", weights, target, source, 1, PROBABILITY)
        title = f"outputs {tuple(outputs.shape)}"
        return left + matrix(title, outputs, target, CONTENTS, VALUE_LENGTH, VALUE)

    controls = {
        "date": choice("Source", DATES),
        "length": slider("Target tokens", 3, 1, len(WRITING_ORDER)),
    }
    return Panel(draw, controls, discussed=[{"date": DATES[1]}])


def alignment(model: nn.Module, n_heads: int, source: Tensor, written: Tensor) -> Tensor:
    """The last cross-attention's weights (H, T, S), as it wrote (1, T) for one unpadded source."""
    encoder, decoder = (
        f"{half}.{len(list(model.get_submodule(half).children())) - 1}"
        for half in ("encoder", "decoder")
    )
    target = torch.cat([torch.full((1, 1), START_ID), written[:, :-1]], dim=1)
    x, memory = record_layer_outputs(model, [f"{decoder}.norm1", encoder], source, target)
    return attention_weights(model.get_submodule(f"{decoder}.cross_attention"), n_heads, x, memory)


def alignment_lab(
    model: nn.Module, n_heads: int, alphabet: str, text: str, translate: Callable
) -> Panel:
    """Type a date, and see where a trained translator looks as it writes each character.

    It shows the last decoder block's cross-attention. `alphabet` holds the character of each id:
    padding, the start token, and then the real ones.
    """

    @plot
    @torch.no_grad()
    def draw(head: int, text: str) -> Figure:
        text = text.strip().lower()
        if not 0 < len(text) <= MAX_CHARACTERS or set(text) - set(alphabet[2:]):
            raise CourseError(f"Type 1 to {MAX_CHARACTERS} of these characters: {alphabet[2:]!r}.")
        source = torch.tensor([[alphabet.index(character) for character in text]])
        written = translate(model, source, START_ID, len("YYYY-MM-DD"))
        weights = alignment(model, n_heads, source, written)
        result = "".join(alphabet[token] for token in written[0])
        drawn = figure(3.5, NARROW)
        axes = drawn.subplots()
        shown = weights.mean(dim=0) if head == ALL_HEADS else weights[head]
        image = draw_weights(axes, shown, list(result), list(text.replace(" ", "␣")))
        image.set_clim(0, float(shown.max()))
        axes.tick_params(axis="x", rotation=0)
        which = "the mean of the heads" if head == ALL_HEADS else f"head {head}"
        axes.set(title=f"{text} → {result}\n{which}", xlabel="source (key)", ylabel="being written")
        axes.set_aspect("auto")  # Or a long date would squeeze the rows together.
        drawn.colorbar(image, ax=axes, label="weight", location="bottom", aspect=30)
        return drawn

    heads = [("mean of all", ALL_HEADS), *((str(head), head) for head in range(n_heads))]
    controls = {"head": choice("Head", heads), "text": text_box("Date", text, "300px")}
    can_be_written = set(OTHER_ORDER) <= set(alphabet)
    return Panel(draw, controls, discussed=[{"text": OTHER_ORDER}] if can_be_written else [])
