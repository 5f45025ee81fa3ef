import os
import shutil

import nbformat
import pytest

from accidents import NAME, accidents
from gptcourse.grading.common.file_names import student_id
from gptcourse.grading.ledger.store import Ledger
from support import ROOT, grades, hand_in, read_csv, run

pytestmark = pytest.mark.kernel

ACCIDENTS = {k: v for k, v in accidents().items() if os.name != "nt" or "<" not in k}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """All the accidents, graded as one batch by the command itself."""
    folder = tmp_path_factory.mktemp("accidents")
    for student, accident in ACCIDENTS.items():
        hand_in(folder / "in", student, accident.content, accident.filename)
    result = run("grade", folder / "in", "--course", folder / "course", "--time-limit", 5)
    assert result.returncode == 0 and len(result.stdout.splitlines()) <= 7, result.stderr
    return folder / "course"


def row_of(course, student):
    return grades(course)["'" * student.startswith("=") + student]


@pytest.mark.parametrize("student", ACCIDENTS)
def test_an_accident_gets_its_marks_in_the_batch_and_alone(course, student, grade, term, tmp_path):
    accident, row = ACCIDENTS[student], row_of(course, student)
    score = "" if accident.score is None else str(accident.score)
    assert (row["chapter"], row["auto_score"], row["auto_max"]) == (NAME, score, "7")
    assert row["status"] == accident.status and accident.note in row["notes"], row["notes"]
    assert row["written_score"] == ("0" if student == "untouched" else "")
    assert (course.parent / "in" / student / accident.filename).read_bytes() == accident.content

    shutil.copy(course / "grading_seed.txt", term.course)
    grade(
        hand_in(tmp_path / "in", student, accident.content, accident.filename), tmp_path / "course"
    )
    alone = row_of(tmp_path / "course", student)
    assert (alone["auto_score"], alone["status"]) == (score, accident.status)


def test_graded_notebooks_are_valid_small_and_hold_the_students_own_cells(course):
    for path in course.glob("autograded/*/*/*.ipynb"):
        blank = ROOT / "chapters" / path.name
        assert path.stat().st_size - blank.stat().st_size < 50_000
        nbformat.validate(nbformat.read(path, 4))
    assert "def spread" in next(course.glob("autograded/helpers/*/*.ipynb")).read_text()
    assert "[output cut]" in next(course.glob("autograded/prints-50mb/*/*.ipynb")).read_text()


def test_every_cause_in_the_report_is_listed(course):
    verdicts = [
        v for a in Ledger(course).attempts() if a.result for v in a.result.verdicts.values()
    ]
    causes = {cause for verdict in verdicts for cause in verdict.causes}
    listed = set((ROOT / "tests" / "cause_ids.txt").read_text().split())
    assert {"stopped", "not-defined", "patches-checker"} <= causes <= listed


def test_every_file_that_was_not_graded_is_listed(course):
    listed = {row["file"].split("/")[0] for row in read_csv(course / "not-graded.csv")}
    assert listed == {s for s, a in ACCIDENTS.items() if a.score is None} | {"zipped"}


def test_the_pages_hold_diagnoses_and_nothing_live(course):
    paths = [*course.glob("*.html"), *course.glob("feedback/*.html")]
    pages = {path.stem: path.read_text("utf-8") for path in paths}
    assert pages.keys() == {"report", "lesson", *map(student_id, ACCIDENTS)}
    assert "as if eps were always 1e-5, even when the caller chooses" in pages["wrong"]
    assert ">layer_norm(x, self.scale, self.shift)</mark>" in pages["wrong"]
    assert "It would see later tokens." in pages["no-ids"]
    assert "eps-not-passed" in pages["report"]
    for path in course.rglob("*.html"):
        page = path.read_text("utf-8")
        assert not any(text in page for text in ("<script", "<img", "://", "Rubric"))
        # The lesson shows the catalogue's wrong lines, which are like the reference's.
        assert "torch.sqrt(" not in page or path.name == "lesson.html"
