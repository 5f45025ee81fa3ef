"""Chapter 09's labs: the next token's distribution, and drawing from it."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import ipywidgets as widgets
import tiktoken
import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptref import CourseError
from gptref.fast import tuned
from gptviz.real_models import Model
from gptviz.ui.charts import probability_bars
from gptviz.ui.markup import chips, paragraph, token_labels
from gptviz.ui.panel import Panel, choice, short_prompt, slider, text_box
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, INK, NARROW, PROBABILITY, SCORE, Picture

CANDIDATES = 12
MAX_DRAWS = 100


def without_underflow(logits: Tensor, temperature: float) -> Tensor:
    """Return logits whose probabilities are 0 only where a filter cuts them, at any temperature.

    In float32, a low temperature rounds most of them to 0. float64 reaches down to e^-700.
    """
    return (logits - logits.max()).cpu().double().clamp(min=-700 * temperature)


@plot
def _token_bars(
    tokens: Sequence[str],
    heights: Sequence[float],
    title: str,
    colour: str,
    limits: tuple[float, float],
    line: float | None = None,
) -> Figure:
    """A bar for each token of a small vocabulary. One at minus infinity has only its label."""
    drawn = figure(2.3, NARROW)
    axes = drawn.subplots()
    finite = [height if math.isfinite(height) else 0 for height in heights]
    bars = axes.bar(tokens, finite, color=colour)
    labels = ["−∞" if height == -math.inf else f"{height:.2f}" for height in heights]
    axes.bar_label(bars, labels, padding=2)
    axes.axhline(0, color=GREY, linewidth=0.8)
    if line is not None:
        axes.axhline(line, color=INK, linestyle="--", linewidth=1)
    axes.set(title=title, ylim=limits)
    return drawn


def _logit_bars(tokens: Sequence[str], logits: Tensor, title: str, unchanged: Tensor) -> Picture:
    # The scale always holds the unchanged logits, so that narrower gaps look narrower.
    in_view = torch.cat([logits[logits.isfinite()], unchanged, torch.zeros(1)])
    low, high = float(in_view.min()), float(in_view.max())
    room = 0.18 * (high - low) or 1
    return _token_bars(tokens, logits.tolist(), title, SCORE, (low - room, high + room))


def _distribution_bars(tokens: Sequence[str], logits: Tensor) -> Picture:
    probs = logits.softmax(dim=-1).tolist()
    bars = _token_bars(tokens, probs, "Probabilities, after the softmax", PROBABILITY, (0, 1.15))
    listed = ", ".join(f"{token} {prob:.2f}" for token, prob in zip(tokens, probs, strict=True))
    return Picture(bars.html, f"Probabilities: {listed}")


def temperature_lab(logits: Tensor, tokens: Sequence[str]) -> Panel:
    """Choose a temperature, and see what it does to a few tokens' logits (V,) and probabilities."""

    def draw(temperature: float) -> Picture:
        divided = logits / temperature
        title = f"Logits, divided by {temperature:g}"
        return _logit_bars(tokens, divided, title, logits) + _distribution_bars(tokens, divided)

    controls = {"temperature": slider("Temperature", 1.0, 0.1, 10, 0.1)}
    return Panel(draw, controls, discussed=[{"temperature": 0.1}, {"temperature": 10.0}])


def top_k_lab(top_k_filter: Callable, logits: Tensor, tokens: Sequence[str]) -> Panel:
    """Choose k, and see what top-k does to a few tokens' logits (V,) and probabilities."""

    def draw(k: int) -> Picture:
        filtered = top_k_filter(logits, k)
        title = f"Logits, after top-k with k = {k}"
        return _logit_bars(tokens, filtered, title, logits) + _distribution_bars(tokens, filtered)

    controls = {"k": slider("k", 3, 1, len(tokens) + 1)}
    return Panel(draw, controls, discussed=[{"k": 1}, {"k": len(tokens)}])


