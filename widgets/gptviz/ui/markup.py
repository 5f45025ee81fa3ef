"""Small pieces of HTML. Whatever a user typed passes through `escape`."""

from collections.abc import Iterable, Sequence
from html import escape

from torch import Tensor

from gptref import Tokenizer
from gptviz.ui.style import BLUE, GREY, PROBABILITY, RED, SCORE, VALUE, Picture

# The classes keep MathJax away from dollar signs.
PLAIN = 'class="tex2jax_ignore mathjax_ignore"'
MONO = "font-family: var(--jp-code-font-family, monospace)"


def visible(piece: bytes) -> str:
    """A token's bytes as text, with spaces, newlines and parts of characters made visible."""
    text = piece.decode("utf-8", errors="backslashreplace").replace(" ", "␣").replace("\n", "↵")
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def token_labels(tokenizer: Tokenizer, ids: Iterable[int]) -> list[str]:
    return [visible(tokenizer.decode_single_token_bytes(int(token))) for token in ids]


def paragraph(text: str) -> Picture:
    return Picture(f'<p {PLAIN} style="margin: 6px 0; line-height: 1.4">{escape(text)}</p>', text)


def folded(title: str, text: str) -> Picture:
    return Picture(f"<details><summary>{escape(title)}</summary>{escape(text)}</details>", "")


def chips(
    labels: Sequence[str], captions: Sequence[object] = (), marked: int | Sequence[int] = -1
) -> Picture:
    """A row of tokens, each with an optional caption below. Marked ones are outlined."""
    marked = [marked] if isinstance(marked, int) else marked
    plain = f"background: {GREY}38"
    outlined = f"{plain}; font-weight: bold; outline: 2px solid; outline-offset: -2px"
    boxes = [
        f'<span style="display: inline-block; margin: 2px; padding: 2px 5px; {MONO}; '
        f"line-height: 1.3; text-align: center; border-radius: 4px; "
        f'{outlined if i in marked else plain}">{escape(label)}'
        + (f"<br><small>{escape(str(captions[i]))}</small>" if captions else "")
        + "</span>"
        for i, label in enumerate(labels)
    ]
    return Picture(f"<div {PLAIN}>{''.join(boxes)}</div>", " | ".join(labels))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Picture:
    """A table of text."""
    lines = [header, *rows]
    style = f"text-align: left; padding: 3px 10px; line-height: 1.4; border-top: 1px solid {GREY}55"
    html = "".join(
        "<tr>"
        + "".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for cell in line)
        + "</tr>"
        for i, line in enumerate(lines)
        for tag in ["td" if i else "th"]
    )
    return Picture(
        f'<table {PLAIN} style="border-collapse: collapse; margin: 0; table-layout: auto">'
        f"{html}</table>",
        "\n".join(" | ".join(line) for line in lines),
    )


def shaded_grid(
    title: str,
    cells: Sequence[Sequence[tuple[str, float]]],
    rows: Sequence[str],
    columns: Sequence[str] = (),
    colour: str = "",
) -> Picture:
    """Texts in a grid, each shaded by a number from -1 to 1.

    The shade is `colour`, or without one, red above zero and blue below.
    """

    def cell(text: str, value: float = 0) -> str:
        strength = int(150 * min(abs(value), 1)) if value == value else 0
        by_sign = RED if value > 0 else BLUE
        shade = f"{colour or by_sign}{strength:02x}"
        style = f"text-align: right; padding: 2px 5px; background: {shade}"
        return f'<span style="{style}">{escape(text)}</span>'

    spans = [cell(text) for text in ["", *(columns or ["\u00a0"] * len(cells[0]))]]
    lines = [title, " | ".join(["", *columns])]
    for name, row in zip(rows, cells, strict=True):
        spans += [cell(name), *(cell(*each) for each in row)]
        lines.append(" | ".join([name, *(text for text, _ in row)]))
    grid = f"display: grid; gap: 1px; grid-template-columns: repeat({len(cells[0]) + 1}, auto)"
    return Picture(
        f'<div {PLAIN} style="display: inline-block; vertical-align: top; margin: 4px 14px 4px 0; '
        f'line-height: 1.4"><b>{escape(title)}</b>'
        f'<div style="{grid}; {MONO}; font-size: 12px">{"".join(spans)}</div></div>',
        "\n".join(filter(None, lines)),
    )


def matrix(
    title: str,
    values: Tensor,
    rows: Sequence[str],
    columns: Sequence[str] = (),
    limit: float = 0,
    colour: str = "",
) -> Picture:
    """Numbers in a grid, shaded by size up to `limit`."""
    limit = limit or float(values.abs().nan_to_num(0, 0).max()) or 1
    cells = [[(f"{round(v, 2) + 0.0:.2f}", v / limit) for v in row] for row in values.tolist()]
    html = shaded_grid(title, cells, rows, columns, colour).html
    return Picture(html, f"{title}: {values.detach().round(decimals=2)}")


def show_weights(title: str, weights: Tensor, tokens: Sequence[str]) -> Picture:
    """Attention weights (T, T), with a row for each query and a column for each key."""
    return matrix(title, weights, tokens, tokens, limit=1, colour=PROBABILITY)


def show_scores(title: str, scores: Tensor, tokens: Sequence[str]) -> Picture:
    """Attention scores (T, T), with a row for each query and a column for each key."""
    # Only positive scores are shaded, so that a darker cell always means a better match.
    largest = max(float(scores.detach().max()), 1)
    cells = [
        [(f"{round(score, 2) + 0.0:.2f}", max(score, 0) / largest) for score in row]
        for row in scores.tolist()
    ]
    html = shaded_grid(title, cells, tokens, tokens, SCORE).html
    return Picture(html, f"{title}: {scores.detach().round(decimals=2)}")


def show_values(
    title: str, values: Tensor, tokens: Sequence[str], features: Sequence[str] = ()
) -> Picture:
    """Attention's values or outputs (T, dv), with a row for each token."""
    return matrix(title, values, tokens, features, colour=VALUE)
