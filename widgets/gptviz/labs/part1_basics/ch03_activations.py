"""Chapter 03's labs: activation functions, and what they let a network do."""

from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptviz.ui.markup import paragraph
from gptviz.ui.panel import Panel, Settings, slider, switch
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GRADIENT, GREY, NARROW, VECTOR, Picture


def bend_lab(relu: Callable) -> Panel:
    """Set the weights of three ReLU neurons that switch on at 0, 1 and 2, and see their sum."""
    xs = torch.linspace(-1, 3, 5)

    @plot
    def curve(parts: Tensor) -> Figure:
        drawn = figure(3.1, NARROW)
        axes = drawn.subplots()
        thin_lines = axes.plot(xs, parts, "--", color=GREY, linewidth=1)
        thin_lines[0].set_label("each neuron times its weight")
        axes.plot(xs, parts.sum(dim=-1), "o-", color=VECTOR, linewidth=2.5, label="their sum")
        axes.set(title="The output of the network", xlabel="x", ylabel="output", xticks=xs.tolist())
        drawn.legend(loc="outside lower center", ncols=2)
        return drawn

    def draw(bend: bool, first: float, second: float, third: float) -> Picture:
        hidden = xs[:, None] - torch.arange(3)
        if bend:
            hidden = relu(hidden)
        parts = hidden * torch.tensor([first, second, third])
        slopes = ", ".join(f"{slope + 0.0:g}" for slope in parts.sum(dim=-1).diff().tolist())
        return curve(parts) + paragraph(f"From left to right, the slopes are {slopes}.")

    controls = {
        "bend": switch("Use ReLU", True),
        "first": slider("First weight", 1.0, -3, 3, 0.5),
        "second": slider("Second weight", -2.0, -3, 3, 0.5),
        "third": slider("Third weight", 1.0, -3, 3, 0.5),
    }
    discussed: list[Settings] = [{"second": -1.0, "third": 0.0}, {"bend": False}]
    return Panel(draw, controls, discussed=discussed)


def _with_slope(function: Callable, x: Tensor) -> dict[str, Tensor]:
    x = x.clone().requires_grad_()
    with torch.enable_grad():
        y = function(x.clone())
        return {"value": y.detach(), "slope": torch.autograd.grad(y.sum(), x)[0]}


def activation_lab(relu: Callable, gelu: Callable) -> Panel:
    """Choose an x, and see the value and the slope of ReLU and of GELU there."""
    xs = torch.linspace(-4, 4, 200)

    @plot
    def curves(x: float, quantity: str, colour: str) -> Figure:
        drawn = figure(2.7, NARROW)
        axes = drawn.subplots()
        axes.axhline(0, color=GREY, linewidth=0.5)
        both = [("ReLU", relu, "--", GREY), ("GELU", gelu, "-", colour)]
        for name, function, dashes, own in both:
            point = float(_with_slope(function, torch.tensor([x]))[quantity])
            label = f"{name}: {point + 0.0:.3f}"
            axes.plot(xs, _with_slope(function, xs)[quantity], dashes, color=own, label=label)
            axes.plot([x], [point], "o", color=own)
        axes.set(title=f"The {quantity} at x = {x:.2f}", xlabel="x", ylabel=quantity)
        axes.legend(loc="upper left")
        return drawn

    def draw(x: float) -> Picture:
        return curves(x, "value", VECTOR) + curves(x, "slope", GRADIENT)

    return Panel(draw, {"x": slider("x", -0.25, -4, 4, 0.05)}, discussed=[{"x": 3.0}])


def curve_lab(gelu: Callable) -> Panel:
    """See how well one hidden layer can fit a wave, with and without its activation function."""
    x = torch.linspace(-3, 3, 120).unsqueeze(1)
    target = torch.sin(2 * x) + 0.3 * x

    @plot
    def neurons(hidden: Tensor) -> Figure:
        drawn = figure(2.7, NARROW)
        axes = drawn.subplots()
        axes.plot(x, hidden, color=VECTOR, linewidth=1)
        axes.set(title=f"Hidden neurons: {hidden.shape[1]}", xlabel="x", ylabel="value")
        return drawn

    @plot
    def best_fit(hidden: Tensor) -> Figure:
        with_bias = torch.cat([hidden, torch.ones_like(x)], dim=1).double()
        fit = with_bias @ torch.linalg.pinv(with_bias, rtol=1e-6) @ target.double()
        error = float((fit - target).square().mean())
        drawn = figure(2.7, NARROW)
        axes = drawn.subplots()
        axes.plot(x, target, "--", color=GREY, label="the wave")
        axes.plot(x, fit, color=VECTOR, label="best weighted sum")
        axes.set(title=f"Mean squared error {error:.4f}", xlabel="x", ylabel="output")
        axes.legend(loc="lower right")
        return drawn

    def draw(bend: bool, width: int) -> Picture:
        hidden = 2 * (x - torch.linspace(-3, 3, width + 2)[1:-1])
        if bend:
            hidden = gelu(hidden)
        return neurons(hidden) + best_fit(hidden)

    controls = {"bend": switch("Use GELU", False), "width": slider("Hidden neurons", 4, 1, 24)}
    return Panel(draw, controls, discussed=[{"width": 16}, {"bend": True, "width": 16}])
