"""The hand examples of chapters 13 and 14, with something to change: padding, and a date."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gptref import attention
from gptviz.ui.markup import matrix, show_values, show_weights
from gptviz.ui.panel import Panel, choice, slider, switch
from gptviz.ui.style import PROBABILITY, VALUE, Picture

TOKENS = ["The", "cat", "sat"]
FEATURES = ["animal", "furry", "calm", "specific"]
MOST_PADDING = 6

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


def padding_lab(padding_mask: Callable, q: Tensor, k: Tensor, v: Tensor) -> Panel:
    """Attention on "The cat sat", followed by padding whose vectors are all zeros."""

    def draw(padding: int, masked: bool) -> Picture:
        names = TOKENS + ["pad"] * padding
        ids = torch.tensor([[1] * len(TOKENS) + [0] * padding])
        queries, keys, values = (F.pad(x, (0, 0, 0, padding))[None, None] for x in (q, k, v))
        outputs, weights = attention(queries, keys, values, padding_mask(ids) if masked else None)
        collected = show_values("outputs", outputs[0, 0, : len(TOKENS)], TOKENS, FEATURES)
        return show_weights("weights", weights[0, 0], names) + collected

    controls = {
        "padding": slider("Padding tokens", 2, 0, MOST_PADDING),
        "masked": switch("Padding mask", False),
    }
    discussed = [{"padding": MOST_PADDING}, {"padding": MOST_PADDING, "masked": True}]
    return Panel(draw, controls, discussed=discussed)


def _vector(kind: str, strength: float, content: str = "") -> Tensor:
    """A token's vector, which holds its query or key first, and then its value."""
    kinds = [strength * (each == kind) for each in KINDS]
    contents = [VALUE_LENGTH * (each == content) for each in CONTENTS]
    return torch.tensor(kinds + contents, dtype=torch.float32)


def _copying_layer(cross_attention: Callable[[int, int], nn.Module]) -> nn.Module:
    """One head, whose linear layers only pick their own features out of a `_vector`."""
    d_model = len(KINDS) + len(CONTENTS)
    is_kind = (torch.arange(d_model) < len(KINDS)).float()
    # The layer divides by the square root of all its features, and the text by that of a key's.
    rescaled = is_kind * math.sqrt(d_model / len(KINDS))
    diagonals = {"query": rescaled, "key": is_kind, "value": 1 - is_kind, "out": 1 - is_kind}
    layer = cross_attention(d_model, 1)
    for name, diagonal in diagonals.items():
        state = {"weight": diagonal.diag(), "bias": torch.zeros(d_model)}
        layer.get_submodule(name).load_state_dict(state)
    return layer.eval().requires_grad_(False)


def cross_attention_lab(cross_attention: Callable[[int, int], nn.Module]) -> Panel:
    """A target reads a date whose parts are single tokens, through a layer of the given class."""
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
