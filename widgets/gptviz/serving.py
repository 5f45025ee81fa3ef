"""Chapter 20's widgets: rounding error by bit width, and softmax a tile at a time."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gptviz.charts import lines
from gptviz.markup import matrix, paragraph, shaded_grid
from gptviz.panel import Panel, slider
from gptviz.style import Picture

WIDTHS = range(2, 9)
LENGTH, TILE = 8, 2


def bits_lab(quantize_rows: Callable, weight: Tensor) -> Panel:
    """How far rounding moves a real matrix, with a scale for each row and with one for all."""

    def draw(outlier: int) -> Picture:
        changed = weight.detach().clone()
        changed.view(-1)[changed.abs().argmax()] *= outlier
        size = float(weight.detach().norm())

        def errors(rows: int) -> list[float]:
            shaped = changed.reshape(rows, -1)
            rounded = (quantize_rows(shaped, bits) for bits in WIDTHS)
            return [
                100 * float((codes * scales - shaped).norm()) / size for codes, scales in rounded
            ]

        series = {
            "one scale for the matrix": errors(1),
            "a scale for each row": errors(len(weight)),
        }
        named = {f"{name}: {each[-1]:.1f}% at 8 bits": each for name, each in series.items()}
        title = f"Rounding error, with the largest weight multiplied by {outlier}"
        return lines(named, title, "bits", "error, % of the weights' size", True, WIDTHS[0])

    return Panel(draw, {"outlier": slider("Outlier", 2, 1, 20)}, discussed=[{"outlier": 20}])


def tiles_lab(running_softmax: Callable) -> Panel:
    """Causal softmax over eight tokens, whose keys arrive two at a time."""
    places = torch.arange(LENGTH)
    scores = (2 * torch.sin(1.3 * places[:, None] + 2.1 * places) + 0.3 * places).round(decimals=1)
    scores = scores.masked_fill(places > places[:, None], -math.inf)
    names = [str(place) for place in range(LENGTH)]

    def draw(tiles: int) -> Picture:
        top, total = torch.full((LENGTH, 1), -math.inf), torch.zeros(LENGTH, 1)
        for tile in scores.split(TILE, dim=1)[:tiles]:
            top, total = running_softmax(top, total, tile)
        end = tiles * TILE
        weights = (scores - top).exp() / total
        held = [[(f"{s:.1f}", 0.0) for s in row] for row in scores[:, end - TILE : end].tolist()]
        so_far = [
            [(f"{w:.2f}", w) if key < end else ("·", 0.0) for key, w in enumerate(row)]
            for row in weights.tolist()
        ]
        gap = float((weights.masked_fill(places >= end, 0) - scores.softmax(dim=-1)).abs().max())
        return (
            shaded_grid("this tile's scores", held, names, names[end - TILE : end])
            + matrix("kept", torch.cat([top, total], dim=1), names, ["top", "total"], math.inf)
            + shaded_grid("the weights that they imply (never stored)", so_far, names, names)
            + paragraph(f"Rows are queries. Largest difference from the true softmax: {gap:.2f}.")
        )

    controls = {"tiles": slider("Tiles done", 2, 1, LENGTH // TILE)}
    return Panel(draw, controls, discussed=[{"tiles": 1}, {"tiles": LENGTH // TILE}])
