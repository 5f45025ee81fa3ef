"""The look that every picture shares, in JupyterLab's light and dark themes."""

import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
)
GREY = "#8c8c8c"
# What each colour means, here and in the chapters' figures.
QUERY, KEY, VALUE = ORANGE, SKY, GREEN
PROBABILITY = BLUE  # Attention weights and probabilities: what comes out of a softmax.
SCORE = "#a6805b"  # Attention scores and logits: what goes into one.
VECTOR = "#8a6fdf"  # A token's vector, anywhere on its way through the model.
PARAMETER = PINK
GRADIENT = "#b5b800"
# In inches. A plot this wide can be read on a phone, and two stand side by side in a notebook.
NARROW = 4.0
SIGNED = "RdBu_r"
INK = "#010203"  # Stands for the page's own text colour.
# Draws lines from queries to keys, for both the explorer and the lab of heads.
ATTENTION_LINES_SCRIPT = Path(__file__).with_name("attention_lines.js")

RC: Any = {
    "axes.edgecolor": GREY,
    "axes.facecolor": "none",
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PINK, RED, SKY]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Or each title's place is worked out from every tick label.
    "figure.facecolor": "none",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser sets the text, so any script or emoji shows.
    "text.color": INK,
    "text.parse_math": False,  # A token may hold a dollar sign.
    "xtick.color": INK,
    "ytick.color": INK,
}


class Picture:
    """A fragment of HTML that a notebook can show, and plain text for where it cannot."""

    def __init__(self, html: str, text: str) -> None:
        self.html = html
        self.text = text

    def __add__(self, other: "Picture") -> "Picture":
        return Picture(self.html + other.html, f"{self.text}\n{other.text}")

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def script(*files: Path) -> str:
    """JavaScript files as one module, since a widget's script travels inline and cannot import."""
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def figure(height: float, width: float = 8.5) -> Figure:
    """A figure that pyplot does not know of, so it is freed when it has been drawn."""
    return Figure(figsize=(width, height), layout="constrained")


def _width(label: str) -> int:
    """Roughly, in characters. matplotlib's minus sign is much wider than a digit."""
    return len(label) + label.count("\N{MINUS SIGN}")


def _print_svg(drawn: Figure, buffer: io.StringIO, layouts: dict[tuple, list[Bbox]]) -> None:
    """Laying a figure out costs as much as drawing it, so reuse a layout whose labels fit."""
    sideways = [
        labels
        for axes in drawn.axes
        for labels in (
            axes.get_yticklabels(),
            [t for t in axes.get_xticklabels() if t.get_rotation()],
        )
    ]
    widths = (max((_width(label.get_text()) for label in labels), default=0) for labels in sideways)
    title_lines = (axes.get_title().count("\n") for axes in drawn.axes)
    key = (*drawn.get_size_inches(), *widths, *title_lines)
    if key in layouts:
        drawn.set_layout_engine("none")
        for axes, place in zip(drawn.axes, layouts[key], strict=True):
            axes.set_position(place)
    FigureCanvasSVG(drawn).print_svg(buffer)
    layouts.setdefault(key, [axes.get_position(original=True).frozen() for axes in drawn.axes])


def plot(draw: Callable[..., Figure]) -> Callable[..., Picture]:
    """Make a function that builds a figure return it as a Picture, in the course's style."""

    layouts: dict[tuple, list[Bbox]] = {}

    @wraps(draw)
    def styled(*args: Any, **kwargs: Any) -> Picture:
        buffer = io.StringIO()
        with matplotlib.rc_context(RC), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            drawn = draw(*args, **kwargs)
            _print_svg(drawn, buffer, layouts)
        svg = re.sub(r"<(style|metadata).*?</\1>", "", buffer.getvalue(), flags=re.DOTALL)
        svg = svg[svg.index("<svg") :].replace(INK, "currentColor")
        svg = svg.replace("<svg", '<svg role="img" style="max-width: 100%; height: auto"', 1)
        titles = "; ".join(filter(None, (axes.get_title() for axes in drawn.axes)))
        titles = titles.replace("\n", " ")
        html = (
            f'<div style="display: inline-block; vertical-align: top; max-width: 100%">{svg}</div>'
        )
        return Picture(html, f"[Plot: {titles}]")

    return styled