def top_p_lab(top_p_mask: Callable, logits: Tensor, tokens: Sequence[str]) -> Panel:
    """Choose p, and see which of a few tokens top-p keeps, given their logits (V,)."""
    sorted_probs, order = logits.softmax(dim=-1).sort(descending=True)
    sorted_tokens = [tokens[place] for place in order.tolist()]
    totals = sorted_probs.cumsum(dim=-1).tolist()

    def draw(p: float) -> Picture:
        keep = top_p_mask(sorted_probs, p)
        title = f"Running totals: p = {p:g} keeps {int(keep.count_nonzero())} of {len(tokens)}"
        running = _token_bars(sorted_tokens, totals, title, GREY, (0, 1.15), line=p)
        filtered = logits[order].masked_fill(~keep, -math.inf)
        return running + _distribution_bars(sorted_tokens, filtered)

    controls = {"p": slider("p", 0.8, 0.01, 0.99, 0.01)}
    return Panel(draw, controls, discussed=[{"p": 0.5}, {"p": 0.9}])


def sampling_lab(
    model: Model, tokenizer: tiktoken.Encoding, prompt: str, next_token_probs: Callable
) -> Panel:
    """Set the temperature, top-k and top-p, and draw a model's next tokens one at a time."""
    model = tuned(model)
    drawn: list[int] = []

    @lru_cache(maxsize=1)
    @torch.no_grad()
    def logits_after(ids: tuple[int, ...]) -> Tensor:
        return model(torch.tensor([ids]))[0, -1].clone()

    def distribution(
        prompt: str, temperature: float, top_k: int, top_p: float
    ) -> tuple[list[int], Tensor, Tensor]:
        ids = short_prompt(tokenizer, prompt)[0].tolist() + drawn
        logits = logits_after(tuple(ids))
        settings = {"temperature": temperature, "top_k": top_k or None, "top_p": top_p or None}
        probs = next_token_probs(without_underflow(logits, temperature), **settings)
        return ids, logits.softmax(dim=-1), probs

    def draw(prompt: str, **settings: Any) -> Picture:
        ids, before, probs = distribution(prompt, **settings)
        top = before.topk(CANDIDATES).indices
        title = f"{int(probs.gt(0).count_nonzero()):,} tokens can be drawn"
        newest = [len(ids) - 1] if drawn else []
        picture = chips(token_labels(tokenizer, ids), marked=newest)
        picture += probability_bars(token_labels(tokenizer, top), probs[top], title, before[top])
        if len(drawn) == MAX_DRAWS:
            picture += paragraph(f"That is {MAX_DRAWS} draws, the limit. Undo, or edit the prompt.")
        return picture

    def step(_: object) -> None:
        with suppress(CourseError):  # Redrawing shows it.
            _, _, probs = distribution(**panel.settings())
            drawn.append(int(torch.multinomial(probs, 1)))
        del drawn[MAX_DRAWS:]
        panel.redraw()

    def undo(_: object) -> None:
        del drawn[-1:]
        panel.redraw()

    def levels(*values: float) -> list[tuple[str, float]]:
        return [("off", 0), *((str(value), value) for value in values)]

    controls = {
        "prompt": text_box("Prompt", prompt, "95%"),
        "temperature": slider("Temperature", 1.0, 0.1, 2, 0.1),
        "top_k": choice("Top-k", levels(1, 3, 5, 10, 50)),
        "top_p": choice("Top-p", levels(0.1, 0.3, 0.5, 0.9, 0.95)),
    }
    controls["prompt"].observe(lambda _: drawn.clear(), "value")
    buttons = [widgets.Button(description="Draw a token"), widgets.Button(description="Undo")]
    for button, action in zip(buttons, (step, undo), strict=True):
        button.on_click(action)
    discussed = [{"top_p": 0.9}, {"top_p": 0.9, "temperature": 0.5}]
    panel = Panel(draw, controls, [*controls.values(), widgets.HBox(buttons)], discussed)
    return panel
