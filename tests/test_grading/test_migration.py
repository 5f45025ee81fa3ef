"""A course folder that commit 4eb9c47 graded, and that was marked there. See format_1/make.py."""

import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gptcourse.grading.formgrader import gradebook
from support import read_csv
from terms import THREE, TWO, Term, worked

DOWNLOADS = ["canvas", "moodle", "blackboard", "folders"]
COLUMN = "02 Layer norm (7)"
MARKS = (
    "select student_id, c.name, auto_score, manual_score, extra_credit from grade g, base_cell c, "
    "submitted_notebook n, submitted_assignment s where g.cell_id = c.id and g.notebook_id = n.id "
    "and n.assignment_id = s.id order by 1, 2"
)
COMMENTS = "select manual_comment from comment where manual_comment is not null order by 1"


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).parent / "format_1" / "course.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with ThreadPoolExecutor(2) as executor:
        yield Term(tmp_path, executor)


def state(term, columns):
    rows = [{c: row[c] for c in columns} for row in read_csv(term.course / "grades.csv")]
    # Format 1 took names only from a roster.
    rows = [row | {"name": ""} if row["name"] in row["student"] else row for row in rows]
    return rows, term.sql(MARKS), term.sql(COMMENTS)


@pytest.mark.sample
@pytest.mark.kernel
def test_it_opens_whole_and_its_downloads_regrade_to_the_same(old):
    columns = list(read_csv(old.course / "grades.csv")[0])
    before = state(old, columns)
    assert len(before[0]) == 17 and len(before[2]) == 2
    for _ in range(2):
        assert "No earlier grade changed" in old.grade()
        assert state(old, columns)[0] == before[0] and state(old, columns) == before
    assert "Nearly." in (old.course / "feedback" / "kimbo_102.html").read_text("utf-8")
    assert "mine\n" in [
        o.get("text") for c in old.page("doejane_101").cells for o in c.get("outputs", [])
    ]
    assert len([*old.course.glob("records-format-1/*/*.json")]) == 13
    for name in DOWNLOADS:
        assert "No earlier grade changed" in old.grade(old.folder / f"{name}.zip")
        assert state(old, columns) == before


@pytest.mark.kernel
def test_a_student_whom_it_misread_takes_their_mark_along(old):
    summary = old.grade(old.folder / "late.zip")
    assert old.row("j_smith", "total", "status") == ("8", "graded") and "smith" not in old.rows()
    assert "smith, 02_layernorm: 8 of 9, late -> nothing" in summary


@pytest.mark.kernel
def test_its_marks_are_known_to_be_for_the_answers_of_that_time(old):
    same = {f"doejane_101_900010_{TWO}.ipynb": worked()}
    old.grade(same | {f"kimbo_102_900011_{THREE}.ipynb": worked(THREE)})
    assert old.row("doejane_101", "total", "status") == ("9", "graded")
    assert "check-gelu has changed since" in old.row("kimbo_102", "notes", chapter=THREE)[0]


@pytest.mark.kernel
def test_what_it_wrote_into_the_lms_can_still_be_replaced(old):
    old.mark("doejane_101", 1)
    uploaded = (old.course / "lms-grades.csv").read_text().replace(",A,9", ",A,11")
    assert "9 of 9 -> 8 of 9" in old.grade(lms=uploaded)
    assert old.filled(COLUMN) == ["18", "16", "11"]


@pytest.mark.kernel
def test_a_kill_during_the_migration_loses_nothing(old, monkeypatch):
    columns = list(read_csv(old.course / "grades.csv")[0])
    before = state(old, columns)
    for owner, step in [(gradebook.Gradebook, "apply"), (Path, "rmdir")]:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(owner, step, lambda *_: 1 / 0)
            old.grade()
    assert "No earlier grade changed" in old.grade() and state(old, columns) == before
