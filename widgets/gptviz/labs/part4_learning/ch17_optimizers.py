"""Chapter 17's labs: optimizers in a ravine, clipping, a schedule, and initialization."""

import math
from collections.abc import Callable
from functools import cache

import torch
from ipywidgets import ValueWidget
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import GPTConfig, init_weights
from gptviz.ui.charts import lines
from gptviz.ui.panel import Panel, choice, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GRADIENT, GREY, NARROW, PARAMETER, RED, Picture

# The ravine that the chapter works out by hand: its gradient is CURVATURE times the weights.
CURVATURE, START = torch.tensor([1.0, 20.0]), torch.tensor([1.0, 1.0])
STEPS, EDGE = 20, 1.6
CONTOURS = [0.1, 0.5, 2, 5, 10.5]
BAD_STEP, CLIPPING_STEPS = 100, 300


class Ravine:
    """The chapter's loss of two weights, turned by an angle together with its starting point."""

    def __init__(self, degrees: int = 0) -> None:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        turn = torch.tensor([[cos, -sin], [sin, cos]])
        self.curvature = turn @ torch.diag(CURVATURE) @ turn.T
        self.start = turn @ START

    def loss(self, w: Tensor) -> Tensor:
        return 0.5 * ((w @ self.curvature) * w).sum(dim=-1)

    def momentum_path(self, momentum_update: Callable, lr: float, beta: float) -> Tensor:
        path, velocity = [self.start], torch.zeros(2)
        for _ in range(STEPS):
            w, velocity = momentum_update(path[-1], self.curvature @ path[-1], velocity, lr, beta)
            path.append(w)
        return torch.stack(path)

    def adam_path(self, adam_direction: Callable, lr: float, beta: float) -> Tensor:
        path, mean, square = [self.start], torch.zeros(2), torch.zeros(2)
        for step in range(1, STEPS + 1):
            grad = self.curvature @ path[-1]
            direction, mean, square = adam_direction(grad, mean, square, step, (beta, 0.999))
            path.append(path[-1] - lr * direction)
        return torch.stack(path)


