"""A failure as HTML, for a notebook and for the feedback page. It suits light and dark themes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from html import escape
from typing import Any

from gptcheck.judging.findings import Place, Report, Sample

COLOURS = {"pass": "#009e73", "fail": "#d55e00", "note": "#0072b2", "wait": "#e69f00"}
MONO = "font-family: var(--jp-code-font-family, ui-monospace, monospace); font-size: 0.95em"
SHADE, MARK = "background: #8882", f"background: {COLOURS['fail']}44"
Exhibits = dict[str, Any]  # A report's places and sample as plain data, which can be stored.


def exhibits_of(report: Report) -> Exhibits:
    sample = asdict(report.sample) if report.sample else None
    return {"places": [asdict(place) for place in report.places], "sample": sample}


def prose(text: str) -> str:
    """Text as HTML, with what stands between backticks set as code."""
    code = f'<code style="{MONO}; {SHADE}; color: inherit; padding: 0 3px; border-radius: 3px">'
    return re.sub(r"`([^`\n]+)`", rf"{code}\1</code>", escape(text))


def edged(kind: str, body: str, classes: str = "") -> str:
    """A box with a coloured edge. The classes keep MathJax away from dollar signs."""
    style = f"border-left: 4px solid {COLOURS[kind]}; padding: 4px 12px; margin: 2px 0"
    return f'<div class="tex2jax_ignore mathjax_ignore {classes}" style="{style}">{body}</div>'


def failure(message: str, exhibits: Mapping[str, Any]) -> str:
    """The message, with the learner's own lines marked, and then got beside expected."""
    places = {str(place): place for place in (Place(**p) for p in exhibits.get("places", []))}
    title, *lines = message.splitlines() or [""]
    parts = [_paragraph(f"<b>{prose(title)}</b>")]
    for line in lines:
        is_a_place = line in places and places[line].text
        parts.append(_code(places[line]) if is_a_place else _paragraph(prose(line)))
    if sample := exhibits.get("sample"):
        parts.append(_side_by_side(Sample(**sample)))
    return "".join(parts)


def _paragraph(html: str) -> str:
    return f'<div style="margin: 4px 0; line-height: 1.5; overflow-wrap: anywhere">{html}</div>'


def _caption(text: str) -> str:
    return f'<div style="font-size: 0.85em; opacity: 0.75">{escape(text)}</div>'


def _code(place: Place) -> str:
    indent = len(place.text) - len(place.text.lstrip())
    start, end = (place.start, place.end) if place.end > place.start else (indent, len(place.text))
    before, marked, after = (
        escape(place.text[each])
        for each in (slice(indent, start), slice(start, end), slice(end, None))
    )
    mark = f"{MARK}; color: inherit; border-bottom: 2px solid {COLOURS['fail']}"
    return (
        f'<div style="{SHADE}; margin: 6px 0; padding: 4px 10px; border-radius: 4px">'
        f"{_caption(f'{place.function}, line {place.line}')}"
        f'<div style="{MONO}; line-height: 1.6; white-space: pre-wrap; overflow-wrap: anywhere">'
        f'{before}<mark style="{mark}">{marked}</mark>{after}</div></div>'
    )


def _side_by_side(sample: Sample) -> str:
    grids = [
        _grid("you gave", sample.got, sample.wrong, f"{MARK}; font-weight: bold"),
        _grid("expected", sample.expected, sample.wrong, f"background: {COLOURS['pass']}33"),
    ]
    row = "display: flex; flex-wrap: wrap; gap: 4px 28px; margin: 6px 0; overflow-x: auto"
    return f'<div style="{row}">{"".join(grids)}</div>{_caption(sample.caption)}'


def _grid(
    title: str, rows: Sequence[Sequence[str]], wrong: Sequence[Sequence[bool]], marked: str
) -> str:
    def cells() -> Iterator[str]:
        for row, flags in zip(rows, wrong, strict=True):
            for text, is_wrong in zip(row, flags, strict=True):
                colour = marked if is_wrong else SHADE
                yield f'<span style="padding: 2px 7px; {colour}">{escape(text)}</span>'

    columns = f"grid-template-columns: repeat({len(rows[0])}, auto)"
    style = (
        f"display: inline-grid; {columns}; gap: 2px; text-align: right; white-space: nowrap; {MONO}"
    )
    return f'<div><div>{title}</div><div style="{style}">{"".join(cells())}</div></div>'
