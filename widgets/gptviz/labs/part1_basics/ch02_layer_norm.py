"""Chapter 02's lab: a vector before and after layer norm."""

from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptviz.ui.panel import Panel, Settings, choice, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, INK, NARROW, VECTOR, Picture

FEATURES_SHOWN = 40
AFTER_REACH = 3.0  # The output's axis stays put, so that a change of scale or shift can be seen.


@plot
def _features(name: str, x: Tensor, least_reach: float = 0) -> Figure:
    """A vector's first features as bars, over the mean and standard deviation of all of them."""
    shown = x[:FEATURES_SHOWN]
    mean, deviation = float(x.mean()), float(x.std(correction=0))
    drawn = figure(3.0, NARROW)
    axes = drawn.subplots()
    axes.axhline(mean, color=INK, linestyle="--", linewidth=1, label="mean")
    band = (mean - deviation, mean + deviation)
    axes.axhspan(*band, color=GREY, alpha=0.25, linewidth=0, label="± one standard deviation")
    axes.vlines(range(len(shown)), 0, shown.tolist(), VECTOR, lw=4)
    axes.set(
        title=f"{name}: mean {round(mean, 2) + 0.0:.2f},\nstandard deviation {deviation:.3g}",
        xlabel=f"feature (the first {len(shown)} of {len(x)})",
        ylabel="value",
    )
    if least_reach:
        reach = max(least_reach, 1.05 * float(shown.abs().max()))
        axes.set_ylim(-reach, reach)
    drawn.legend(loc="outside lower center", ncols=2)
    return drawn


def layer_norm_lab(layer_norm: Callable, vector: Tensor) -> Panel:
    """Stretch and shift a vector (D,), and see it before and after layer norm."""
    vector = vector.detach()

    def draw(offset: float, spread: float, eps: float, scale: float, shift: float) -> Picture:
        before = vector * spread + offset
        ones = torch.ones_like(vector)
        after = layer_norm(before, scale * ones, shift * ones, eps)
        return _features("Before", before) + _features("After", after, AFTER_REACH)

    controls = {
        "spread": choice("input times", [0.0001, 0.001, 0.01, 0.1, 1, 10, 100], 4),
        "offset": slider("input plus", 0.0, -20, 20, 0.5),
        "eps": choice("eps", [1e-12, 1e-5, 0.01, 1.0], 1),
        "scale": slider("scale (γ)", 1.0, -2, 2, 0.1),
        "shift": slider("shift (β)", 0.0, -2, 2, 0.1),
    }
    discussed: list[Settings] = [
        {"offset": 10},
        {"spread": 100},
        {"scale": 2, "shift": 1},
        {"spread": 0.0001},
    ]
    return Panel(draw, controls, discussed=discussed)
