"""Chapter 06's labs: what the mask protects, and GPT-2's real heads."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import anywidget
import ipywidgets as widgets
import tiktoken
import torch
import traitlets
from matplotlib.figure import Figure

from gptref import CourseError, Inspector, Parts, Trace, without
from gptviz.ui.markup import paragraph, show_weights, token_labels
from gptviz.ui.panel import Panel, short_prompt, slider, switch, text_box
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import ATTENTION_LINES_SCRIPT, KEY, NARROW, QUERY, VECTOR, Picture, script

MAX_TOKENS_SHOWN = 24


def future_lab(inspector: Inspector, tokenizer: tiktoken.Encoding, causal_mask: Callable) -> Panel:
    """Edit one word of a text, and see which tokens' final vectors move, with and without a mask.

    `inspector` is an `Inspector` of GPT-2.
    """

    @plot
    def draw(original: str, edited: str, masked: bool) -> Figure:
        first, second = (short_prompt(tokenizer, t, MAX_TOKENS_SHOWN) for t in (original, edited))
        if first.shape != second.shape:
            raise CourseError(
                f"The texts have {first.shape[1]} and {second.shape[1]} tokens. "
                "Make them equal, by swapping one common word for another."
            )
        parts = Parts(mask=causal_mask) if masked else without("mask")
        before, after = (inspector.trace(ids, parts).final[0] for ids in (first, second))
        moved = (after - before).norm(dim=-1).tolist()
        drawn = figure(1.0 + 0.24 * len(moved), NARROW)
        axes = drawn.subplots()
        labels = token_labels(tokenizer, second[0])
        for place, is_edited in enumerate((first != second)[0].tolist()):
            if is_edited:
                labels[place] = f"edited: {labels[place]}"
        axes.bar_label(axes.barh(range(len(moved)), moved, color=VECTOR), fmt="%.3g", padding=3)
        axes.set_yticks(range(len(moved)), labels)
        axes.invert_yaxis()
        axes.set(title="How far each final vector moves", xlabel="distance")
        axes.margins(x=0.2)
        return drawn

    controls = {
        "original": text_box("Original", "The cat sat on the mat all day"),
        "edited": text_box("Edited", "The cat sat on the roof all day"),
        "masked": switch("Causal mask", True),
    }
    return Panel(draw, controls, discussed=[{"masked": False}])


class AttentionLines(anywidget.AnyWidget):
    """Lines from each query to the keys that it attends to. Hover or focus isolates a query."""

    _esm = script(ATTENTION_LINES_SCRIPT, Path(__file__).with_name("heads.js"))
    tokens = traitlets.List(traitlets.Unicode()).tag(sync=True)
    weights: traitlets.List = traitlets.List().tag(sync=True)
    colours = traitlets.Dict({"query": QUERY, "key": KEY}).tag(sync=True)


def heads_lab(
    inspector: Inspector,
    tokenizer: tiktoken.Encoding,
    attention: Callable,
    causal_mask: Callable,
) -> Panel:
    """Choose one of GPT-2's heads, and see where each token of a typed prompt attends.

    `inspector` is an `Inspector` of GPT-2. It supplies the real queries, keys and values, on which
    `attention` and `causal_mask` are run.
    """
    view = AttentionLines()

    @lru_cache(maxsize=1)
    def traced(prompt: str) -> tuple[list[str], Trace]:
        ids = short_prompt(tokenizer, prompt, MAX_TOKENS_SHOWN)
        return token_labels(tokenizer, ids[0]), inspector.trace(ids)

    def attended(prompt: str, block: int, head: int) -> tuple[list[str], torch.Tensor]:
        labels, trace = traced(prompt)
        q, k, v = (trace.blocks[block][name][0, head] for name in "qkv")
        return labels, attention(q, k, v, causal_mask(len(labels)))[1]

    def draw_still(prompt: str, block: int, head: int) -> Picture:
        labels, weights = attended(prompt, block, head)
        return show_weights("weights", weights, labels)

    def draw(prompt: str, block: int, head: int) -> Picture:
        view.weights = []
        labels, weights = attended(prompt, block, head)
        with view.hold_sync():
            view.tokens, view.weights = labels, weights.tolist()
        best = int(torch.argmax(weights[-1]))
        return paragraph(
            f"Block {block}, head {head}. The last token gives its largest weight, "
            f"{weights[-1, best]:.2f}, to {labels[best]} at position {best}."
        )

    controls: dict[str, widgets.ValueWidget] = {
        "prompt": text_box("Prompt", "The cat sat on the mat. The cat sat on the", "95%"),
        "block": slider("Block", 4, 0, inspector.n_layers - 1),
        "head": slider("Head", inspector.n_heads - 1, 0, inspector.n_heads - 1),
    }
    discussed = [{"block": 0, "head": 1}, {"block": 5, "head": 5}]
    panel = Panel(draw, controls, discussed=discussed)
    panel.children += (view,)
    panel.draw_still = draw_still
    return panel
