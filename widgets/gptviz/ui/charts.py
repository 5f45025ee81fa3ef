"""General plots, for a chapter to call in one line."""

from collections.abc import Sequence
from textwrap import fill

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator, NullFormatter
from torch import Tensor

from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import BLUE, GREY, NARROW, Picture, join_pictures

Numbers = Tensor | Sequence[float]
CHARACTERS_IN_A_TITLE = 38


def numbers(values: Numbers) -> list[float]:
    """Return a tensor or a sequence as a flat list, which matplotlib can plot."""
    return torch.as_tensor(values).detach().flatten().tolist()


def draw_weights(
    axes: Axes, weights: Tensor, queries: Sequence[str] = (), keys: Sequence[str] = ()
) -> AxesImage:
    """Draw attention weights (Tq, Tk) as a heat map, with a row for each query."""
    image = axes.imshow(weights.numpy(), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="key", ylabel="query")
    if queries:
        axes.set_yticks(range(len(queries)), queries)
        axes.set_xticks(range(len(keys)), keys, rotation=90)
    return image


def _percent_label(probability: float) -> str:
    """Return a probability as a bar's label. One that a filter has set to 0 is "cut"."""
    if probability == 0:
        return "cut"
    if probability < 0.0005:
        return "<0.1%"
    return f"{probability:.1%}"


@plot
def lines(
    series: dict[str, Numbers], title: str, x: str, y: str, log: bool = False, start: int = 0
) -> Figure:
    """Plot a line for each series. `series` maps a label to a list or a tensor of numbers.

    `x` and `y` are the labels of the axes. The first point of each line is at x = `start`. With
    `log`, the y axis is logarithmic.
    """
    drawn = figure(2.9 + 0.2 * len(series), NARROW)
    axes = drawn.subplots()
    for label, values in series.items():
        points = numbers(values)
        axes.plot(range(start, start + len(points)), points, marker="o", markersize=3, label=label)
    axes.set(xlabel=x, ylabel=y, yscale="log" if log else "linear")
    axes.set_title(fill(title, CHARACTERS_IN_A_TITLE))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if log:
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    drawn.legend(loc="outside lower center")
    return drawn


@plot
def _histogram(title: str, values: Tensor, x: str) -> Figure:
    drawn = figure(2.5, NARROW)
    axes = drawn.subplots()
    axes.hist(numbers(values), bins=60, color=GREY)
    axes.set(title=title, xlabel=x, ylabel="count")
    return drawn


def histograms(series: dict[str, Tensor], x: str) -> Picture:
    """Plot a histogram of each tensor's numbers. `series` maps a title to a tensor.

    `x` is the label of the x axis. The plots stand side by side where there is room.
    """
    return join_pictures(_histogram(title, values, x) for title, values in series.items())


@plot
def probability_bars(
    labels: Sequence[str], probs: Numbers, title: str, before: Numbers | None = None
) -> Figure:
    """Plot tokens' probabilities as bars, with a mark at what each was `before` some change."""
    drawn = figure(1.1 + 0.23 * len(labels), NARROW)
    axes = drawn.subplots()
    rows = range(len(labels))
    bars = axes.barh(rows, numbers(probs), height=0.7, color=BLUE, label="with your settings")
    axes.bar_label(bars, [_percent_label(p) for p in numbers(probs)], padding=6)
    if before is not None:
        axes.plot(numbers(before), rows, "|", color=GREY, ms=12, mew=2, label="GPT-2's own")
        axes.legend(loc="lower right")
    axes.set_yticks(rows, labels)
    axes.set(xlabel="probability", ylim=(len(labels) - 0.4, -0.6))
    axes.set_title(fill(title, CHARACTERS_IN_A_TITLE))
    axes.margins(x=0.22)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    return drawn
