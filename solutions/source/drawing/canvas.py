"""What every figure is drawn with: its size, its colours, and a few shapes.

A figure is a white card, which can be read in the light theme and in the dark one. It is narrow,
so that its text is still about 11 pixels high when a phone shrinks it to fit.

Places are given in tenths of an inch. x runs from 0 to WIDTH, and y runs DOWN from 0.
A character of ordinary text is about 0.9 wide, and a line about 2 high.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.text import Text
from PIL import Image
from torch import Tensor

from gptviz.ui import style

FOLDER = Path(__file__).parents[1] / "figures"
WIDTH, MIDDLE = 48, 24
DOTS_PER_INCH = 120
FONT_SIZE = 11  # In points. Nothing may be smaller.

INK, FAINT, LINE = "#222222", "#5f5f5f", "#9a9a9a"
# Each colour has one meaning in the whole course. The widgets use the same ones.
TOKEN = "#b8b8b8"  # Tokens, their ids, and whatever has no colour of its own.
VECTOR = style.VECTOR  # A token's vector, anywhere on its way through the model.
PARAMETER = style.PARAMETER  # Learned numbers.
QUERY, KEY, VALUE = style.QUERY, style.KEY, style.VALUE
SCORE = style.SCORE  # Attention scores and logits: what goes into a softmax.
PROBABILITY = style.PROBABILITY  # Attention weights and probabilities: what comes out of one.
GRADIENT = style.GRADIENT
WRONG = "#e0242a"  # A mistake, or something that is forbidden or cut.

Point = tuple[float, float]

matplotlib.rcParams.update(
    {
        "font.size": FONT_SIZE,
        "axes.titlesize": FONT_SIZE,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": LINE,
        "legend.frameon": False,
        "text.parse_math": False,
    }
)


def tint(colour: str, strength: float = 0.35) -> str:
    """A colour mixed with white, so that dark text can be read on it."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(colour))
    return to_hex((red, green, blue))


