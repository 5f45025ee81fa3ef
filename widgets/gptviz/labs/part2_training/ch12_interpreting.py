"""Chapter 12's labs: the logit lens, a head made by hand, scores for heads, and ablation."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from torch import Tensor, nn

from gptref import CourseError, Tokenizer, attention, causal_mask
from gptviz.ui.charts import Numbers, draw_weights, lines
from gptviz.ui.markup import paragraph, shaded_grid, token_labels
from gptviz.ui.panel import Panel, choice, short_prompt, slider, text_box
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import NARROW, PROBABILITY, RED, Picture

LENS_TOKENS = 32
LENS_COLUMNS = 6
Heads = list[tuple[int, int]]  # Each is a block, and a head within it.


def lens_lab(model: nn.Module, tokenizer: Tokenizer, prompt: str, logit_lens: Callable) -> Panel:
    """Type a prompt, and see the likeliest next token after each block, at its last positions."""

    @torch.no_grad()
    def draw(prompt: str) -> Picture:
        ids = short_prompt(tokenizer, prompt, LENS_TOKENS)
        probs, best = logit_lens(model, ids)[:, 0, -LENS_COLUMNS:].softmax(dim=-1).max(dim=-1)
        cells = [
            [
                (f"{label} {p:.0%}", p)
                for label, p in zip(token_labels(tokenizer, row), ps, strict=True)
            ]
            for row, ps in zip(best.tolist(), probs.tolist(), strict=True)
        ]
        return shaded_grid(
            "The likeliest token to follow each of the prompt's last tokens",
            cells,
            [f"block {block}" for block in range(len(cells))],
            token_labels(tokenizer, ids[0, -LENS_COLUMNS:]),
            PROBABILITY,
        )

    copying = {"prompt": "Mr and Mrs Dursley lived here. Mr and Mrs Durs"}
    return Panel(draw, {"prompt": text_box("Prompt", prompt)}, discussed=[copying])


def _weights_plot(weights: Tensor, title: str) -> Figure:
    drawn = figure(3.5, NARROW)
    axes = drawn.subplots()
    drawn.colorbar(draw_weights(axes, weights), label="attention weight", shrink=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set_title(title)
    return drawn


def previous_token_lab() -> Panel:
    """Build a head that attends to the previous token, from one-hot keys and shifted queries."""
    weights_plot = plot(_weights_plot)

    def draw(length: int, multiplier: int, roll: int) -> Picture:
        k = torch.eye(length)
        _, weights = attention(multiplier * k.roll(roll, dims=0), k, k, causal_mask(length))
        smallest = weights.diagonal(-1).min()
        summary = paragraph(f"The smallest weight on a previous token is {smallest:.3f}.")
        return summary + weights_plot(weights, f"Weights for {length} tokens")

    controls = {
        "length": slider("Tokens", 3, 2, 64),
        "multiplier": slider("Multiplier", 5, 1, 100),
        "roll": slider("Roll the queries by", 1, -1, 2),
    }
    return Panel(draw, controls, discussed=[{"length": 64}, {"length": 64, "multiplier": 40}])


def head_score_lab(weights: Tensor, scores: dict[str, Tensor]) -> Panel:
    """See a score for every head as a grid, beside the attention weights of a chosen head.

    `weights` has shape (blocks, heads, T, T). `scores` maps the name of a score to a tensor of
    shape (blocks, heads).
    """
    blocks, heads = weights.shape[:2]
    weights_plot = plot(_weights_plot)

    @plot
    def scores_plot(score: str, block: int, head: int) -> Figure:
        drawn = figure(3.5, NARROW)
        axes = drawn.subplots()
        image = axes.imshow(scores[score].numpy(), cmap="Blues", vmin=0, vmax=1)
        axes.add_patch(Rectangle((head - 0.5, block - 0.5), 1, 1, fill=False, ec=RED, lw=2))
        axes.set(title=f"The {score} score of every head", xlabel="head", ylabel="block")
        axes.set(xticks=range(heads), yticks=range(blocks))
        drawn.colorbar(image, label="score", shrink=0.8)
        return drawn

    def draw(score: str, block: int, head: int) -> Picture:
        title = f"Weights of head {block}.{head}, which scores {scores[score][block, head]:.2f}"
        return scores_plot(score, block, head) + weights_plot(weights[block, head], title)

    best_block, best_head = divmod(int(next(iter(scores.values())).argmax()), heads)
    controls = {
        "score": choice("Score", list(scores)),
        "block": slider("Block", best_block, 0, blocks - 1),
        "head": slider("Head", best_head, 0, heads - 1),
    }
    return Panel(draw, controls, discussed=[{"score": "induction", "block": 5, "head": 5}])


def _typed_heads(text: str) -> Heads:
    """GPT-2's heads, from names such as "5.5 7.10", with each listed once."""
    known = {f"{block}.{head}": (block, head) for block in range(12) for head in range(12)}
    names = dict.fromkeys(text.replace(",", " ").split())
    if not names.keys() <= known.keys():
        raise CourseError(
            "Name each head by its block and its number, both from 0 to 11, as in 5.5 7.10."
        )
    return [known[name] for name in names]


def ablation_lab(
    losses: Callable[[], Tensor], silenced: Callable[[Heads], AbstractContextManager], period: int
) -> Panel:
    """Type some heads to silence, and see GPT-2's loss on a text that is written twice.

    `losses()` gives the loss at each position from 1 on. Within `with silenced(heads)`, it must
    give the loss without those heads, each of which is a pair (block, head). `period` is the number
    of tokens in one copy of the text.
    """
    intact = losses()

    @torch.no_grad()
    def draw(heads: str) -> Picture:
        with silenced(_typed_heads(heads)):
            ablated = losses()
        summary = paragraph(
            f"The loss on the second copy is {ablated[period:].mean():.2f}. "
            f"With every head it is {intact[period:].mean():.2f}."
        )
        series: dict[str, Numbers] = {"with every head": intact, "with these silenced": ablated}
        return summary + lines(series, "The loss at each position", "position", "loss", start=1)

    controls = {"heads": text_box("Heads to silence", "5.5", width="360px")}
    return Panel(draw, controls, discussed=[{"heads": "5.5 7.10 6.9 5.1 7.2"}])
