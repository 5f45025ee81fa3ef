"""Chapter 07's overview of a block: a token's vector at each stage, with its length."""

from collections.abc import Callable

import tiktoken
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptcheck.watching import watching
from gptref import GPT, Inspector, encode_prompt
from gptviz.real_models import copy_weights
from gptviz.ui.markup import token_labels
from gptviz.ui.panel import Panel, choice, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, NARROW, SIGNED, VECTOR, Picture

FEATURES_SHOWN = 40


@torch.no_grad()
def block_stages(block: nn.Module, x: Tensor) -> dict[str, Tensor]:
    """What a block's own code computes, stage by stage."""
    with watching(block, ["norm1", "attention", "norm2", "feed_forward"]) as calls:
        output = block(x)
    seen = {call.name: call.output for call in calls}
    return {
        "stream: input": x,
        "after norm1": seen["norm1"],
        "attention adds": seen["attention"],
        "stream: middle": x + seen["attention"],
        "after norm2": seen["norm2"],
        "feed-forward adds": seen["feed_forward"],
        "stream: output": output,
    }


@plot
def _features_plot(block: int, names: list[str], vectors: Tensor) -> Figure:
    drawn = figure(2.9, NARROW)
    axes = drawn.subplots()
    shown = vectors[:, :FEATURES_SHOWN]
    limit = float(shown.abs().quantile(0.98))
    image = axes.imshow(shown.tolist(), aspect="auto", cmap=SIGNED, vmin=-limit, vmax=limit)
    drawn.colorbar(image, ax=axes)
    axes.set_yticks(range(len(names)), names)
    axes.set(title=f"Block {block}: features", xlabel=f"feature (the first {FEATURES_SHOWN})")
    return drawn


@plot
def _lengths_plot(block: int, names: list[str], vectors: Tensor) -> Figure:
    drawn = figure(2.9, NARROW)
    axes = drawn.subplots()
    colours = [VECTOR if name.startswith("stream") else GREY for name in names]
    bars = axes.barh(names, vectors.norm(dim=-1).tolist(), color=colours)
    axes.bar_label(bars, fmt="%.0f", padding=3)
    axes.set(title=f"Block {block}: lengths", xlabel="length of the whole vector")
    axes.set_ylim(len(names) - 0.5, -0.5)  # Level with the rows of the features.
    axes.margins(x=0.2)
    return drawn


def block_lab(gpt2: GPT, tokenizer: tiktoken.Encoding, prompt: str, block_class: Callable) -> Panel:
    """Follow one token's vector through a block of GPT-2, and see its length at each stage.

    `block_class` is an answer to `TransformerBlock`. It is given the chosen block's real weights.
    """
    ids = encode_prompt(tokenizer, prompt)
    trace = Inspector(gpt2).trace(ids)
    own = block_class(gpt2.config)

    def draw(block: int, position: int) -> Picture:
        stages = block_stages(copy_weights(gpt2.blocks[block], own), trace.blocks[block]["input"])
        names = list(stages)
        vectors = torch.stack([stage[0, position] for stage in stages.values()])
        return _features_plot(block, names, vectors) + _lengths_plot(block, names, vectors)

    tokens = [(label, i) for i, label in enumerate(token_labels(tokenizer, ids[0]))]
    controls = {
        "block": slider("Block", 5, 0, len(gpt2.blocks) - 1),
        "position": choice("Token", tokens, len(tokens) - 1),
    }
    return Panel(draw, controls, discussed=[{"block": 0}])