@plot
def _path_picture(name: str, ravine: Ravine, path: Tensor) -> Figure:
    drawn = figure(3.2, NARROW)
    axes = drawn.subplots()
    ticks = torch.linspace(-EDGE, EDGE, 81)
    heights = ravine.loss(torch.stack(torch.meshgrid(ticks, ticks, indexing="xy"), dim=-1))
    axes.contour(ticks, ticks, heights, CONTOURS, colors=GREY, linewidths=0.5)
    axes.plot(*path.clamp(-99, 99).T, ".-", color=PARAMETER, lw=1.2, ms=4)
    axes.plot(0, 0, "+", color=GREY, ms=11, mew=1.5)
    w1, w2 = ravine.start.tolist()
    axes.annotate("start", (w1, w2), (6, 2), textcoords="offset points")
    end = float(ravine.loss(path[-1]))
    outcome = f"loss {end:.2g}" if end < ravine.loss(path[0]) else "blows up"
    axes.set(title=f"{name}: {outcome}", xlim=(-EDGE, EDGE), ylim=(-EDGE, EDGE), aspect=1)
    axes.set(xlabel="w₁", ylabel="w₂", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    return drawn


def _sgd_pictures(ravine: Ravine, momentum_update: Callable, lr: float, beta: float) -> Picture:
    plain = ravine.momentum_path(momentum_update, lr, 0.0)
    with_momentum = ravine.momentum_path(momentum_update, lr, beta)
    first = _path_picture("SGD, plain", ravine, plain)
    return first + _path_picture("SGD, with momentum", ravine, with_momentum)


def _rate_and_beta() -> dict[str, ValueWidget]:
    return {
        "lr": slider("Learning rate", 0.1, 0.01, 0.2, 0.01),
        "beta": slider("beta", 0.5, 0.0, 0.95, 0.05),
    }


def momentum_lab(momentum_update: Callable) -> Panel:
    """Compare SGD with and without momentum, in a ravine: a loss that is far steeper one way."""

    def draw(lr: float, beta: float) -> Picture:
        return _sgd_pictures(Ravine(), momentum_update, lr, beta)

    return Panel(draw, _rate_and_beta(), discussed=[{"beta": 0.0}, {"beta": 0.9}])


def ravine_lab(momentum_update: Callable, adam_direction: Callable) -> Panel:
    """Compare SGD, momentum and Adam in a ravine, which can be turned to lie diagonally."""

    def draw(lr: float, beta: float, degrees: int) -> Picture:
        ravine = Ravine(degrees)
        adam = _path_picture("Adam", ravine, ravine.adam_path(adam_direction, lr, beta))
        return _sgd_pictures(ravine, momentum_update, lr, beta) + adam

    controls = _rate_and_beta()
    controls["degrees"] = choice("Ravine", [("along w₁", 0), ("diagonal", 45)])
    return Panel(draw, controls, discussed=[{"degrees": 45}])


def clipping_lab(adam_direction: Callable, clip_gradients: Callable) -> Panel:
    """See what one bad gradient does to Adam's direction, with and without clipping."""

    def directions(bad: int, max_norm: float | None) -> list[float]:
        found, mean, square = [], torch.zeros(1), torch.zeros(1)
        for step in range(1, CLIPPING_STEPS + 1):
            grad = torch.tensor([float(bad) if step == BAD_STEP else 1.0])
            if max_norm is not None:
                (grad,) = clip_gradients([grad], max_norm)
            direction, mean, square = adam_direction(grad, mean, square, step)
            found.append(float(direction))
        return found

    @plot
    def draw(bad: int, max_norm: int) -> Figure:
        drawn = figure(3.3, NARROW)
        axes = drawn.subplots()
        axes.axhline(0, color=GREY, lw=0.5)
        for name, limit, colour, dashes in [
            ("without clipping", None, RED, "--"),
            ("with clipping", float(max_norm), GRADIENT, "-"),
        ]:
            found = directions(bad, limit)
            label = f"{name}: ends at {found[-1]:.2f}"
            axes.plot(range(1, CLIPPING_STEPS + 1), found, dashes, color=colour, label=label)
        axes.set(title=f"A gradient of {bad} at step {BAD_STEP}", ylim=(-1.1, 1.1))
        axes.set(xlabel="step", ylabel="Adam's direction", yticks=[-1, 0, 1])
        drawn.legend(loc="outside lower center")
        return drawn

    controls = {
        "bad": slider("Bad gradient", -100, -200, 0, 10),
        "max_norm": slider("max_norm", 2, 1, 50),
    }
    return Panel(draw, controls)


def schedule_lab(learning_rate_at: Callable) -> Panel:
    """Set a schedule's warm-up, length and floor, and see the learning rate at each step."""

    @plot
    def draw(warmup: int, total: int, floor: float) -> Figure:
        steps = range(1, 101)
        rates = [learning_rate_at(step, 0.01, floor, warmup, total) for step in steps]
        drawn = figure(2.8, NARROW)
        axes = drawn.subplots()
        axes.axvspan(0, warmup, color=GREY, alpha=0.2, lw=0)
        axes.plot(steps, rates)
        axes.set(title=f"Warm-up (shaded) to step {warmup},\nthen cosine decay to step {total}")
        axes.set(xlabel="step", ylabel="learning rate", xlim=(0, 100), ylim=(0, 0.0105))
        return drawn

    # The two ranges do not meet, since the warm-up must end before the last step.
    controls = {
        "warmup": slider("warmup", 20, 0, 40, 5),
        "total": slider("total", 80, 50, 100, 5),
        "floor": choice("floor", [0.0, 0.002, 0.005, 0.01], index=1),
    }
    return Panel(draw, controls, discussed=[{"warmup": 0}, {"floor": 0.01}])


def init_lab(gpt: Callable, scale_by_depth: Callable) -> Panel:
    """See how a new model's residual stream grows with depth, under three initializations.

    `gpt` is an answer to the exercise `GPT`.
    """

    @cache
    @torch.no_grad()
    def draw(blocks: int) -> Picture:
        def deviations() -> list[float]:
            streams = [model.embedding(torch.arange(16)[None])]
            for block in model.blocks:
                streams.append(block(streams[-1]))
            return [float(stream.std()) for stream in streams]

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model = gpt(GPTConfig(16, 16, d_model=128, n_heads=4, n_layers=blocks)).eval()
            for layer in model.modules():
                if isinstance(layer, nn.Linear | nn.Embedding) and layer is not model.head:
                    layer.reset_parameters()
            series = {"torch's defaults": deviations()}
            model.apply(init_weights)
        series["init_weights"] = deviations()
        scale_by_depth(model)
        series["scaled by depth"] = deviations()
        named = {f"{name}: ends at {each[-1]:.2g}": each for name, each in series.items()}
        title = f"The stream of a new GPT of {blocks} blocks"
        return lines(named, title, x="blocks passed", y="standard deviation", log=True)

    return Panel(draw, {"blocks": slider("Blocks", 12, 4, 48, 4)}, discussed=[{"blocks": 48}])
