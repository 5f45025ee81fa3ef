"""A failure as HTML, for a notebook and for the feedback page. It suits light and dark themes.

A gradebook stores a failure as its message and its exhibits (its places and its sample, as plain
data). So that old ones still show, those are all that this module works from.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from html import escape
from typing import Any

from gptcheck.judging.findings import READ_AGAIN, Place, Report, Sample

Exhibits = dict[str, Any]

COLOURS = {"pass": "#009e73", "fail": "#d55e00", "note": "#0072b2", "wait": "#e69f00"}
MONOSPACE = "font-family: var(--jp-code-font-family, ui-monospace, monospace); font-size: 0.95em"
GREY_BACKGROUND = "background: #8882"
RED_BACKGROUND = f"background: {COLOURS['fail']}44"
GREEN_BACKGROUND = f"background: {COLOURS['pass']}33"


def exhibits_of(report: Report) -> Exhibits:
    """Return a report's places and sample as plain data, which can be stored."""
    sample = asdict(report.sample) if report.sample else None
    return {"places": [asdict(place) for place in report.places], "sample": sample}


def failure(message: str, exhibits: Mapping[str, Any]) -> str:
    """Return a message as HTML, with the learner's lines highlighted and the sample below it."""
    # The stored format does not say which line of the message shows which place. Its text does.
    places = [Place(**fields) for fields in exhibits.get("places", [])]
    places_by_line = {str(place): place for place in places if place.text}

    title, *lines = message.splitlines() or [""]
    parts = [_render_paragraph(f"<b>{prose(title)}</b>")]
    for line in lines:
        if line in places_by_line:
            parts.append(_render_place(places_by_line[line]))
        else:
            parts.append(_render_paragraph(prose(line)))
    if sample := exhibits.get("sample"):
        ends_with_passage = bool(lines) and lines[-1].startswith(READ_AGAIN)
        position = len(parts) - 1 if ends_with_passage else len(parts)
        parts.insert(position, _render_sample(Sample(**sample)))
    return "".join(parts)


def with_link(html: str, text: str, address: str) -> str:
    """Return a failure's HTML, in which the last use of some text has become a link."""
    before, words, after = html.rpartition(prose(text))
    if not words:
        return html
    style = "color: var(--jp-content-link-color, #0072b2); text-decoration: underline"
    return f'{before}<a href="{escape(address)}" style="{style}">{words}</a>{after}'


def prose(text: str) -> str:
    """Return text as HTML, with what stands between backticks set as code."""
    style = f"{MONOSPACE}; {GREY_BACKGROUND}; color: inherit; padding: 0 3px; border-radius: 3px"
    return re.sub(r"`([^`\n]+)`", rf'<code style="{style}">\1</code>', escape(text))


def edged(kind: str, body: str, classes: str = "") -> str:
    """Return some HTML in a box, whose edge has the colour that COLOURS gives for `kind`."""
    style = f"border-left: 4px solid {COLOURS[kind]}; padding: 4px 12px; margin: 2px 0"
    # The first two classes keep MathJax away from dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore {classes}" style="{style}">{body}</div>'


def _render_paragraph(html: str) -> str:
    return f'<div style="margin: 4px 0; line-height: 1.5; overflow-wrap: anywhere">{html}</div>'


def _render_caption(text: str) -> str:
    return f'<div style="font-size: 0.85em; opacity: 0.75">{escape(text)}</div>'


def _render_place(place: Place) -> str:
    """Return a line of code without its indentation, and with its faulty stretch highlighted."""
    indent = len(place.text) - len(place.text.lstrip())
    start = indent
    end = len(place.text)
    if place.end > place.start:
        start = place.start
        end = place.end
    before = escape(place.text[indent:start])
    highlighted = escape(place.text[start:end])
    after = escape(place.text[end:])

    caption = _render_caption(f"{place.function}, line {place.line}")
    box_style = f"{GREY_BACKGROUND}; margin: 6px 0; padding: 4px 10px; border-radius: 4px"
    code_style = f"{MONOSPACE}; line-height: 1.6; white-space: pre-wrap; overflow-wrap: anywhere"
    mark_style = f"{RED_BACKGROUND}; color: inherit; border-bottom: 2px solid {COLOURS['fail']}"
    code = f'{before}<mark style="{mark_style}">{highlighted}</mark>{after}'
    return f'<div style="{box_style}">{caption}<div style="{code_style}">{code}</div></div>'


def _render_sample(sample: Sample) -> str:
    """Return the answer's entries and the expected ones as two grids, side by side."""
    got = _render_grid("you gave", sample.got, sample.wrong, f"{RED_BACKGROUND}; font-weight: bold")
    expected = _render_grid("expected", sample.expected, sample.wrong, GREEN_BACKGROUND)
    style = "display: flex; flex-wrap: wrap; gap: 4px 28px; margin: 6px 0; overflow-x: auto"
    return f'<div style="{style}">{got}{expected}</div>{_render_caption(sample.caption)}'


def _render_grid(
    title: str, rows: Sequence[Sequence[str]], wrong: Sequence[Sequence[bool]], wrong_style: str
) -> str:
    cells = []
    for row, flags in zip(rows, wrong, strict=True):
        for text, is_wrong in zip(row, flags, strict=True):
            cell_style = wrong_style if is_wrong else GREY_BACKGROUND
            cells.append(f'<span style="padding: 2px 7px; {cell_style}">{escape(text)}</span>')
    style = (
        f"display: inline-grid; grid-template-columns: repeat({len(rows[0])}, auto); gap: 2px; "
        f"text-align: right; white-space: nowrap; {MONOSPACE}"
    )
    return f'<div><div>{title}</div><div style="{style}">{"".join(cells)}</div></div>'
