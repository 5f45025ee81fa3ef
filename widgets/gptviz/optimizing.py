"""Chapter 17's widgets: three optimizers in a ravine, and a new model's stream by depth."""

import math
from collections.abc import Callable
from functools import cache

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import GPTConfig, init_weights
from gptviz.charts import lines
from gptviz.panel import Panel, choice, slider
from gptviz.style import BLUE, GREEN, GREY, ORANGE, Picture, figure, plot

FLAT, STEEP = 0.5, 20.0  # The curvature along the ravine, and across it.
START, STEPS, EDGE = torch.tensor([-1.6, 0.5]), 40, 2.0


def ravine_lab(momentum_update: Callable, adam_direction: Callable) -> Panel:
    """Plain descent, momentum and Adam, on a loss that is 40 times as curved one way."""

    @plot
    def draw(lr: float, beta: float, degrees: int) -> Figure:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        turn = torch.tensor([[cos, -sin], [sin, cos]])
        curvature = turn @ torch.diag(torch.tensor([FLAT, STEEP])) @ turn.T

        def loss(w: Tensor) -> Tensor:
            return 0.5 * ((w @ curvature) * w).sum(dim=-1)

        def with_momentum(beta: float) -> list[Tensor]:
            path, velocity = [turn @ START], torch.zeros(2)
            for _ in range(STEPS):
                w, velocity = momentum_update(path[-1], curvature @ path[-1], velocity, lr, beta)
                path.append(w)
            return path

        adam, mean, square = [turn @ START], torch.zeros(2), torch.zeros(2)
        for step in range(1, STEPS + 1):
            grad = curvature @ adam[-1]
            direction, mean, square = adam_direction(grad, mean, square, step, (beta, 0.999))
            adam.append(adam[-1] - lr * direction)

        paths = {"plain": with_momentum(0.0), "momentum": with_momentum(beta), "Adam": adam}
        ticks = torch.linspace(-EDGE, EDGE, 61)
        heights = loss(torch.stack(torch.meshgrid(ticks, ticks, indexing="xy"), dim=-1))
        drawn = figure(3.1)
        panels = zip(drawn.subplots(1, 3), paths.items(), (BLUE, ORANGE, GREEN), strict=True)
        for axes, (name, path), colour in panels:
            axes.contour(ticks, ticks, heights, [0.1, 0.6, 3, 10], colors=GREY, linewidths=0.5)
            axes.plot(*torch.stack(path).clamp(-99, 99).T, ".-", color=colour, lw=1, ms=3)
            axes.plot(0, 0, "+", color=GREY, ms=9)
            end = float(loss(path[-1]))
            outcome = f"loss {end:.2g}" if end < loss(path[0]) else "blows up"
            axes.set(title=f"{name}: {outcome}", xlim=(-EDGE, EDGE), ylim=(-EDGE, EDGE), aspect=1)
            axes.set(xlabel="weight 1", ylabel="weight 2", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
        return drawn

    controls = {
        "lr": slider("Learning rate", 0.08, 0.01, 0.2, 0.01),
        "beta": slider("beta", 0.7, 0.0, 0.95, 0.05),
        "degrees": choice("Ravine", [("along an axis", 0), ("diagonal", 45)]),
    }
    return Panel(draw, controls, discussed=[{"lr": 0.2}, {"degrees": 45}])


def init_lab(gpt: Callable, scale_by_depth: Callable) -> Panel:
    """The spread of a new model's stream after each block, for three ways of starting."""

    @cache
    @torch.no_grad()
    def draw(blocks: int) -> Picture:
        def spreads() -> list[float]:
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
            series = {"torch's defaults": spreads()}
            model.apply(init_weights)
        series["init_weights"] = spreads()
        scale_by_depth(model)
        series["and scale_by_depth"] = spreads()
        named = {f"{name}: ends at {each[-1]:.2g}": each for name, each in series.items()}
        title = f"A new GPT of {blocks} blocks"
        return lines(named, title, x="blocks passed", y="spread of the stream", log=True)

    return Panel(draw, {"blocks": slider("Blocks", 12, 4, 48, 4)}, discussed=[{"blocks": 48}])
