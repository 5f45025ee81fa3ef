"""Chapter 05's first lab: drag a query among the keys, and watch the weights and the output.

The pictures are written straight as SVG, since matplotlib is too slow to follow a drag.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import anywidget
import ipywidgets as widgets
import torch
import traitlets
from torch import Tensor

from gptref import CourseError
from gptviz.labs.running_example import FEATURES, TOKENS
from gptviz.ui.markup import paragraph, two_decimals
from gptviz.ui.panel import Panel
from gptviz.ui.style import GREY, KEY, PROBABILITY, QUERY, VALUE, Picture, script

SIZE = 260  # Of each picture, in pixels.
REACH = 3  # How far the query can go from (0, 0) in each feature.
# The two features of the values that are drawn.
ANIMAL = FEATURES.index("animal")
CALM = FEATURES.index("calm")
Point = Sequence[float]


class QueryPlane(anywidget.AnyWidget, widgets.ValueWidget):
    """The picture of the keys. Its value is the place to which the query has been dragged."""

    _esm = script(Path(__file__).with_name("query.js"))
    value: traitlets.List = traitlets.List([1.0, 0.0]).tag(sync=True)
    reach = traitlets.Int(REACH).tag(sync=True)
    drawing = traitlets.Unicode().tag(sync=True)
    description = "Query"


@dataclass(frozen=True)
class Plane:
    """Turns a vector of two features into a place in a picture."""

    origin: Point
    pixels_per_unit: float

    def place(self, vector: Point) -> tuple[float, float]:
        x, y = self.origin
        return x + vector[0] * self.pixels_per_unit, y - vector[1] * self.pixels_per_unit

    def line(self, start: Point, end: Point, colour: str, width: float = 1) -> str:
        (x1, y1), (x2, y2) = self.place(start), self.place(end)
        ends = f'x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"'
        return f'<line {ends} stroke="{colour}" stroke-width="{width:.1f}"/>'

    def dot(self, vector: Point, colour: str, radius: int = 5) -> str:
        x, y = self.place(vector)
        return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{colour}"/>'

    def label(self, vector: Point, text: str, below: int) -> str:
        x, y = self.place(vector)
        return _text(x, y + below, text)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _picture(title: str, shapes: list[str], height: int = SIZE) -> Picture:
    style = "max-width: 100%; vertical-align: top; color: var(--jp-content-font-color1, inherit)"
    return Picture(
        f'<svg role="img" aria-label="{title}" width="{SIZE}" viewBox="0 0 {SIZE} {height}" '
        f'font-size="13" fill="currentColor" style="{style}">'
        f'<g font-weight="bold">{_text(SIZE / 2, 14, title)}</g>{"".join(shapes)}</svg>',
        f"[Plot: {title}]",
    )


def _keys_picture(query: Point, keys: Tensor) -> Picture:
    plane = Plane(origin=(130, 145), pixels_per_unit=34)
    x, y = plane.origin
    scale = f"scale({plane.pixels_per_unit} {-plane.pixels_per_unit})"
    shapes = [
        # query.js uses this empty group to turn the pointer's place into a vector.
        f'<g class="gptviz-units" transform="translate({x} {y}) {scale}"></g>',
        plane.line((-REACH, 0), (REACH, 0), GREY),
        plane.line((0, -REACH), (0, REACH), GREY),
        plane.label((REACH + 0.2, 0), "noun", below=18),
        plane.label((0, REACH), "verb", below=-6),
    ]
    for token, key in zip(TOKENS, keys.tolist(), strict=True):
        shapes += [plane.line((0, 0), key, KEY, 3), plane.dot(key, KEY)]
        shapes.append(plane.label((key[0] - 0.5, key[1]), token, below=18))
    shapes += [plane.line((0, 0), query, QUERY, 3), plane.dot(query, QUERY, radius=9)]
    shapes.append(plane.label(query, "query", below=-14))
    return _picture("1. The query and the keys", shapes)


def _weights_picture(scores: Tensor, weights: Tensor) -> Picture:
    shapes = [_text(75, 46, "scaled"), _text(75, 62, "score"), _text(110, 62, "weight", "start")]
    for row, token in enumerate(TOKENS):
        y = 88 + 28 * row
        length = 110 * float(weights[row])
        shapes += [
            _text(36, y, token, "end"),
            _text(92, y, two_decimals(float(scores[row])), "end"),
            f'<rect x="110" y="{y - 14}" width="{length:.1f}" height="18" fill="{PROBABILITY}"/>',
            _text(115 + length, y, f"{weights[row]:.2f}", "start"),
        ]
    return _picture("2. The weights", shapes, height=165)


def _values_picture(values: Tensor, weights: Tensor, output: Tensor) -> Picture:
    corners = values[:, [ANIMAL, CALM]].tolist()
    mixed = output[[ANIMAL, CALM]].tolist()
    largest = float(values.abs().max()) or 1
    plane = Plane(origin=(45, 230), pixels_per_unit=175 / largest)
    outline = " ".join("{:.1f},{:.1f}".format(*plane.place(corner)) for corner in corners)
    shapes = [
        plane.line((0, 0), (largest, 0), GREY),
        plane.line((0, 0), (0, largest), GREY),
        plane.label((largest, 0), "animal", below=18),
        plane.label((0, largest), "calm", below=-22),
        f'<polygon points="{outline}" fill="{VALUE}" fill-opacity="0.12"/>',
    ]
    for token, corner, weight in zip(TOKENS, corners, weights.tolist(), strict=True):
        # A value pulls the output towards itself, as strongly as its weight.
        shapes += [plane.line(corner, mixed, PROBABILITY, 6 * weight), plane.dot(corner, VALUE)]
        x, y = plane.place(corner)
        shapes.append(
            _text(x + 9, y + 4, token, "start") if corner[0] else _text(x - 22, y + 4, token)
        )
    shapes += [plane.dot(mixed, "currentColor", 7), plane.label(mixed, "output", below=22)]
    return _picture("3. The values and the output", shapes)


def query_lab(softmax: Callable, attend_one: Callable, keys: Tensor, values: Tensor) -> Panel:
    """Drag one query among three keys, and see its attention weights and its output.

    `keys` has shape (3, 2), and `values` has shape (3, 4).
    """
    if keys.shape != (3, 2) or values.shape != (3, 4):
        raise CourseError(
            "This widget draws keys of shape (3, 2) and values of shape (3, 4), but was given "
            f"{tuple(keys.shape)} and {tuple(values.shape)}. Run the cell that makes `k` and `v`."
        )
    plane = QueryPlane(layout={"width": f"{SIZE}px"})

    def results(query: Point) -> Picture:
        vector = torch.tensor(query, dtype=keys.dtype)
        scores = keys @ vector / math.sqrt(2)
        weights, output = softmax(scores), attend_one(vector, keys, values)
        return (
            _weights_picture(scores, weights)
            + _values_picture(values, weights, output)
            + paragraph(
                f"The query {_listed(vector, 1)} gives the weights {_listed(weights, 2)} "
                f"and the output {_listed(output, 1)}."
            )
        )

    def draw(query: Point) -> Picture:
        plane.drawing = _keys_picture(query, keys).html
        return results(query)

    def draw_still(query: Point) -> Picture:
        return _keys_picture(query, keys) + results(query)

    discussed = [{"query": [3, 0]}, {"query": [1, 1]}, {"query": [0, 0]}]
    panel = Panel(draw, {"query": plane}, discussed=discussed)
    panel.draw_still = draw_still
    # The three pictures stand in one row where there is room, so that all are seen during a drag.
    panel.layout.flex_flow = "row wrap"
    panel.view.layout.flex = f"1 1 {SIZE}px"
    return panel


def _listed(vector: Tensor, decimals: int) -> str:
    return "(" + ", ".join(f"{value:.{decimals}f}" for value in vector.tolist()) + ")"
