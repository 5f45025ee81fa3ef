"""What the report and the feedback say, where a person could be misled or left stuck."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup

from lab import browsing
from terms import TWO, answering, graded, perfect, worked

pytestmark = pytest.mark.heavy


def test_an_unreadable_submission_has_next_steps_and_checked_is_not_one(term):
    term.grade({f"ann/{TWO}.pdf": b"%PDF", f"bo/{TWO}.ipynb": perfect()})
    report = term.report()
    assert "2 notebooks of 2 students: 1 unreadable, 1 graded." in report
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
