"""The widgets of chapters 02 to 04: layer norm, activation functions, and gradients."""

from collections.abc import Callable
from functools import cache, partial

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import LayerNorm
from gptviz.charts import lines
from gptviz.markup import paragraph
from gptviz.panel import Panel, Settings, choice, slider, switch
from gptviz.style import BLUE, GREY, ORANGE, Picture, figure, plot

FEATURES_SHOWN = 40


def layer_norm_lab(layer_norm: Callable, vector: Tensor) -> Panel:
    """A vector before and after the learner's layer norm."""
    vector = vector.detach()

    @plot
    def draw(offset: float, spread: float, eps: float, scale: float, shift: float) -> Figure:
        before = vector * spread + offset
        ones = torch.ones_like(vector)
        after = layer_norm(before, scale * ones, shift * ones, eps)
        drawn = figure(2.8)
        panels = drawn.subplots(1, 2)
        for axes, name, x, colour in zip(
            panels, ("Before", "After"), (before, after), (GREY, BLUE), strict=True
        ):
            axes.vlines(range(FEATURES_SHOWN), 0, x[:FEATURES_SHOWN].tolist(), colour, lw=5)
            mean = round(float(x.mean()), 2) + 0.0
            axes.set(
                title=f"{name}: mean {mean:.2f}, standard deviation {x.std(correction=0):.3g}",
                xlabel=f"feature (the first {FEATURES_SHOWN} of {len(x)})",
                ylabel="value",
            )
        limit = max(3.0, 1.05 * float(after[:FEATURES_SHOWN].abs().max()))
        panels[1].set_ylim(-limit, limit)
        return drawn

    controls = {
        "offset": slider("Input offset", 0.0, -20, 20, 0.5),
        "spread": choice("Input spread ×", [0.0001, 0.001, 0.01, 0.1, 1, 10, 100], 4),
        "eps": choice("eps", [1e-12, 1e-5, 0.01, 1.0], 1),
        "scale": slider("scale", 1.0, -2, 2, 0.1),
        "shift": slider("shift", 0.0, -2, 2, 0.1),
    }
    discussed: list[Settings] = [{"offset": 10}, {"scale": 2, "shift": 1}, {"spread": 0.0001}]
    return Panel(draw, controls, discussed=discussed)


def _with_slope(function: Callable, x: Tensor) -> tuple[Tensor, Tensor]:
    x = x.clone().requires_grad_()
    with torch.enable_grad():
        y = function(x.clone())
        return y.detach(), torch.autograd.grad(y.sum(), x)[0]


def activation_lab(relu: Callable, gelu: Callable) -> Panel:
    """The learner's two curves, and the slopes that autograd finds for them."""
    xs = torch.linspace(-4, 4, 200)

    @plot
    def draw(x: float) -> Figure:
        drawn = figure(2.9)
        panels = drawn.subplots(1, 2)
        for name, function, dashes in [("ReLU", relu, "--"), ("GELU", gelu, "-")]:
            curves, points = _with_slope(function, xs), _with_slope(function, torch.tensor([x]))
            for axes, curve, point in zip(panels, curves, points, strict=True):
                (line,) = axes.plot(xs, curve, dashes, label=f"{name}: {float(point) + 0.0:.3f}")
                axes.plot([x], point, "o", color=line.get_color())
        for axes, title in zip(panels, ("Value", "Slope"), strict=True):
            axes.axhline(0, color=GREY, linewidth=0.5)
            axes.set(title=f"{title} at x = {x:.2f}", xlabel="x", ylabel=title.lower())
            axes.legend(loc="upper left")
        return drawn

    return Panel(draw, {"x": slider("x", -1.0, -4, 4, 0.05)})


def curve_lab(gelu: Callable) -> Panel:
    """The best fit to a wave by an MLP, with and without its activation function."""
    x = torch.linspace(-3, 3, 120).unsqueeze(1)
    target = torch.sin(2 * x) + 0.3 * x

    @plot
    def draw(bend: bool, width: int) -> Figure:
        hidden = 2 * (x - torch.linspace(-3, 3, width + 2)[1:-1])
        hidden = torch.cat([gelu(hidden) if bend else hidden, torch.ones_like(x)], dim=1).double()
        fit = hidden @ torch.linalg.pinv(hidden, rtol=1e-6) @ target.double()
        drawn = figure(2.8)
        left, right = drawn.subplots(1, 2)
        left.plot(x, hidden[:, :-1], color=GREY, linewidth=1)
        left.set(title=f"The {width} hidden features", xlabel="x", ylabel="value")
        right.plot(x, target, "--", color=ORANGE, label="target")
        right.plot(x, fit, color=BLUE, label="best weighted sum")
        error = float((fit - target).square().mean())
        right.set(title=f"Mean squared error {error:.4f}", xlabel="x", ylabel="y")
        right.legend()
        return drawn

    controls = {"bend": switch("Use GELU", False), "width": slider("Width", 4, 1, 24)}
    return Panel(draw, controls, discussed=[{"width": 16}, {"bend": True, "width": 16}])


def gradient_sizes(depth: int, step: Callable[[Tensor, nn.Module, nn.Module], Tensor]) -> Tensor:
    """The size of the gradient at each layer's input, as a fraction of its size at the output.

    `step(x, norm, layer)` is one layer of a stack of small, untrained feed-forward layers.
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
    """Gradient size by layer, in a stack wired by the learner's three functions."""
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
        sizes = partial(remembered, depth)
        chosen = sizes(wirings[shortcut, norm])
        series = {"your choice": chosen, "GPT-2's: shortcut, pre-norm": sizes(pre_norm)}
        x = f"input of layer (0 is the first, {depth} is the output)"
        picture = lines(
            series, "Gradient size by layer", x, "size relative to the output", log=True
        )
        return picture + paragraph(f"The first layer's input gets {chosen[0]:.2g} times the size.")

    controls = {
        "depth": slider("Depth", 12, 2, 48),
        "shortcut": switch("Shortcut", False),
        "norm": choice("Norm", ["none", "pre-norm", "post-norm"]),
    }
    discussed: list[Settings] = [{"depth": 24}, {"shortcut": True}, {"norm": "pre-norm"}]
    return Panel(draw, controls, discussed=discussed)
