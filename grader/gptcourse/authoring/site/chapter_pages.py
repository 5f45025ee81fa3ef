"""A chapter that has been run, as a page of Markdown."""

import base64
import hashlib
import re
from collections.abc import Iterator
from html import escape

import nbformat
from nbformat import NotebookNode

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.statements import demonstration_body
from gptcourse.authoring.build import NOTEBOOK_ONLY
from gptcourse.notebook.locations import notebooks
from gptviz.demo import answer_choice
from gptviz.ui.stills import ADVICE

INLINED = re.compile(r"data:image/png;base64,([\w+/=]+)")
MARKER = re.compile(r"(?m)^ *### (BEGIN|END) SOLUTION\n?")
FOLD = r"(?:(?!</details>).)*</details>"
HINTS_AFTER_A_SOLUTION = re.compile(
    rf"(?s)(<details[^>]*><summary>The solution{FOLD})((?:\s*<details><summary>Hint{FOLD})+)"
)
# Chapter 00 says this within its written question, whose released wording has to stay.
HOW_TO_TYPE_AN_ANSWER = re.compile(r"(?m)^Double-click the cell below.*$")
HOW_TO_SET_UP = re.compile(r"# Run this cell first.*")
FENCE = "`" * 6
ABOUT = (
    "This page shows a real run of the solved chapter, with a still picture of each widget. In the "
    "notebook, the widgets have controls, and each exercise has a check that tests your answer and "
    "says what is wrong with it. To work that way, [get the course](../start.md)."
)


def files(chapter: str, run: NotebookNode) -> Iterator[tuple[str, bytes]]:
    """The page, and the figures that it shows."""
    figures: dict[str, bytes] = {}

    def as_a_file(match: re.Match[str]) -> str:
        png = base64.b64decode(match[1])
        name = f"{hashlib.sha256(png).hexdigest()[:12]}.png"
        figures[name] = png
        return name

    blank = {
        cell.id: cell.source for cell in nbformat.read(notebooks("chapters")[chapter], 4).cells
    }
    blocks: list[str] = []
    for cell in run.cells:
        if cell.cell_type == "markdown":
            cell.source = INLINED.sub(as_a_file, cell.source)
        blocks += _blocks(cell, blank[cell.id])
    page = HINTS_AFTER_A_SOLUTION.sub(r"\2\n\n\1", "\n\n".join(filter(None, blocks)))
    yield f"chapters/{chapter}.md", f"{page}\n".encode()
    yield from ((f"chapters/{name}", png) for name, png in figures.items())


def _blocks(cell: NotebookNode, blank: str) -> list[str]:
    if cell.id.startswith(grade_ids.WRITTEN):
        return _folded("A model answer", cell.source)
    if NOTEBOOK_ONLY in cell.metadata.get("tags", []):
        return []
    if cell.cell_type == "markdown":
        return [HOW_TO_TYPE_AN_ANSWER.sub("", cell.source)]
    if cell.id == grade_ids.SETUP:
        code = _code(HOW_TO_SET_UP.sub("", cell.source))
        return [f"```{{note}}\n{ABOUT}\n```", *_folded("The set-up", code)]
    if cell.id.startswith((grade_ids.ANSWER, grade_ids.CHALLENGE)):
        return [_code(blank), *_folded("The solution", _code(MARKER.sub("", cell.source)))]
    if cell.id.startswith((grade_ids.CHECK, "checking-")):
        return []  # The run has shown that they pass.
    shown = "".join(map(_as_html, cell.outputs))
    code = _code(demonstration_body(cell.source) or cell.source)
    return [code, f'{FENCE}{{raw}} html\n<div class="output">{shown}</div>\n{FENCE}' * bool(shown)]


def _code(source: str) -> str:
    return f"{FENCE}python\n{source.strip()}\n{FENCE}"


def _folded(title: str, markdown: str) -> list[str]:
    return [f'<details class="solution"><summary>{title}</summary>', markdown, "</details>"]


def _as_html(output: NotebookNode) -> str:
    data = output.get("data", {})
    if html := data.get("text/html"):
        if answer_choice.NOTEBOOK_ONLY in html:
            return ""
        html = re.sub(r"(?s)<style>.*?</style>", "", html)
        return html.replace(ADVICE, "In the notebook, you work its controls.")
    text = output.text if output.get("name") == "stdout" else data.get("text/plain", "")
    return f"<pre>{escape(text)}</pre>" if text.strip() else ""
