"""Turning a solved chapter, with its outputs, into a page of Markdown for Sphinx."""

import base64
import hashlib
import re
from collections.abc import Iterator
from html import escape

import nbformat
from nbformat import NotebookNode

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.statements import demonstration_body
from gptcourse.authoring.cells import CHALLENGE_CHECK, NOTEBOOK_ONLY
from gptcourse.authoring.setup_cell import remove_install_lines
from gptcourse.notebook.locations import notebooks
from gptviz.demo import answer_choice
from gptviz.ui.stills import ADVICE

EMBEDDED_PNG = re.compile(r"data:image/png;base64,([\w+/=]+)")
SOLUTION_MARKER = re.compile(r"(?m)^ *### (BEGIN|END) SOLUTION\n?")
REST_OF_FOLD = r"(?:(?!</details>).)*</details>"
HINTS_AFTER_A_SOLUTION = re.compile(
    rf"(?s)(?P<solution><details[^>]*><summary>The solution{REST_OF_FOLD})"
    rf"(?P<hints>(?:\s*<details><summary>Hint{REST_OF_FOLD})+)"
)
# Chapter 00 says this within its written question, whose released wording has to stay.
HOW_TO_TYPE_AN_ANSWER = re.compile(r"(?m)^Double-click the cell below.*$")
FENCE = "`" * 6  # Longer than any fence within a cell or an output.
ABOUT = (
    "This page shows a real run of the solved chapter, with a still picture of each widget. In the "
    "notebook, the widgets have controls, and each exercise has a check that tests your answer and "
    "says what is wrong with it. To work that way, [get the course](../start.md), or "
    '<a href="../downloads/{chapter}.ipynb" download>download this chapter</a> for '
    "[Google Colab](../start.md#google-colab)."
)


def render_chapter(chapter: str, notebook: NotebookNode) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of a chapter's page, and of each figure that it shows."""
    figures: dict[str, bytes] = {}

    def extract_figure(match: re.Match[str]) -> str:
        png = base64.b64decode(match[1])
        name = f"{hashlib.sha256(png).hexdigest()[:12]}.png"
        figures[name] = png
        return name

    unsolved = nbformat.read(notebooks("chapters")[chapter], as_version=4)
    unsolved_sources = {cell.id: cell.source for cell in unsolved.cells}
    blocks: list[str] = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = EMBEDDED_PNG.sub(extract_figure, cell.source)
        blocks += _render_cell(cell, unsolved_sources[cell.id], chapter)
    page = "\n\n".join(block for block in blocks if block)
    # In a notebook the hints follow the answer's cell, but a reader should come to them first.
    page = HINTS_AFTER_A_SOLUTION.sub(r"\g<hints>\n\n\g<solution>", page)

    yield f"chapters/{chapter}.md", f"{page}\n".encode()
    for name, png in figures.items():
        yield f"chapters/{name}", png


def _render_cell(cell: NotebookNode, unsolved_source: str, chapter: str) -> list[str]:
    """Return the blocks of Markdown for a cell. `unsolved_source` is what a learner has in it."""
    if cell.id.startswith(grade_ids.WRITTEN):
        return _fold("A model answer", cell.source)
    if NOTEBOOK_ONLY in cell.metadata.get("tags", []):
        return []
    if cell.cell_type == "markdown":
        return [HOW_TO_TYPE_AN_ANSWER.sub("", cell.source)]
    if cell.id == grade_ids.SETUP:
        code = _render_code(remove_install_lines(cell.source))
        about = ABOUT.format(chapter=chapter)
        return [f"```{{note}}\n{about}\n```", *_fold("The set-up", code)]
    if cell.id.startswith((grade_ids.ANSWER, grade_ids.CHALLENGE)):
        solution = _render_code(SOLUTION_MARKER.sub("", cell.source))
        return [_render_code(unsolved_source), *_fold("The solution", solution)]
    if cell.id.startswith((grade_ids.CHECK, CHALLENGE_CHECK)):
        return []  # The run has shown that they pass.

    blocks = [_render_code(demonstration_body(cell.source) or cell.source)]
    html = "".join(_render_output(output) for output in cell.outputs)
    if html:
        blocks.append(f'{FENCE}{{raw}} html\n<div class="output">{html}</div>\n{FENCE}')
    return blocks


def _render_code(source: str) -> str:
    return f"{FENCE}python\n{source.strip()}\n{FENCE}"


def _fold(title: str, markdown: str) -> list[str]:
    """Return blocks that hide some Markdown until its title is clicked."""
    return [f'<details class="solution"><summary>{title}</summary>', markdown, "</details>"]


def _render_output(output: NotebookNode) -> str:
    """Return a cell's output as HTML, or "" if it is blank or makes sense only in a notebook."""
    data = output.get("data", {})
    if html := data.get("text/html"):
        if answer_choice.NOTEBOOK_ONLY in html:
            return ""
        html = re.sub(r"(?s)<style>.*?</style>", "", html)
        return html.replace(ADVICE, "In the notebook, you work its controls.")
    text = output.text if output.get("name") == "stdout" else data.get("text/plain", "")
    return f"<pre>{escape(text)}</pre>" if text.strip() else ""
