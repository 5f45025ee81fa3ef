"""Chapter 08's labs: what the LM head computes, and where the parameters are."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptref import GPTConfig
from gptviz.ui.panel import Panel, choice, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import NARROW, PARAMETER, PROBABILITY, SCORE, Picture

GPT2_SIZES = {
    "gpt2": GPTConfig(),
    "gpt2-medium": GPTConfig(d_model=1024, n_heads=16, n_layers=24),
    "gpt2-large": GPTConfig(d_model=1280, n_heads=20, n_layers=36),
    "gpt2-xl": GPTConfig(d_model=1600, n_heads=25, n_layers=48),
}


def parameters_by_part(count: Callable[[GPTConfig], int], config: GPTConfig) -> dict[str, int]:
    """Split a count by asking what one more token, position or block would add to it."""
    total = count(config)
    sizes = {
        "token embedding": "vocab_size",
        "position embedding": "context_length",
        "blocks": "n_layers",
    }
    parts = {}
    for part, field in sizes.items():
        size = getattr(config, field)
        parts[part] = int(size * (count(replace(config, **{field: size + 1})) - total))
    return parts | {"final norm": int(total - sum(parts.values()))}


def parameter_lab(count_parameters: Callable[[GPTConfig], int]) -> Panel:
    """Choose a size of GPT-2, and see how many parameters each of its parts has."""

    @plot
    def draw(model: str) -> Figure:
        config = GPT2_SIZES[model]
        parts = parameters_by_part(count_parameters, config)
        total = sum(parts.values())
        drawn = figure(3, NARROW)
        axes = drawn.subplots()
        axes.barh(range(len(parts)), [n / 1e6 for n in parts.values()], 0.4, color=PARAMETER)
        # The labels stand above the bars, since a narrow plot has no room beside them.
        for row, (part, count) in enumerate(parts.items()):
            label = f"{part}: {count:,} ({count / total:.1%})"
            axes.annotate(label, (0, row - 0.2), (4, 4), textcoords="offset points")
        axes.set(
            title=f"{config.n_layers} blocks, D = {config.d_model:,}\n"
            f"{total:,} parameters, {4 * total / 1e9:.1f} GB in float32",
            xlabel="millions of parameters",
            ylim=(len(parts) - 0.6, -0.8),
            yticks=[],
        )
        return drawn

    controls = {"model": choice("Model", list(GPT2_SIZES))}
    return Panel(draw, controls, discussed=[{"model": "gpt2-xl"}])


def lm_head_lab(
    weight: Tensor, tokens: Sequence[str], features: Sequence[str], vector: Tensor
) -> Panel:
    """Move a final vector (D,), and see the logits and probabilities that an LM head gives it.

    `weight` (V, D) is the head's weight. `tokens` names its rows, and `features` its columns.
    """
    reach = max(3.0, float(vector.detach().abs().max()))
    weight = weight.detach().float()
    # A fixed scale, so that a bar moves only when its own number does.
    largest_logit = max(reach * float(weight.abs().sum(dim=-1).max()), 1)

    @plot
    def bars(title: str, values: Tensor, colour: str, limits: tuple[float, float]) -> Figure:
        drawn = figure(2.4, NARROW)
        axes = drawn.subplots()
        drawn_bars = axes.barh(range(len(tokens)), values.tolist(), color=colour, tick_label=tokens)
        axes.bar_label(drawn_bars, [f"{round(v, 2) + 0.0:g}" for v in values.tolist()], padding=3)
        axes.invert_yaxis()
        axes.set(title=title, xlim=limits)
        axes.locator_params(axis="x", nbins=5)
        return drawn

    def draw(**final_vector: float) -> Picture:
        logits = torch.tensor(list(final_vector.values())) @ weight.T
        limit = 1.25 * largest_logit
        return bars("logits", logits, SCORE, (-limit, limit)) + bars(
            "probabilities, after softmax", logits.softmax(dim=-1), PROBABILITY, (0, 1.15)
        )

    start = dict(zip(features, vector.float().tolist(), strict=True))
    controls = {name: slider(name, value, -reach, reach, 0.5) for name, value in start.items()}
    return Panel(draw, controls, discussed=[{features[-1]: -start[features[-1]]}])
