"""Chapter 00's labs: how two shapes broadcast, and where a matrix product's numbers come from."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gptviz.ui.markup import paragraph, shaded_grid, table
from gptviz.ui.panel import Panel, Settings, choice
from gptviz.ui.style import GREY, VECTOR, Picture

Shape = tuple[int, ...]
SHAPES: list[Shape] = [(3, 4), (3, 3), (3, 1), (1, 4), (4,), (3,), (1,)]
DARK, PALE = 0.9, 0.15


def broadcast_lab() -> Panel:
    """Choose two shapes, and see how they line up and what the sum of two such tensors is."""

    def draw(first: Shape, second: Shape) -> Picture:
        picture = _lined_up(first, second)
        a, b = 10 * _counting(first), _counting(second)
        try:
            total = a + b
        except RuntimeError:
            return picture + paragraph("These shapes do not broadcast, so a + b raises an error.")
        picture += paragraph(
            f"a + b has shape {tuple(total.shape)}. "
            "In a and b, the shaded cells are the tensor itself, and any others are repeats."
        )
        picture += _repeated("a", a, total) + _repeated("b", b, total)
        return picture + _repeated("a + b", total, total)

    options = [(str(shape), shape) for shape in SHAPES]
    controls = {
        "first": choice("Shape of a", options),
        "second": choice("Shape of b", options, SHAPES.index((4,))),
    }
    discussed: list[Settings] = [{"second": (3,)}, {"first": (3, 1), "second": (1, 4)}]
    return Panel(draw, controls, discussed=discussed)


def _counting(shape: Shape) -> Tensor:
    return torch.arange(1, math.prod(shape) + 1).reshape(shape)


def _lined_up(first: Shape, second: Shape) -> Picture:
    """Return a table of two shapes, lined up from the right. A missing size is None."""
    places = range(-max(len(first), len(second)), 0)
    a = [*[None] * (len(places) - len(first)), *first]
    b = [*[None] * (len(places) - len(second)), *second]
    rows = [
        ["size in a", *(str(size or "missing") for size in a)],
        ["size in b", *(str(size or "missing") for size in b)],
        ["so", *map(_verdict, a, b)],
    ]
    return table(["", *(f"dimension {i}" for i in places)], rows)


def _verdict(in_a: int | None, in_b: int | None) -> str:
    a, b = in_a or 1, in_b or 1
    if a == b:
        return "they match"
    if a == 1:
        return f"a is repeated {b} times"
    if b == 1:
        return f"b is repeated {a} times"
    return "they clash"


def _repeated(name: str, own: Tensor, total: Tensor) -> Picture:
    """A tensor as broadcasting sees it, at the shape of `total`."""
    own_rows, own_columns = torch.atleast_2d(own).shape
    values = torch.atleast_2d(own.expand_as(total))
    title = f"{name} {tuple(own.shape)}"
    return _grid(title, values, lambda i, j: i < own_rows and j < own_columns, [""] * len(values))


def _grid(
    title: str,
    values: Tensor,
    is_dark: Callable[[int, int], bool],
    rows: Sequence[str],
    columns: Sequence[str] = (),
    colour: str = GREY,
) -> Picture:
    cells = [
        [(f"{value:g}", DARK if is_dark(i, j) else PALE) for j, value in enumerate(row)]
        for i, row in enumerate(values.tolist())
    ]
    return shaded_grid(title, cells, rows, columns, colour)


def product_lab(
    pairwise_dots: Callable, a: Tensor, b: Tensor, a_names: Sequence[str], b_names: Sequence[str]
) -> Panel:
    """Choose one number of a matrix product, and see the row and the column that make it.

    The product is `a` (M, D) times the transpose of `b` (N, D). `a_names` and `b_names` label their
    rows.
    """

    def draw(row: int, column: int) -> Picture:
        product = pairwise_dots(a, b)
        pairs = zip(a[row].tolist(), b[column].tolist(), strict=True)
        terms = " + ".join(f"{left:g}×{right:g}" for left, right in pairs)
        working = f"{a_names[row]} · {b_names[column]} = {terms} = {product[row, column]:g}"
        unnamed = [""] * b.shape[1]
        return (
            _grid("left", a, lambda i, _: i == row, a_names, colour=VECTOR)
            + _grid("right", b.T, lambda _, j: j == column, unnamed, b_names, VECTOR)
            + _grid("left @ right", product, lambda i, j: (i, j) == (row, column), a_names, b_names)
            + paragraph(working)
        )

    controls = {
        "row": choice("Row", [(name, i) for i, name in enumerate(a_names)]),
        "column": choice("Column", [(name, i) for i, name in enumerate(b_names)]),
    }
    return Panel(draw, controls, discussed=[{"row": 2, "column": 3}])
