"""A course folder that commit 6faa12b graded, and that was marked there. See format_2/make.py."""

import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gptcourse.grading.marking_sheets import command as marking
from gptcourse.sandbox.job import Verdict
from support import read_csv
from terms import THREE, TWO, Canned, Term, perfect

BY_HAND = (
    "select student_id, c.name, manual_score, extra_credit from grade g, base_cell c, "
    "submitted_notebook n, submitted_assignment s where g.cell_id = c.id and g.notebook_id = n.id "
    "and n.assignment_id = s.id order by 1, 2"
)
COMMENTS = (
    "select manual_comment from comment where manual_comment is not null "
    "and notebook_id is not null order by 1"
)


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).parent / "format_2" / "course.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with ThreadPoolExecutor(2) as executor:
        yield Term(tmp_path, executor)


def rows(term):
    return {(row["student"], row["chapter"]): row for row in read_csv(term.course / "grades.csv")}


def feedback(term):
    return "".join(path.read_text("utf-8") for path in term.course.glob("feedback/**/*.html"))


@pytest.mark.kernel
@pytest.mark.sample
def test_it_opens_with_the_same_grades_but_for_a_correction_that_is_reported(old):
    expected, marks, comments = rows(old), old.sql(BY_HAND), old.sql(COMMENTS)
    assert len(expected) == 10 and len(comments) == 4
    # Bo's test ends in a numpy 0, which got full marks. Cy's last mark was only in the gradebook.
    expected["bkim", TWO] |= {"auto_score": "7", "total": "8.25"}
    expected["croe", TWO] |= {"written_score": "2", "total": "9.6", "late_penalty": "2.4"}
    summary = old.grade()
    assert "2 earlier grades changed" in summary
    assert f"bkim, {TWO}: 10.25 of 12 -> 8.25 of 12 (run again" in summary
    for download in [
        None,
        *zip(sorted(old.folder.glob("*.zip")), ["Week 2", "Week 3"], strict=True),
    ]:
        path, name = download or (None, None)
        assert "No earlier grade changed" in old.grade(path, assignment=name)
        assert (rows(old), old.sql(BY_HAND), old.sql(COMMENTS)) == (expected, marks, comments)
    assert json.loads((old.course / "records" / "course.json").read_bytes())["format"] == 3


def test_what_it_told_students_in_error_is_withheld_even_before_anything_runs_again(old):
    assert "4722432" in feedback(old).replace("n = 4722432", "") and "may reach" in feedback(old)
    marking.read(old.course, [old.folder / "marks.csv"])
    assert "4722432" not in feedback(old) + (old.course / "lesson.html").read_text("utf-8")
    assert "may reach" not in feedback(old) and "may reach" in old.report()


def test_its_answer_key_leaves_the_handouts(old):
    assert "key.txt" in old.handed_out("handouts/Week 2.zip")
    assert f"Staying private beside {TWO}: key.txt" in old.release()
    assert old.handed_out("handouts/Week 2.zip") == [TWO]
    assert not (old.course / "release" / TWO / "key.txt").exists()


def test_its_groups_stay_as_they_were(old):
    roster = (old.course / "roster.csv").read_text()
    roster = roster.replace("Kim,Pair A", "Kim,Pair B").replace("Roe,Pair B", "Roe,Pair A")
    again = {f"Week 3_adoe_attempt_2026-03-09-09-30-00_{THREE}.ipynb": perfect(THREE)}
    old.grade(again, roster, assignment="Week 3")
    late = old.column("late", THREE)
    assert (late["adoe"], late["bkim"], late["croe"]) == ("late", "late", "")


@pytest.mark.kernel
def test_an_answer_that_only_passed_with_more_time_is_held_and_not_failed(old):
    class Slow(Canned):
        def submit(self, run_job, job):
            future = super().submit(run_job, job)
            future.result().verdicts["check-gelu"] = Verdict.failing("stopped", "")
            return future

    old.executor = Slow()
    old.grade(lms=old.course / "lms-grades.csv", assignment="Week 3")
    assert "old limits were not recorded" in old.row("adoe", "notes", chapter=THREE)[0]
    assert old.filled("Week 3")[1] == "93.75"
