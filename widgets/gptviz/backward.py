"""Chapter 16's widget: a gradient, stepped backwards through one block."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from torch import Tensor

from gptref.backward_pass import Gradients
from gptviz.charts import label_tokens
from gptviz.markup import chips, paragraph
from gptviz.panel import Panel, slider
from gptviz.style import BLUE, GREY, Picture, figure, plot

STEPS = {
    "output": ("output", "The gradient arrives at the block's output, from all that follows."),
    "project": ("project", "linear_backward takes it through project, into the wide vector."),
    "gelu": ("GELU", "gelu_backward multiplies each number by GELU's slope there."),
    "expand": ("expand", "linear_backward takes it through expand."),
    "norm2": ("norm2", "layer_norm_backward. This is all that came by the feed-forward branch."),
    "shortcut2": (
        "+",
        "The shortcut's gradient, untouched since step 0, is added to the branch's.",
    ),
    "out": ("out", "linear_backward takes it through out, to the heads."),
    "attention": (
        "attention",
        "attention_backward gives the gradients of q, k and v, side by side.",
    ),
    "qkv": ("q, k, v", "linear_backward, three times. All three read one input, so they add."),
    "norm1": ("norm1", "layer_norm_backward. This is all that came by the attention branch."),
    "shortcut1": ("+", "The shortcut's gradient, from step 5, is added. The sum leaves the block."),
}


def backward_lab(gradients: Gradients, labels: Sequence[str]) -> Panel:
    """The length of each token's gradient, after each step back through a block."""

    def draw(block: int, step: int) -> Picture:
        name, at = list(STEPS)[step], gradients.blocks[block]
        route = chips([title for title, _ in STEPS.values()], range(len(STEPS)), marked=step)
        title = f"Block {block}, step {step}: a gradient of shape {tuple(at[name].shape)}"
        bars = _lengths(title, labels, at[name][0].norm(dim=-1), at["output"][0].norm(dim=-1))
        return route + paragraph(STEPS[name][1]) + bars

    last = len(gradients.blocks) - 1
    controls = {
        "block": slider("Block", last // 2, 0, last),
        "step": slider("Steps back", 4, 0, len(STEPS) - 1),
    }
    return Panel(draw, controls, discussed=[{"step": 5}, {"block": 0}])


@plot
def _lengths(title: str, labels: Sequence[str], here: Tensor, arriving: Tensor) -> Figure:
    drawn = figure(2.8)
    axes, places = drawn.subplots(), range(len(labels))
    axes.bar(places, here.tolist(), width=0.6, color=BLUE, label="after this step")
    axes.plot(places, arriving.tolist(), "_", color=GREY, ms=30, mew=2, label="at step 0")
    label_tokens(axes, labels)
    axes.set(title=title, ylabel="length of the gradient")
    drawn.legend(loc="outside lower center", ncols=2, markerscale=0.6)
    return drawn
