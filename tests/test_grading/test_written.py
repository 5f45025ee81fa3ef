"""A written answer reaches the marker, and does nothing in the marker's browser."""

import json

import pytest
from bs4 import BeautifulSoup
from nbconvert.filters.markdown_mistune import markdown2html_mistune
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output, new_raw_cell

from gptcourse.grading.common.safe_markdown import inert_markdown
from gptcourse.grading.formgrader.graded_notebook import graded_notebook
from gptcourse.notebook.master import packaged_masters
from gptcourse.notebook.opening import essentials
from gptcourse.notebook.student_work import extract_work
from gptcourse.notebook.written_answers import Prose
from gptcourse.sandbox.job import Result
from support import CHAPTERS, chapter
from terms import ANSWER, TWO, WRITTEN, place, worked

CELL = WRITTEN[TWO]
LONG = "Because the batch statistics would include later tokens, which the model must predict."
PICTURE = {"proof.png": {"image/png": "iVBORw0KGgo="}}


def insert(offset, cell):
    return lambda cells: cells.insert(place(cells, CELL) + offset, cell)


def append_to(find, text):
    def change(cells):
        cells[find(cells)]["source"] += text

    return change


def beside(offset):
    return lambda cells: place(cells, CELL) + offset


def the_exercise(cells):
    return place(cells, "answer-LayerNorm")


def a_demonstration(cells):
    """The last one above the question."""
    return max(i for i in range(place(cells, CELL)) if cells[i]["source"].startswith("%%demo"))


def rendered(source):
    return BeautifulSoup(markdown2html_mistune(source), "html.parser")


def as_marked(change, written=None):
    """The answer's cell as formgrader renders it, or None if it scores 0 unseen."""
    master = packaged_masters()[TWO]
    kept = essentials(json.loads(worked(written=written, change=change)), master)
    work = extract_work(json.loads(kept), master)
    cells = graded_notebook(work, Result(), {})["cells"]
    return rendered(cells[place(cells, CELL)]["source"]) if work.is_answered(CELL) else None


PLACES = {
    "question": append_to(beside(-1), f"\n\n{ANSWER}"),
    "question's line": append_to(beside(-1), f" {ANSWER}"),
    "next cell": append_to(beside(1), f"\n{ANSWER}"),
    "new cell above": insert(0, new_markdown_cell(ANSWER)),
    "new cell below": insert(1, new_markdown_cell(ANSWER)),
    "raw cell": insert(1, new_raw_cell(ANSWER)),
    "comment": insert(1, new_code_cell(f"# {ANSWER}")),
    "comment at the end": lambda cells: cells.append(new_code_cell(f"# {ANSWER}")),
    "bare text in code": lambda cells: cells.append(new_code_cell(ANSWER)),
    "string": lambda cells: cells.append(new_code_cell(f'answer = """\n{ANSWER}\n"""')),
    "print": lambda cells: cells.append(new_code_cell(f'print("{ANSWER}")')),
    "demonstration": append_to(a_demonstration, f"\n# {ANSWER}"),
    "exercise": append_to(the_exercise, f"\n# {LONG}\n# {ANSWER}"),
    "end": lambda cells: cells.append(new_markdown_cell(ANSWER)),
    "top": lambda cells: cells.insert(0, new_markdown_cell(ANSWER)),
    "made code": lambda cells: cells[place(cells, CELL)].update(
        cell_type="code", source=f"# {ANSWER}"
    ),
    "after the stub": append_to(beside(0), f"\n{ANSWER}"),
}


@pytest.mark.parametrize("where", PLACES)
def test_an_answer_is_found_wherever_it_is_typed(where):
    text = as_marked(PLACES[where]).get_text()
    assert text.count(ANSWER) == 1 and "Under layer norm" not in text


@pytest.mark.parametrize(
    "where", ["question", "new cell below", "comment", "end", "comment at the end"]
)
def test_an_answer_that_runs_on_is_shown_whole(where):
    text = as_marked(PLACES[where], written="First, it is noisy.").get_text()
    assert "First, it is noisy." in text and ANSWER in text


