"""Chapter 13's labs: padding, BERT's guesses for blanks, and attention that looks both ways."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import tokenizers
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import CourseError, Inspector, Tokenizer, attention
from gptviz.labs.part3_architectures.attention_weights import (
    attention_weights,
    record_layer_outputs,
)
from gptviz.labs.running_example import FEATURES, TOKENS
from gptviz.ui.charts import draw_weights
from gptviz.ui.markup import chips, shaded_grid, show_values, show_weights, token_labels
from gptviz.ui.panel import (
    MAX_CHARACTERS_PER_TOKEN,
    MAX_TOKENS,
    Panel,
    short_prompt,
    slider,
    switch,
    text_box,
    too_long_error,
)
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import NARROW, PROBABILITY, Picture

BLANK = "[MASK]"
GUESSES = 5
MAX_TOKENS_SHOWN = 16
MOST_PADDING = 6


def padding_lab(padding_mask: Callable, q: Tensor, k: Tensor, v: Tensor) -> Panel:
    """Add padding to "The cat sat", and see attention with and without a padding mask.

    `q`, `k` and `v` have a row for each of the three tokens. The padding's vectors are all zeros.
    """

    def draw(padding: int, masked: bool) -> Picture:
        names = [*TOKENS, *["pad"] * padding]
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


def _encoded(tokenizer: tokenizers.Tokenizer, text: str, limit: int) -> tokenizers.Encoding:
    if (
        len(text) > MAX_CHARACTERS_PER_TOKEN * limit
        or len(encoded := tokenizer.encode(text)) > limit
    ):
        raise too_long_error(limit)
    return encoded


def blank_lab(bert: nn.Module, tokenizer: tokenizers.Tokenizer, text: str) -> Panel:
    """Type a text with `[MASK]` in it, and see BERT's likeliest tokens for each blank."""

    @torch.no_grad()
    def guesses(text: str) -> tuple[tokenizers.Encoding, list[int], Any]:
        encoded = _encoded(tokenizer, text, MAX_TOKENS)
        blanks = [place for place, token in enumerate(encoded.tokens) if token == BLANK]
        if not blanks:
            raise CourseError(f"There is no blank: type {BLANK}, in capitals, in place of a word.")
        probs = bert(torch.tensor([encoded.ids]))[0, blanks].softmax(dim=-1)
        return encoded, blanks, probs.topk(GUESSES)

    def draw(text: str) -> Picture:
        encoded, blanks, top = guesses(text)
        cells = [
            [(f"{tokenizer.id_to_token(token)} {p:.0%}", p) for token, p in zip(*row, strict=True)]
            for row in zip(top.indices.tolist(), top.values.tolist(), strict=True)
        ]
        rows = [f"blank {number}" for number in range(1, len(blanks) + 1)]
        grid = shaded_grid("Best guesses", cells, rows, colour=PROBABILITY)
        return chips(encoded.tokens, marked=blanks) + grid

    panel = Panel(draw, {"text": text_box("Text", text)})
    if text.count(BLANK) > 1:
        with suppress(CourseError):  # The panel shows it.
            best = tokenizer.id_to_token(int(guesses(text)[2].indices[0, 0]))
            panel.discussed = [{"text": text.replace(BLANK, str(best), 1)}]
    return panel


def both_ways_lab(
    bert: nn.Module,
    bert_tokenizer: tokenizers.Tokenizer,
    inspector: Inspector,
    tokenizer: Tokenizer,
    text: str,
) -> Panel:
    """See one head of BERT beside the same head of GPT-2, on a typed text.

    `inspector` is an `Inspector` of GPT-2, and `tokenizer` is GPT-2's.
    """
    inputs = ["embedding_norm", *(f"blocks.{i}" for i in range(inspector.n_layers - 1))]

    @lru_cache(maxsize=1)
    @torch.no_grad()
    def attended(text: str) -> dict[str, tuple[list[str], list[Tensor]]]:
        encoded = _encoded(bert_tokenizer, text, MAX_TOKENS_SHOWN)
        ids = short_prompt(tokenizer, text, MAX_TOKENS_SHOWN)
        both_ways = [
            attention_weights(bert.get_submodule(f"blocks.{i}.attention"), inspector.n_heads, x, x)
            for i, x in enumerate(record_layer_outputs(bert, inputs, torch.tensor([encoded.ids])))
        ]
        causal = [block["weights"][0] for block in inspector.trace(ids).blocks]
        return {
            "BERT": (encoded.tokens, both_ways),
            "GPT-2": (token_labels(tokenizer, ids[0]), causal),
        }

    @plot
    def draw_head(title: str, labels: list[str], weights: Tensor) -> Figure:
        drawn = figure(3.7, NARROW)
        axes = drawn.subplots()
        image = draw_weights(axes, weights, labels, labels)
        ahead = weights.triu(1).sum() / len(labels)
        axes.set_title(f"{title}:\n{ahead:.0%} of the weight is on later tokens")
        drawn.colorbar(image, ax=axes, label="weight", shrink=0.7)
        return drawn

    def draw(text: str, block: int, head: int) -> Picture:
        left, right = (
            draw_head(f"{name}, block {block}, head {head}", labels, blocks[block][head])
            for name, (labels, blocks) in attended(text).items()
        )
        return left + right

    controls = {
        "text": text_box("Text", text, "95%"),
        "block": slider("Block", 2, 0, inspector.n_layers - 1),
        "head": slider("Head", 0, 0, inspector.n_heads - 1),
    }
    return Panel(draw, controls, discussed=[{"block": 7}])
