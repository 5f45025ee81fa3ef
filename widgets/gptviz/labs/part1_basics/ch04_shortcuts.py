"""Chapter 04's labs: how much of a gradient reaches each layer."""

from collections.abc import Callable
from functools import cache

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from torch import Tensor, nn

from gptref import LayerNorm
from gptviz.ui.markup import paragraph
from gptviz.ui.panel import Panel, Settings, choice, slider, switch
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GRADIENT, GREY, NARROW, Picture


@plot
def _by_layer(series: dict[str, Tensor], y: str) -> Figure:
    """Two stacks' gradients on a logarithmic scale. The second is there for comparison."""
    drawn = figure(3.3, NARROW)
    axes = drawn.subplots()
    looks = [("o-", GRADIENT), ("--", GREY)]
    for (label, sizes), (dashes, colour) in zip(series.items(), looks, strict=True):
        axes.plot(sizes, dashes, color=colour, markersize=3, label=label)
    x = "layers from the input"
    axes.set(title="The gradient travels from right to left", xlabel=x, ylabel=y, yscale="log")
    # With a power of ten on each side of 1, a nearly flat line looks flat and the scale has labels.
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0.1), max(high, 10))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())
    drawn.legend(loc="outside lower center")
    return drawn


class _Times(nn.Module):
    def __init__(self, slope: float) -> None:
        super().__init__()
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        return self.slope * x


def _chain_gradients(layer: Callable, depth: int) -> Tensor:
    with torch.enable_grad():
        values = [torch.ones(1, requires_grad=True)]
        for _ in range(depth):
            values.append(layer(values[-1]))
        return torch.cat(torch.autograd.grad(values[-1], values))


def chain_lab(residual: Callable) -> Panel:
    """See the gradient at each layer of a simple stack, with and without residual connections.

    Each layer multiplies by one number. `residual` is an answer to the exercise `Residual`.
    """

    def draw(slope: float, depth: int) -> Picture:
        plain = _chain_gradients(_Times(slope), depth)
        connected = _chain_gradients(residual(_Times(slope)), depth)
        picture = _by_layer({"with residual connections": connected, "plain": plain}, "gradient")
        return picture + paragraph(
            f"The gradient at the input is {plain[0]:.4g} in the plain stack, "
            f"and {connected[0]:.4g} with residual connections."
        )

    controls = {
        "slope": slider("Slope of each layer", 0.1, 0.05, 1.5, 0.05),
        "depth": slider("Layers", 12, 1, 24),
    }
    return Panel(draw, controls, discussed=[{"slope": 1.0}])


def gradient_sizes(depth: int, step: Callable[[Tensor, nn.Module, nn.Module], Tensor]) -> Tensor:
    """Return the size of the gradient at each layer's input, as a fraction of that at the output.

    The stack has `depth` small, untrained feed-forward layers, and `step(x, norm, layer)` runs one
    of them. The result has shape (depth + 1,), and begins at the stack's input.
    """
    width = 32
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        stream = [torch.randn(64, width, requires_grad=True)]
        pull = torch.randn(64, width)
        for _ in range(depth):
            layer = nn.Sequential(nn.Linear(width, 128), nn.GELU(), nn.Linear(128, width))
            stream.append(step(stream[-1], LayerNorm(width), layer))
        gradients = torch.autograd.grad(stream[-1], stream, pull)
    return torch.stack([gradient.double().norm() / pull.norm() for gradient in gradients])


def gradient_lab(residual: Callable, pre_norm: Callable, post_norm: Callable) -> Panel:
    """Choose how a stack's norms and shortcuts are wired, and see the gradient at each layer.

    `residual` is an answer to the exercise `Residual`.
    """
    wirings: dict[tuple[bool, str], Callable] = {
        (False, "none"): lambda x, norm, layer: layer(x),
        (False, "pre-norm"): lambda x, norm, layer: layer(norm(x)),
        (False, "post-norm"): lambda x, norm, layer: norm(layer(x)),
        (True, "none"): lambda x, norm, layer: residual(layer)(x),
        (True, "pre-norm"): pre_norm,
        (True, "post-norm"): post_norm,
    }

    remembered = cache(gradient_sizes)

    def draw(depth: int, shortcut: bool, norm: str) -> Picture:
        chosen = remembered(depth, wirings[shortcut, norm])
        series = {"these settings": chosen, "residual and pre-norm": remembered(depth, pre_norm)}
        return _by_layer(series, "length, relative to the output") + paragraph(
            f"The gradient is {chosen[0]:.2g} times as long at the input as at the output."
        )

    connections = switch("Residual connections", False)
    connections.layout.width = "190px"
    controls = {
        "depth": slider("Layers", 12, 2, 48),
        "shortcut": connections,
        "norm": choice("Norm", ["none", "pre-norm", "post-norm"]),
    }
    discussed: list[Settings] = [{"depth": 24}, {"shortcut": True}, {"norm": "pre-norm"}]
    return Panel(draw, controls, discussed=discussed)