def test_two_copies_of_the_cell_are_both_shown():
    def twin(cells):
        cells.insert(place(cells, CELL) + 1, cells[place(cells, CELL)] | {"source": ANSWER})

    assert as_marked(twin, "First.").get_text().split() == ["First.", *ANSWER.split()]


@pytest.mark.parametrize(
    "change",
    [
        lambda cells: cells[place(cells, CELL)].update(
            source="![](attachment:proof.png)", attachments=PICTURE
        ),
        lambda cells: cells[place(cells, CELL)].update(attachments=PICTURE),
        lambda cells: cells[place(cells, CELL) - 1].update(attachments=PICTURE),
        insert(1, new_markdown_cell('<img src="attachment:proof.png">', attachments=PICTURE)),
        insert(
            1,
            new_code_cell("Image('a')", outputs=[new_output("display_data", PICTURE["proof.png"])]),
        ),
        insert(1, new_markdown_cell("![](data:image/png;base64,iVBORw0KGgo=)")),
        lambda cells: cells.append(
            new_markdown_cell("![](attachment:proof.png)", attachments=PICTURE)
        ),
    ],
)
def test_a_pasted_picture_is_shown(change):
    assert [each["src"] for each in as_marked(change)("img")] == [
        "data:image/png;base64,iVBORw0KGgo="
    ]


@pytest.mark.parametrize(
    "change",
    [
        None,
        append_to(the_exercise, "\n# TODO check this"),
        lambda cells: cells.append(new_code_cell("x = torch.randn(2, 3)\nprint(x.shape)  # test")),
        insert(1, new_markdown_cell(" ")),
        lambda cells: cells.pop(place(cells, CELL) - 1),
    ],
)
def test_with_nothing_written_there_is_nothing_to_mark(change):
    assert as_marked(change) is None


@pytest.mark.parametrize("name", CHAPTERS)
def test_no_text_of_the_courses_is_taken_for_an_answer(name):
    notebook, master = chapter(name), packaged_masters()[name]
    for cell in notebook.cells:
        cell.source = "" if cell.id.startswith("written") else cell.source
    assert (
        not extract_work(notebook, master).written
        and extract_work(master.notebook, master).is_blank
    )


@pytest.mark.parametrize(
    "text",
    [
        "[x][1]\n\n[1]: javascript:alert(1)",
        "[x](javascript:alert(1)) <javascript:alert(1)> https://example.org",
        "![x](https://example.org/a.png) ![y][2] ![](attachment:x)\n\n[2]: //example.org/b",
        "<script>alert(1)</script>\n\n<img src=x onerror=alert(1)> <a href=x>y</a>",
        "$$</div><img src=x>$$ \\begin{a}<img src=x>\\end{a} $<img src=x>$",
        '```"><img src=x>\n</pre>\n\n<img src=x>\n```\n```mermaid\ngraph\n```',
        "<div>\r\r<img src=x>\u2028\u2028<img src=x>\x0c\x0c<img src=x></div>",
        '![](data:image/png;base64,AA"onerror="alert(1))',
        "$\\href{javascript:alert(1)}{x}$",
        "[" * 30_000 + "<img src=x>",
    ],
    ids=range(10),
)
def test_nothing_in_an_answer_is_live(text):
    page = rendered(inert_markdown(Prose(text, {"a": {'image/png"onerror="x': "AA"}})))
    for shown in (page, rendered(inert_markdown(Prose(text)))):
        assert not shown(["a", "img", "script"]) and not shown(class_="mermaid")
        assert "\\href" not in shown.get_text()


@pytest.mark.parametrize("text", ["`j<i`", "$j<i$", "j<i and i>j & more", "x[i](j)"])
def test_code_and_formulas_are_not_garbled(text):
    for rest in ("", " <b>"):
        shown = rendered(inert_markdown(Prose(text + rest))).get_text().strip()
        assert shown == text.strip("`").replace("[i](", "i (") + rest
