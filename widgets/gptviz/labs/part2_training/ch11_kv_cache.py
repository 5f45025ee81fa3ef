"""Chapter 11's labs: the mask that goes with a KV cache, and the time that a cache saves."""

import timeit
from collections.abc import Callable, Sequence
from functools import cache

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import GPTConfig, attention, causal_mask
from gptviz.ui.markup import matrix, paragraph, shaded_grid
from gptviz.ui.panel import Panel, Settings, choice, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, KEY, NARROW, PROBABILITY, Picture

SPACING = 64
MASK_CELLS = {True: ("True", 0.6), False: ("False", 0.0)}  # Each one's text, and its shade.
BOTTOM_ROWS, CORNER, ALL_TRUE = "the bottom rows", "a triangle from the corner", "all True"


def cache_mask_lab(cache_mask: Callable, tokens: Sequence[str], q: Tensor, k: Tensor) -> Panel:
    """Compare new tokens' attention weights under the right cache mask and under two wrong ones.

    `q` and `k` have a row for each of the `tokens`. The last tokens are the new ones.
    """
    length = len(tokens)
    _, without_cache = attention(q, k, k, causal_mask(length))

    def draw(new: int, kind: str) -> Picture:
        past = length - new
        mask = torch.ones(new, length, dtype=torch.bool)
        if kind == BOTTOM_ROWS:
            mask = cache_mask(new, past)
        elif kind == CORNER:
            mask = mask.tril()
        _, weights = attention(q[past:], k, k, mask)
        cells = [[MASK_CELLS[allowed] for allowed in row] for row in mask.tolist()]
        is_right = torch.allclose(weights, without_cache[past:], atol=1e-6)
        verdict = "are the same as" if is_right else "differ from"
        return (
            paragraph(f"past = {past}, new = {new}. The weights {verdict} those without a cache.")
            + shaded_grid("mask", cells, tokens[past:], tokens, GREY)
            + matrix("weights", weights, tokens[past:], tokens, limit=1, colour=PROBABILITY)
        )

    controls = {
        "new": slider("New tokens", 2, 1, length),
        "kind": choice("Mask", [BOTTOM_ROWS, CORNER, ALL_TRUE]),
    }
    discussed: list[Settings] = [{"kind": CORNER}, {"kind": ALL_TRUE}, {"new": 1, "kind": ALL_TRUE}]
    return Panel(draw, controls, discussed=discussed)


def cache_lab(model: nn.Module, config: GPTConfig, cached_forward: Callable) -> Panel:
    """Measure the time that a GPT takes for one more token, with a KV cache and without one."""

    @cache
    @torch.no_grad()
    def milliseconds(length: int) -> tuple[float, float]:
        ids = torch.arange(length)[None]
        # What the cache holds makes no difference to the time.
        caches = [tuple(torch.randn(2, 1, length - 1, config.d_model))] * config.n_layers
        plain = timeit.timeit(lambda: model(ids), number=1)
        cached = timeit.repeat(
            lambda: cached_forward(model, config.n_heads, ids[:, -1:], list(caches)),
            number=1,
            repeat=3,
        )
        return 1000 * plain, 1000 * min(cached)

    @plot
    def draw(longest: int) -> Figure:
        lengths = [8, *range(SPACING, longest + 1, SPACING)]
        plain, cached = zip(*map(milliseconds, lengths), strict=True)
        drawn = figure(3.0, NARROW)
        axes = drawn.subplots()
        axes.plot(lengths, plain, "s--", color=GREY, label="without a cache")
        axes.plot(lengths, cached, "o-", color=KEY, label="with a KV cache")
        axes.set(
            title=f"After {longest} tokens: {plain[-1]:.0f} ms without\n"
            f"a cache, and {cached[-1]:.0f} ms with one",
            xlabel="tokens in the text so far",
            ylabel="milliseconds for the next token",
            ylim=(0, None),
        )
        axes.legend(loc="upper left")
        return drawn

    longest = slider("Longest text", 4 * SPACING, SPACING, 8 * SPACING, SPACING)
    return Panel(draw, {"longest": longest})
