"""What the report and the feedback say, where a person could be misled or left stuck."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_markdown_cell

from lab import browsing
from terms import TWO, answering, graded, perfect, solution, worked


def test_an_unreadable_submission_has_next_steps_and_checked_is_not_one(term):
    term.grade({f"ann/{TWO}.pdf": b"%PDF", f"bo/{TWO}.ipynb": perfect()})
    report = term.report()
    assert "2 students and 2 notebooks: 1 unreadable, 1 graded." in report
    assert "`emailed/ann/`" in report and "[checked]" not in report
    term.declare(under="checked", line=f'"{term.column("handin")["ann"]}" = "seen"')
    assert "there is no grade to accept" in term.grade()
    term.follow(report)
    term.grade()
    assert term.column() == {"bo": "7"}


def test_an_exercise_worth_no_points_still_shows_whether_it_passes(term):
    term.edit(lambda cells: cells.extend([graded("no", "assert 0", 0), graded("yes", "x = 1", 0)]))
    term.release()
    with ThreadPoolExecutor(1) as term.executor:
        term.grade({f"ann/{TWO}.ipynb": answering(term.handout())})
    failing, passing = BeautifulSoup(term.feedback("ann.html"), "html.parser")(class_="box")[-2:]
    assert "fail" in failing["class"] and "does not pass" in failing.text
    assert "pass" in passing["class"]


def test_no_word_in_a_students_table_is_broken_on_a_phone(term, chromium):
    words = ["normalization", "statistics", "independently", "representation", "autoregressive"]
    table = "\n".join("|".join(row) for row in [words, ["---"] * 5, words])
    term.grade({f"ann/{TWO}.ipynb": worked(written=table)})
    lines_of_each_cell = """() => [...document.querySelectorAll('.said td')].map(cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    with browsing(chromium, "about:blank", notebook=False) as browser:
        browser.page.set_viewport_size({"width": 390, "height": 800})
        browser.page.goto((term.course / "feedback" / "ann.html").as_uri())
        assert browser.page.evaluate(lines_of_each_cell) == [1] * 5
        assert browser.page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("kind", ["code", "task", "written"])
def test_an_old_answer_is_shown_with_the_question_that_it_answers(term, kind):
    def cells_for(topic):
        text = f"### Mine\n\nExplain {topic}.\n\n```python\n# A comment.\ny = 1\n```"
        if kind == "task":
            return [graded("mine", text, 1, task=True, kind=new_markdown_cell)]
        answer = solution("mine", f"model = '{topic}'", 1)
        if kind == "written":
            answer = graded("mine", f"Model {topic}.", 1, solution=True, kind=new_markdown_cell)
        return [new_markdown_cell(text), answer]

    def replace_the_question(cells):
        for cell, new in zip(reversed(cells), reversed(cells_for("bananas")), strict=False):
            cell.source = new.source

    term.edit(lambda cells: cells.extend(cells_for("apples")))
    term.release()
    answers = {} if kind == "task" else {"mine": "my_answer = 1"}
    work = answering(term.handout(), **answers)
    term.edit(replace_the_question)
    term.release()
    term.grade({f"ann/{TWO}.ipynb": work, f"bo/{TWO}.ipynb": answering(term.handout(), **answers)})
    assert term.column("status") == {"ann": "flagged", "bo": "graded"}
    assert "Explain apples" in term.feedback("ann.html") and "banana" not in term.feedback(
        "ann.html"
    )
    assert "Explain bananas" in term.feedback("bo.html")
    for_markers = "".join(c.source for c in term.page("ann").cells if "marker" in c.source)
    assert "bananas" not in for_markers and (kind == "task" or "apples" in for_markers)
