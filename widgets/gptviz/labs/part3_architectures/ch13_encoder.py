"""The widgets of chapters 13 and 14: blanks, attention both ways, and an alignment."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import tokenizers
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptcheck.watching import watching
from gptref import CourseError, Inspector, Tokenizer, attention_scores, split_heads
from gptviz.ui.charts import draw_weights
from gptviz.ui.markup import chips, shaded_grid, token_labels
from gptviz.ui.panel import MAX_TOKENS, Panel, choice, short_prompt, slider, text_box, too_long
from gptviz.ui.style import NARROW, PROBABILITY, Picture, figure, plot

BLANK = "[MASK]"
GUESSES = 5
MAX_TOKENS_SHOWN = 16
MAX_CHARACTERS = 30
ALL_HEADS = -1
START_ID = 1
OTHER_ORDER = "sep 27 1984"


def _encoded(tokenizer: tokenizers.Tokenizer, text: str, limit: int) -> tokenizers.Encoding:
    if len(text) > 200 * limit or len(encoded := tokenizer.encode(text)) > limit:
        raise too_long(limit)
    return encoded


def _outputs(model: nn.Module, names: list[str], *inputs: Tensor) -> list[Tensor]:
    with watching(model, names) as calls:
        model(*inputs)
    latest = {call.name: call.output for call in calls}
    return [latest[name] for name in names]


def _weights(layer: nn.Module, n_heads: int, x: Tensor, memory: Tensor) -> Tensor:
    """What an attention layer's heads make of one text without padding: (H, Tq, Tk)."""
    q, k = layer.get_submodule("query")(x), layer.get_submodule("key")(memory)
    return attention_scores(split_heads(q, n_heads), split_heads(k, n_heads)).softmax(dim=-1)[0]


def blank_lab(bert: nn.Module, tokenizer: tokenizers.Tokenizer, text: str) -> Panel:
    """The likeliest tokens for each blank of a typed text."""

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
    """A head of BERT beside the head of GPT-2 with the same numbers, on one text."""
    inputs = ["embedding_norm", *(f"blocks.{i}" for i in range(inspector.n_layers - 1))]

    @lru_cache(maxsize=1)
    @torch.no_grad()
    def attended(text: str) -> dict[str, tuple[list[str], list[Tensor]]]:
        encoded = _encoded(bert_tokenizer, text, MAX_TOKENS_SHOWN)
        ids = short_prompt(tokenizer, text, MAX_TOKENS_SHOWN)
        both_ways = [
            _weights(bert.get_submodule(f"blocks.{i}.attention"), inspector.n_heads, x, x)
            for i, x in enumerate(_outputs(bert, inputs, torch.tensor([encoded.ids])))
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


def alignment(model: nn.Module, n_heads: int, source: Tensor, written: Tensor) -> Tensor:
    """The last cross-attention's weights (H, T, S), as it wrote (1, T) for one unpadded source."""
    encoder, decoder = (
        f"{half}.{len(list(model.get_submodule(half).children())) - 1}"
        for half in ("encoder", "decoder")
    )
    target = torch.cat([torch.full((1, 1), START_ID), written[:, :-1]], dim=1)
    x, memory = _outputs(model, [f"{decoder}.norm1", encoder], source, target)
    return _weights(model.get_submodule(f"{decoder}.cross_attention"), n_heads, x, memory)


def alignment_lab(
    model: nn.Module, n_heads: int, alphabet: str, text: str, translate: Callable
) -> Panel:
    """Where the last decoder block's cross-attention looks, as the model rewrites a typed date.

    `alphabet` holds the character of each id: padding, the start token, and then the real ones.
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