def number(value: float, decimals: int | None = None) -> str:
    """With that many decimals, or else with up to two: 3, 0.5, −1.41, −∞."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if decimals is None:
        text = f"{round(value, 2) + 0.0:g}"
    else:
        text = f"{round(value, decimals) + 0.0:.{decimals}f}"
    return text.replace("-", "−")


@dataclass(frozen=True)
class Grid:
    """Where a grid was drawn, so that arrows and outlines can be placed against it."""

    left: float
    top: float
    rows: int
    columns: int
    cell_width: float
    cell_height: float

    @property
    def right(self) -> float:
        return self.left + self.columns * self.cell_width

    @property
    def bottom(self) -> float:
        return self.top + self.rows * self.cell_height

    @property
    def centre_x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def centre_y(self) -> float:
        return (self.top + self.bottom) / 2

    def x(self, column: float) -> float:
        """The middle of a column."""
        return self.left + (column + 0.5) * self.cell_width

    def y(self, row: float) -> float:
        """The middle of a row."""
        return self.top + (row + 0.5) * self.cell_height


class Canvas:
    def __init__(self, height: float) -> None:
        self.height = height
        self.figure = Figure(figsize=(WIDTH / 10, height / 10), dpi=DOTS_PER_INCH)
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
        self.axes.axis("off")

    def text(
        self,
        x: float,
        y: float,
        label: str,
        align: str = "center",
        bold: bool = False,
        code: bool = False,
        colour: str = INK,
        **more: Any,
    ) -> None:
        """Text whose middle is at height y. `align` says which part of it is at x."""
        family = "DejaVu Sans Mono" if code else "DejaVu Sans"
        weight = "bold" if bold else "normal"
        self.axes.text(
            x, y, label, ha=align, va="center", color=colour, family=family, weight=weight, **more
        )

    def heading(self, y: float, label: str) -> None:
        self.text(1, y, label, align="left", bold=True)

    def box(
        self,
        x: float,
        y: float,
        width: float,
        label: str = "",
        colour: str = TOKEN,
        height: float = 3.2,
        bold: bool = False,
    ) -> None:
        """A rounded box whose middle is at (x, y). A bold one has a heavy edge."""
        shape = FancyBboxPatch(
            (x - width / 2, y - height / 2),
            width,
            height,
            boxstyle="round,pad=0,rounding_size=0.6",
            facecolor=tint(colour),
            edgecolor=INK if bold else LINE,
            linewidth=2 if bold else 0.8,
            zorder=2,
        )
        self.axes.add_patch(shape)
        self.text(x, y, label, bold=bold)

    def line(self, *points: Point, colour: str = INK, width: float = 1.2, **more: Any) -> None:
        xs, ys = zip(*points, strict=True)
        self.axes.plot(xs, ys, color=colour, linewidth=width, zorder=1, **more)

    def arrow(self, *points: Point, colour: str = INK, width: float = 1.2) -> None:
        """A line through the points, with a head at the last."""
        self.line(*points[:-1], colour=colour, width=width)
        head = {"arrowstyle": "-|>", "color": colour, "lw": width, "shrinkA": 0, "shrinkB": 0}
        self.axes.annotate("", points[-1], points[-2], arrowprops=head, zorder=1)

    def grid(
        self,
        left: float,
        top: float,
        values: Tensor | Sequence[Sequence[Any]],
        colour: str | Sequence[Sequence[str]] = TOKEN,
        rows: Sequence[str] = (),
        columns: Sequence[str] = (),
        title: str = "",
        cell_width: float = 4.6,
        cell_height: float = 2.8,
        decimals: int | None = None,
        shade_up_to: float = 0,
    ) -> Grid:
        """A table of numbers or strings, whose cells begin at (left, top). A vector is one row.

        The names of the rows stand to the left. Those of the columns, and then the title, stand
        above, and take 2.2 each. `colour` is one colour, or one for each cell. With `shade_up_to`,
        a number is the darker the nearer its size is to that.
        """
        if isinstance(values, Tensor):
            values = values.reshape(-1, values.shape[-1]).tolist()
        grid = Grid(left, top, len(values), len(values[0]), cell_width, cell_height)
        for i, row in enumerate(values):
            for j, value in enumerate(row):
                own_colour = colour if isinstance(colour, str) else colour[i][j]
                strength = 0.35
                if shade_up_to and not isinstance(value, str):
                    strength = 0.04 + 0.56 * min(abs(value) / shade_up_to, 1)
                corner = (left + j * cell_width, top + i * cell_height)
                fill = tint(own_colour, strength)
                cell = Rectangle(corner, cell_width, cell_height, fc=fill, ec=LINE, lw=0.6)
                self.axes.add_patch(cell)
                label = value if isinstance(value, str) else number(value, decimals)
                self.text(grid.x(j), grid.y(i), label)
        for i, name in enumerate(rows):
            self.text(left - 0.6, grid.y(i), name, align="right")
        for j, name in enumerate(columns):
            self.text(grid.x(j), top - 1.2, name, colour=FAINT)
        if title:
            self.text(grid.centre_x, top - (3.4 if columns else 1.3), title, bold=True)
        return grid

    def outline(
        self, grid: Grid, row: int | None = None, column: int | None = None, colour: str = INK
    ) -> None:
        """A heavy edge around a row, a column, or the one cell where they cross."""
        left, width = grid.left, grid.right - grid.left
        top, height = grid.top, grid.bottom - grid.top
        if column is not None:
            left, width = grid.left + column * grid.cell_width, grid.cell_width
        if row is not None:
            top, height = grid.top + row * grid.cell_height, grid.cell_height
        edge = Rectangle((left, top), width, height, fill=False, ec=colour, lw=2.2, zorder=2.5)
        self.axes.add_patch(edge)

    def bars(
        self,
        left: float,
        top: float,
        labels: Sequence[str],
        lengths: Sequence[float],
        captions: Sequence[str],
        colour: str = PROBABILITY,
        row_height: float = 2.6,
    ) -> None:
        """Bars that grow rightwards from x = left, each with a label before and a caption after."""
        for i, (label, length, caption) in enumerate(zip(labels, lengths, captions, strict=True)):
            y = top + (i + 0.5) * row_height
            self.axes.add_patch(Rectangle((left, y - 0.9), length, 1.8, fc=tint(colour, 0.8)))
            self.text(left - 0.6, y, label, align="right")
            self.text(left + length + 0.6, y, caption, align="left")

    def plot(self, left: float, top: float, width: float, height: float) -> Axes:
        """Ordinary matplotlib axes. Leave about 7 to their left and 5 below, for their labels."""
        bottom = 1 - (top + height) / self.height
        return self.figure.add_axes((left / WIDTH, bottom, width / WIDTH, height / self.height))

    def save(self, name: str) -> None:
        """Write figures/NAME.png, and then refuse it if any of its text cannot be read."""
        rendered = io.BytesIO()
        self.figure.savefig(rendered, format="png")
        # Few colours make a small file, and every notebook carries its figures inside it.
        image = Image.open(rendered).convert("RGB").quantize(96, Image.Quantize.MAXCOVERAGE)
        image.save(FOLDER / f"{name}.png", optimize=True)
        if faults := self.faults():
            raise ValueError(f"In {name}.png: " + "; ".join(faults))

    def faults(self) -> list[str]:
        """Text that is too small, that runs off the card, or that runs into other text."""
        renderer = FigureCanvasAgg(self.figure).get_renderer()
        texts = self._drawn_texts()
        boxes = [Text.get_window_extent(text, renderer).padded(-1) for text in texts]
        card = self.figure.bbox
        faults = []
        for text, box in zip(texts, boxes, strict=True):
            if float(text.get_fontsize()) < FONT_SIZE:
                faults.append(f"{text.get_text()!r} is too small for a phone")
            if not (card.contains(box.x0, box.y0) and card.contains(box.x1, box.y1)):
                faults.append(f"{text.get_text()!r} runs off the card")
        for (one, box), (other, other_box) in combinations(zip(texts, boxes, strict=True), 2):
            if box.overlaps(other_box):
                faults.append(f"{one.get_text()!r} runs into {other.get_text()!r}")
        return faults

    def _drawn_texts(self) -> list[Text]:
        texts = list(self.axes.texts)
        for axes in self.figure.axes[1:]:
            texts += [*axes.texts, axes.title, axes.xaxis.label, axes.yaxis.label]
            if legend := axes.get_legend():
                texts += legend.get_texts()
        return [text for text in texts if text.get_text().strip()]
