"""Small pieces of HTML: paragraphs, rows of tokens, tables and shaded grids of numbers.

Each function returns a Picture. Whatever a user typed passes through `escape`.
"""

import math
from collections.abc import Iterable, Sequence
from html import escape

from torch import Tensor

from gptref import Tokenizer
from gptviz.ui.style import BLUE, GREY, PROBABILITY, RED, SCORE, VALUE, Picture

PLAIN = 'class="tex2jax_ignore mathjax_ignore"'  # Keeps MathJax away from dollar signs.
MONO = "font-family: var(--jp-code-font-family, monospace)"
NO_BREAK_SPACE = "\u00a0"
DARKEST_SHADE = 150  # An opacity out of 255, over which text can still be read.


def visible(piece: bytes) -> str:
    """Return a token's bytes as text, with spaces, newlines and broken characters made visible."""
    text = piece.decode("utf-8", errors="backslashreplace").replace(" ", "␣").replace("\n", "↵")
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def token_labels(tokenizer: Tokenizer, ids: Iterable[int]) -> list[str]:
    """Return the text of each token, for a label. A space is shown as ␣, and a newline as ↵."""
    return [visible(tokenizer.decode_single_token_bytes(int(token))) for token in ids]


def two_decimals(value: float) -> str:
    """Return a number with two decimals. A tiny negative one gives "0.00", and not "-0.00"."""
    return f"{round(value, 2) + 0.0:.2f}"


def paragraph(text: str) -> Picture:
    return Picture(f'<p {PLAIN} style="margin: 6px 0; line-height: 1.4">{escape(text)}</p>', text)


def folded(title: str, text: str) -> Picture:
    """Return a text that is hidden until its title is clicked."""
    return Picture(f"<details><summary>{escape(title)}</summary>{escape(text)}</details>", "")


def chips(
    labels: Sequence[str], captions: Sequence[object] = (), marked: int | Sequence[int] = ()
) -> Picture:
    """Return a row of tokens in boxes, with any captions below. `marked` ones are outlined."""
    if isinstance(marked, int):
        marked = [marked]
    boxes = []
    for index, label in enumerate(labels):
        style = (
            f"display: inline-block; margin: 2px; padding: 2px 5px; {MONO}; line-height: 1.3; "
            f"text-align: center; border-radius: 4px; background: {GREY}38"
        )
        if index in marked:
            style += "; font-weight: bold; outline: 2px solid; outline-offset: -2px"
        content = escape(label)
        if captions:
            content += f"<br><small>{escape(str(captions[index]))}</small>"
        boxes.append(f'<span style="{style}">{content}</span>')
    return Picture(f"<div {PLAIN}>{''.join(boxes)}</div>", " | ".join(labels))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Picture:
    """Show a table of text. `header` names the columns, and each row has a string for each."""
    rows = list(rows)
    html_rows = [_table_row("th", header), *(_table_row("td", row) for row in rows)]
    html = (
        f'<table {PLAIN} style="border-collapse: collapse; margin: 0; table-layout: auto">'
        f"{''.join(html_rows)}</table>"
    )
    return Picture(html, "\n".join(" | ".join(row) for row in [header, *rows]))


def _table_row(tag: str, cells: Sequence[str]) -> str:
    style = f"text-align: left; padding: 3px 10px; line-height: 1.4; border-top: 1px solid {GREY}55"
    html = "".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{html}</tr>"


def shaded_grid(
    title: str,
    cells: Sequence[Sequence[tuple[str, float]]],
    rows: Sequence[str],
    columns: Sequence[str] = (),
    colour: str = "",
) -> Picture:
    """Return a grid of cells, each a text and a number from -1 to 1 that says how dark it is.

    `rows` and `columns` are the labels. The shade is `colour`, or without one, red above zero and
    blue below.
    """
    n_columns = len(cells[0])
    headings = columns or [NO_BREAK_SPACE] * n_columns  # Even a blank heading keeps its height.
    spans = [_grid_cell(text, 0, colour) for text in ["", *headings]]
    lines = [title, " | ".join(["", *columns])]
    for label, row in zip(rows, cells, strict=True):
        spans.append(_grid_cell(label, 0, colour))
        spans += [_grid_cell(text, shade, colour) for text, shade in row]
        lines.append(" | ".join([label, *(text for text, _ in row)]))
    grid = f"display: grid; gap: 1px; grid-template-columns: repeat({n_columns + 1}, auto)"
    return Picture(
        f'<div {PLAIN} style="display: inline-block; vertical-align: top; margin: 4px 14px 4px 0; '
        f'line-height: 1.4"><b>{escape(title)}</b>'
        f'<div style="{grid}; {MONO}; font-size: 12px">{"".join(spans)}</div></div>',
        "\n".join(line for line in lines if line),
    )


def _grid_cell(text: str, shade: float, colour: str) -> str:
    opacity = 0 if math.isnan(shade) else int(DARKEST_SHADE * min(abs(shade), 1))
    if not colour:
        colour = RED if shade > 0 else BLUE
    style = f"text-align: right; padding: 2px 5px; background: {colour}{opacity:02x}"
    return f'<span style="{style}">{escape(text)}</span>'


def matrix(
    title: str,
    values: Tensor,
    rows: Sequence[str],
    columns: Sequence[str] = (),
    limit: float = 0,
    colour: str = "",
) -> Picture:
    """Show a matrix as a grid of numbers, with the labels `rows` and `columns`.

    A number of size `limit` gets the darkest shade. By default that is the largest finite one. The
    shade is `colour`, such as "#0072b2", or without one, red above zero and blue below.
    """
    if not limit:
        largest = float(values.abs().nan_to_num(nan=0, posinf=0).max())
        limit = largest or 1
    cells = [[(two_decimals(value), value / limit) for value in row] for row in values.tolist()]
    html = shaded_grid(title, cells, rows, columns, colour).html
    return Picture(html, f"{title}: {values.detach().round(decimals=2)}")


def show_weights(title: str, weights: Tensor, tokens: Sequence[str]) -> Picture:
    """Show attention weights (T, T), with a row for each query and a column for each key."""
    return matrix(title, weights, tokens, tokens, limit=1, colour=PROBABILITY)


def show_scores(title: str, scores: Tensor, tokens: Sequence[str]) -> Picture:
    """Show attention scores (T, T), with a row for each query and a column for each key."""
    # Only positive scores are shaded, so that a darker cell always means a better match.
    largest = max(float(scores.detach().max()), 1)
    cells = [
        [(two_decimals(score), max(score, 0) / largest) for score in row] for row in scores.tolist()
    ]
    html = shaded_grid(title, cells, tokens, tokens, SCORE).html
    return Picture(html, f"{title}: {scores.detach().round(decimals=2)}")


def show_values(
    title: str, values: Tensor, tokens: Sequence[str], features: Sequence[str] = ()
) -> Picture:
    """Show attention's values or outputs (T, dv), with a row for each token."""
    return matrix(title, values, tokens, features, colour=VALUE)
