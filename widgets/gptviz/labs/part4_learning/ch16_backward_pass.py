"""Chapter 16's lab for the real model: a gradient, stepped backwards through one block."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from torch import Tensor

from gptref.backward_pass import Gradients
from gptviz.ui.markup import chips, paragraph
from gptviz.ui.panel import Panel, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GRADIENT, GREY, NARROW, Picture

STEPS = {
    "output": ("arrives", "The gradient arrives at the block's output, from the layers after it."),
    "project": (
        "project",
        "linear_backward takes it back through project, to the hidden neurons' activations.",
    ),
    "gelu": ("GELU", "gelu_backward multiplies each number by GELU's slope there."),
    "expand": ("expand", "linear_backward takes it back through expand."),
    "norm2": (
        "norm2",
        "layer_norm_backward takes it back through norm2. This is all that comes back through "
        "the feed-forward sublayer.",
    ),
    "shortcut2": ("+", "The residual connection adds the gradient of step 0, unchanged."),
    "out": ("out", "linear_backward takes the sum back through out, to the heads' outputs."),
    "attention": (
        "attention",
        "attention_backward gives the gradients of the queries, keys and values, which are "
        "joined here into one vector for each token.",
    ),
    "qkv": (
        "q, k, v",
        "linear_backward runs for the query, key and value projections. All three read the same "
        "input, so their results add.",
    ),
    "norm1": (
        "norm1",
        "layer_norm_backward takes it back through norm1. This is all that comes back through "
        "the attention sublayer.",
    ),
    "shortcut1": (
        "+",
        "The residual connection adds the gradient of step 5, unchanged. The sum leaves the block.",
    ),
}


def backward_lab(gradients: Gradients, labels: Sequence[str]) -> Panel:
    """Step a gradient backwards through a block, and see its size for each token.

    `gradients` comes from `gptref.gradients_by_hand`, and `labels` names the tokens.
    """

    def draw(block: int, step: int) -> Picture:
        name, at = list(STEPS)[step], gradients.blocks[block]
        route = chips([title for title, _ in STEPS.values()], range(len(STEPS)), marked=step)
        title = f"Block {block}, step {step}:\na gradient of shape {tuple(at[name].shape)}"
        bars = _norms(title, labels, at[name][0].norm(dim=-1), at["output"][0].norm(dim=-1))
        return route + paragraph(STEPS[name][1]) + bars

    last = len(gradients.blocks) - 1
    controls = {
        "block": slider("Block", last // 2, 0, last),
        "step": slider("Steps back", 4, 0, len(STEPS) - 1),
    }
    return Panel(draw, controls, discussed=[{"step": 5}, {"block": 0}])


@plot
def _norms(title: str, labels: Sequence[str], here: Tensor, arriving: Tensor) -> Figure:
    drawn = figure(1.4 + 0.42 * len(labels), NARROW)
    axes = drawn.subplots()
    series = [("at step 0", arriving, GREY, -0.2), ("after this step", here, GRADIENT, 0.2)]
    for name, norms, colour, offset in series:
        rows = [row + offset for row in range(len(labels))]
        bars = axes.barh(rows, norms.tolist(), height=0.38, color=colour, label=name)
        axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(title=title, xlabel="norm (length) of the token's gradient")
    axes.invert_yaxis()
    axes.margins(x=0.2)
    drawn.legend(loc="outside lower center", ncols=2)
    return drawn
