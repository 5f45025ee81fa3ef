"""Turning a matplotlib figure into a Picture, as inline SVG that follows the notebook's theme.

A function builds its figure from `figure(...)` and returns it, and `@plot` does the rest.
"""

import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from html import escape
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from gptviz.ui.style import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY, Picture

MATPLOTLIB_SETTINGS: Any = {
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
Layouts = dict[tuple, list[Bbox]]  # The positions of a figure's axes, by `_layout_key`.


def figure(height: float, width: float = 8.5) -> Figure:
    """Return a figure of this size in inches. pyplot does not know of it, so it gets freed."""
    return Figure(figsize=(width, height), layout="constrained")


def plot(draw: Callable[..., Figure]) -> Callable[..., Picture]:
    """Decorate a function that builds a figure, so it returns a Picture in the course's style."""
    layouts: Layouts = {}

    @wraps(draw)
    def draw_picture(*args: Any, **kwargs: Any) -> Picture:
        with matplotlib.rc_context(MATPLOTLIB_SETTINGS), warnings.catch_warnings():
            # matplotlib's font may lack a character, but it is the browser that sets the text.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            drawn = draw(*args, **kwargs)
            svg = _render_svg(drawn, layouts)
        titles = [axes.get_title().replace("\n", " ") for axes in drawn.axes if axes.get_title()]
        description = f"Plot: {'; '.join(titles)}"
        return Picture(_embed_svg(svg, description), f"[{description}]")

    return draw_picture


def _render_svg(drawn: Figure, layouts: Layouts) -> str:
    """Return a figure as an SVG document, and keep its layout in `layouts`.

    Laying a figure out costs as much as drawing it, so an earlier layout is reused if it fits.
    """
    key = _layout_key(drawn)
    if key in layouts:
        drawn.set_layout_engine("none")
        for axes, position in zip(drawn.axes, layouts[key], strict=True):
            axes.set_position(position)
    buffer = io.StringIO()
    FigureCanvasSVG(drawn).print_svg(buffer)
    if key not in layouts:
        layouts[key] = [axes.get_position(original=True).frozen() for axes in drawn.axes]
    return buffer.getvalue()


def _layout_key(drawn: Figure) -> tuple:
    """Return what a figure's layout depends on: its size, and the room for labels and titles."""
    margins = []
    for axes in drawn.axes:
        rotated_x_labels = [label for label in axes.get_xticklabels() if label.get_rotation()]
        left = _widest(axes.get_yticklabels())
        bottom = _widest(rotated_x_labels)
        top = axes.get_title().count("\n")
        margins.append((left, bottom, top))
    return (*drawn.get_size_inches(), *margins)


def _widest(labels: list[Text]) -> int:
    """Return the width of the widest label in characters. A minus sign is about as wide as two."""
    texts = [label.get_text() for label in labels]
    return max((len(text) + text.count("\N{MINUS SIGN}") for text in texts), default=0)


def _embed_svg(document: str, description: str) -> str:
    """Return an SVG document as HTML, which fits the page's width and takes its text colour.

    A screen reader reads out `description` in place of the picture.
    """
    svg = document[document.index("<svg") :]
    svg = re.sub(r"<(style|metadata).*?</\1>", "", svg, flags=re.DOTALL)
    svg = svg.replace(INK, "currentColor")
    label = f'role="img" aria-label="{escape(description)}"'
    svg = svg.replace("<svg", f'<svg {label} style="max-width: 100%; height: auto"', 1)
    return f'<div style="display: inline-block; vertical-align: top; max-width: 100%">{svg}</div>'
