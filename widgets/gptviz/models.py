"""The widgets of chapters 07 and 08: a vector through a block, and where the parameters are."""

from collections.abc import Callable
from dataclasses import replace

import tiktoken
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptcheck.diagnosis.watching import watching
from gptref import GPT, GPTConfig, Inspector, encode_prompt
from gptviz.markup import token_labels
from gptviz.panel import Panel, choice, slider
from gptviz.real import copy_weights
from gptviz.style import BLUE, GREY, ORANGE, SIGNED, figure, plot

FEATURES_SHOWN = 60
GPT2_SIZES = {
    "gpt2": GPTConfig(),
    "gpt2-medium": GPTConfig(d_model=1024, n_heads=16, n_layers=24),
    "gpt2-large": GPTConfig(d_model=1280, n_heads=20, n_layers=36),
    "gpt2-xl": GPTConfig(d_model=1600, n_heads=25, n_layers=48),
}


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


def block_lab(gpt2: GPT, tokenizer: tiktoken.Encoding, prompt: str, block_class: Callable) -> Panel:
    """One token's real vector through the learner's block, holding each real block's weights."""
    ids = encode_prompt(tokenizer, prompt)
    trace = Inspector(gpt2).trace(ids)
    own = block_class(gpt2.config)

    @plot
    def draw(block: int, position: int) -> Figure:
        stages = block_stages(copy_weights(gpt2.blocks[block], own), trace.blocks[block]["input"])
        vectors = torch.stack([stage[0, position] for stage in stages.values()])
        drawn = figure(3.1)
        left, right = drawn.subplots(1, 2, sharey=True, width_ratios=[3, 1])
        shown = vectors[:, :FEATURES_SHOWN]
        limit = float(shown.abs().quantile(0.98))
        image = left.imshow(shown, aspect="auto", cmap=SIGNED, vmin=-limit, vmax=limit)
        drawn.colorbar(image, ax=left, label="value")
        left.set_yticks(range(len(stages)), list(stages))
        left.set(title=f"Block {block}", xlabel=f"feature (the first {FEATURES_SHOWN})")
        colours = [BLUE, GREY, ORANGE, BLUE, GREY, ORANGE, BLUE]
        bars = right.barh(range(len(stages)), vectors.norm(dim=-1).tolist(), color=colours)
        right.bar_label(bars, fmt="%.0f", padding=3)
        right.set(title="The whole vector", xlabel="length")
        right.margins(x=0.3)
        return drawn

    tokens = [(label, i) for i, label in enumerate(token_labels(tokenizer, ids[0]))]
    controls = {
        "block": slider("Block", 5, 0, len(gpt2.blocks) - 1),
        "position": choice("Token", tokens, len(tokens) - 1),
    }
    return Panel(draw, controls, discussed=[{"block": 0}])


def parameters_by_part(count: Callable[[GPTConfig], int], config: GPTConfig) -> dict[str, int]:
    """Split a count by asking what one more token, position or block would add to it."""
    total = count(config)
    sizes = {"token table": "vocab_size", "position table": "context_length", "blocks": "n_layers"}
    parts = {}
    for part, field in sizes.items():
        size = getattr(config, field)
        parts[part] = int(size * (count(replace(config, **{field: size + 1})) - total))
    return parts | {"final norm": int(total - sum(parts.values()))}


def parameter_lab(count_parameters: Callable[[GPTConfig], int]) -> Panel:
    """Where the parameters are in each size of GPT-2, by the learner's arithmetic."""

    @plot
    def draw(model: str) -> Figure:
        config = GPT2_SIZES[model]
        parts = parameters_by_part(count_parameters, config)
        total = sum(parts.values())
        drawn = figure(2.3)
        axes = drawn.subplots()
        bars = axes.barh(list(parts), [count / 1e6 for count in parts.values()], color=BLUE)
        axes.bar_label(bars, [f"{n:,} ({n / total:.1%})" for n in parts.values()], padding=3)
        axes.invert_yaxis()
        axes.margins(x=0.3)
        axes.set(
            title=f"{config.n_layers} blocks of width {config.d_model}: {total:,} parameters, "
            f"{4 * total / 1e9:.1f} GB in float32",
            xlabel="millions of parameters",
        )
        return drawn

    controls = {"model": choice("Model", list(GPT2_SIZES))}
    return Panel(draw, controls, discussed=[{"model": "gpt2-xl"}])
