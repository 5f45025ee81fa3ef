"""What formgrader's pages hold, and what becomes of a mark that is saved from an outdated one."""

from urllib.parse import quote

import pytest
from nbgrader.converters import GenerateFeedback
from nbgrader.coursedir import CourseDirectory
from sqlalchemy import create_engine, text

from gptcourse.grading.formgrader.gradebook import PATIENCE, patient
from gptcourse.grading.nbgrader_config import course_config
from gptcourse.sandbox.job import WITHHELD, Verdict
from terms import TWO, WRITTEN, place, worked

FILE = f"ann/{TWO}.ipynb"
CELL = WRITTEN[TWO]


def open_page(term, student="ann", cell=CELL):
    """Returns what saves a mark from that page. Like formgrader, it knows only the row's id."""
    with term.nbgrader() as book:
        row = book.find_grade(cell, TWO, TWO, student).id
    statement = "update grade set manual_score = ?, needs_manual_grade = 0 where id = ?"
    return lambda score: term.sql(statement, score, row)


def for_the_marker(term, student):
    return "\n".join(c.source for c in term.page(student).cells if "For the marker" in c.source)


@pytest.mark.lengthy
class TestAnOutdatedPage:
    def test_its_mark_is_kept_for_the_answer_that_it_showed(self, term):
        term.release("02", "Week 2")
        term.grade({FILE: worked(written="One.")}, assignment="Week 2")
        save = open_page(term)
        for answer in ("Two.", "Three."):
            term.grade({FILE: worked(written=answer)}, assignment="Week 2")
        save(1.5)
        term.grade()
        assert term.row("ann", "written_score", "status") == ("1.5", "flagged")
        assert "The mark was given to:**\n\n> One." in term.page("ann").cells[0].source
        open_page(term)(2)
        term.grade()
        assert term.row("ann", "written_score", "status") == ("2", "graded")
        with term.nbgrader() as book:  # The retired rows count towards nothing.
            assert book.average_notebook_written_score(TWO, TWO) == 2
            assert book.find_submission(TWO, "ann").score == 9

    def test_its_mark_on_an_answer_that_has_not_changed_simply_counts(self, term):
        term.release("02", "Week 2")
        term.grade({FILE: worked(wrong=["LayerNorm"])}, assignment="Week 2")
        save = open_page(term)
        term.grade({FILE: worked()}, assignment="Week 2")
        save(1)
        term.grade()
        assert term.row("ann", "total", "status") == ("8", "graded")

    @pytest.mark.parametrize(("points", "share"), [(4, "3"), (1, "0.75")])
    def test_its_mark_is_flagged_if_the_points_have_changed(self, term, points, share):
        term.grade({FILE: worked()})
        save = open_page(term)
        term.set_points(CELL, points)
        term.release("02")
        save(1.5)
        term.grade()
        assert term.row("ann", "written_score", "status") == (share, "flagged")
        assert f"1.5 of 2, or of {points}" in term.row("ann", "notes")[0]

    def test_its_mark_follows_a_student_who_has_been_renamed(self, term):
        term.grade({FILE: worked()})
        save = open_page(term)
        term.declare(under="same", line='"ann" = "doeann_101"')
        term.grade({f"doeann_101_7001_{TWO}.ipynb": worked()})
        [student] = term.rows()
        assert student != "ann"
        save(1)
        term.grade()
        assert term.row(student, "total") == ("8",)


def replace_question(term, question, rubric):
    def change(cells):
        cells[place(cells, CELL) - 1].source = f"## Written answer\n\n{question}"
        cells[place(cells, CELL)].source = rubric

    term.edit(change)


@pytest.mark.lengthy
def test_an_answer_is_shown_with_the_rubric_of_the_question_that_was_asked(term):
    files = {"stock/x.ipynb": worked()}
    term.grade(files)
    stock_rubric = for_the_marker(term, "stock").partition("\n")[2]
    for name in ("second", "third"):
        replace_question(term, f"What is the {name} reason?", f"The {name} rubric.")
        term.release("02")
        files[f"{name}/x.ipynb"] = worked(edition=term.handout())
    replace_question(term, "What has not been released?", "The fourth rubric.")
    term.grade(files)
    assert for_the_marker(term, "stock").endswith(f"earlier wording.**\n{stock_rubric}")
    assert for_the_marker(term, "second").endswith("earlier wording.**\n> \n> The second rubric.")
    assert for_the_marker(term, "third").endswith("model answer.**\n> \n> The third rubric.")
    (term.course / "gradebook.db").unlink()
    term.grade()
    assert "no model answer for the earlier wording" in for_the_marker(term, "second")


@pytest.mark.lengthy
def test_a_hidden_tests_error_is_shown_to_the_marker_and_left_out_of_stock_feedback(term):
    submit = term.executor.submit

    def failing_a_hidden_test(*job):
        future = submit(*job)
        error = "AssertionError: <script>\n\n DESIRED: 4722432"
        future.result().verdicts["check-LayerNorm"] = Verdict(
            False, WITHHELD, private_message=error
        )
        return future

    term.executor.submit = failing_a_hidden_test
    term.grade({FILE: worked()})
    shown = for_the_marker(term, "ann")
    assert "DESIRED: 4722432" in shown and "&lt;script&gt;" in shown
    config = course_config(term.course)
    directory = CourseDirectory(config=config, assignment_id=TWO)
    GenerateFeedback(coursedir=directory, config=config).start()
    feedback = term.feedback(f"ann/{TWO}/{TWO}.html")
    assert WITHHELD in feedback and "4722432" not in feedback


def test_a_gradebook_whose_path_is_escaped_is_waited_for(tmp_path):
    path = tmp_path / "Teaching [Fall 2026] 100% #1" / "gradebook.db"
    path.parent.mkdir()
    engine = create_engine(patient(f"sqlite:///{quote(path.as_posix())}"))
    with engine.connect() as db:
        assert db.scalar(text("pragma busy_timeout")) == 1000 * PATIENCE
    engine.dispose()
    assert path.exists()
