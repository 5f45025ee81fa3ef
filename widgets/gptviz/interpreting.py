"""Chapter 12's widgets: the logit lens, and a score for every head."""

from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor, nn

from gptref import Tokenizer
from gptviz.charts import draw_weights
from gptviz.markup import shaded_grid, token_labels
from gptviz.panel import Panel, choice, short_prompt, slider, text_box
from gptviz.style import RED, Picture, figure, plot

LENS_TOKENS = 32
LENS_COLUMNS = 6


def lens_lab(model: nn.Module, tokenizer: Tokenizer, prompt: str, logit_lens: Callable) -> Panel:
    """The likeliest next token after each block, at the last few positions of a prompt."""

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
        )

    copying = {"prompt": "Mr and Mrs Dursley lived here. Mr and Mrs Durs"}
    return Panel(draw, {"prompt": text_box("Prompt", prompt)}, discussed=[copying])


def head_score_lab(weights: Tensor, scores: dict[str, Tensor]) -> Panel:
    """Scores (blocks, heads) as a grid, beside one head's weights (blocks, heads, T, T)."""
    blocks, heads = weights.shape[:2]

    @plot
    def draw(score: str, block: int, head: int) -> Figure:
        drawn = figure(3.6)
        left, right = drawn.subplots(1, 2)
        image = left.imshow(scores[score].numpy(), cmap="Blues", vmin=0, vmax=1)
        left.add_patch(Rectangle((head - 0.5, block - 0.5), 1, 1, fill=False, ec=RED, lw=2))
        left.set(title=f"{score} score", xlabel="head", ylabel="block")
        left.set(xticks=range(heads), yticks=range(blocks))
        draw_weights(right, weights[block, head])
        right.set_title(
            f"Weights of head {block}.{head}, which scores {scores[score][block, head]:.2f}"
        )
        drawn.colorbar(image, ax=right, label="score or weight")
        return drawn

    best_block, best_head = divmod(int(next(iter(scores.values())).argmax()), heads)
    controls = {
        "score": choice("Score", list(scores)),
        "block": slider("Block", best_block, 0, blocks - 1),
        "head": slider("Head", best_head, 0, heads - 1),
    }
    return Panel(draw, controls, discussed=[{"score": "induction", "block": 5, "head": 5}])
