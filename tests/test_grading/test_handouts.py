"""What `release` hands out, and what it keeps back."""

import json
import shutil
import zipfile

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from gptcourse.grading.release import release_chapters
from gptref import CourseError
from terms import FOUR, THREE, TWO, WRITTEN, Term, graded, hidden_test, perfect, place


def put(term, name, text="x", chapter=TWO):
    path = term.course / "source" / chapter / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def add(term, *cells, chapter=TWO):
    term.edit(lambda existing: existing.extend(cells), chapter)


def other_files(term):
    """Besides the notebooks: those in the zip, which nbgrader's exchange must hand out too."""
    with zipfile.ZipFile(term.course / "handout.zip") as archive:
        names = sorted({*archive.namelist()} - {f"{TWO}.ipynb", f"{THREE}.ipynb"})
    assert in_release_folder(term) == names
    return names


def in_release_folder(term):
    folder = term.course / "release" / TWO
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != f"{TWO}.ipynb"]
    return sorted(path.relative_to(folder).as_posix() for path in paths)


@pytest.mark.parametrize("name", ["Teaching [Fall 2026]", "50% of a?b#c {x} %41 é"])
def test_a_course_works_below_any_folder(term, name):
    if "?" in name and not (term.folder / "a").as_posix().startswith("/"):
        pytest.skip("Windows allows no ? in a name")
    before = term.handout()
    moved = Term(term.folder, course=f"{name}/moved")
    shutil.copytree(term.course, moved.course)
    moved.release()
    new = Term(term.folder, course=f"{name}/new")
    new.release("02")
    for each in (moved, new):
        assert each.handout() == before
        each.grade({f"ann/{TWO}.ipynb": perfect()})
        assert each.column() == {"ann": "7"} and each.in_gradebook("ann", "check-LayerNorm")[0] == 3
    assert sorted(path.name for path in (term.folder / name).iterdir()) == ["moved", "new"]


def test_a_file_goes_out_only_if_it_is_named_or_listed(term):
    public = ["data.csv", "helper.py", "my figure.png", "more/a.txt", "tools/norms.py"]
    private = ["answers", "data.csv.bak", "expected.csv", "key.py", "my_gpt.py", "old/data.csv"]
    private += ["figure.png", "test.csv"]
    for name in public + private:
        put(term, name)
    source = term.course / "source" / TWO / f"{TWO}.ipynb"
    for name in (f"{TWO}.ipynb.bak", "solved.ipynb"):
        shutil.copyfile(source, source.with_name(name))
    add(
        term,
        new_markdown_cell("Check your answers against data.csv. ![](my%20figure.png)"),
        new_code_cell("import os, helper\nfrom tools import norms  # Not allowed: import key"),
        new_code_cell("color = '#fff'  # The hidden test compares it with expected.csv"),
        new_code_cell("parts['answers'] = 'train+test.csv', 'my figure.png'"),
        hidden_test("secret", "import key\nopen('expected.csv')"),
    )
    term.declare(under="files", line='"02" = ["more/"]')
    summary = term.release()
    assert other_files(term) == sorted(public)
    going, staying = (line for line in summary.splitlines() if f"{TWO}: " in line)
    assert all(name in going for name in public)
    assert all(name in staying for name in [*private, f"{TWO}.ipynb.bak", "solved.ipynb"])


def test_stock_nbgrader_leaves_no_private_file_for_the_exchange(term):
    put(term, "key.txt")
    put(term, "data.csv")
    add(term, new_code_cell("open('data.csv')"))
    term.generate()
    assert in_release_folder(term) == ["data.csv"]


def test_a_file_that_is_only_in_the_release_folder_is_moved_and_not_lost(term):
    (term.course / "release" / TWO / "key.txt").write_text("mine")
    term.release()
    assert other_files(term) == []
    assert (term.course / "withheld" / TWO / "key.txt").read_text() == "mine"


@pytest.mark.parametrize("second", ["data.csv", "Data.csv"])
def test_two_files_of_one_name_are_refused_unless_they_are_the_same(term, second):
    for chapter, name in [(TWO, "data.csv"), (THREE, second)]:
        put(term, name, chapter, chapter)
        add(term, new_code_cell(f"open('{name}')"), chapter=chapter)
    with pytest.raises(CourseError, match="Rename one"):
        term.release("02,03", "Week 2")
    assert not (term.course / "handouts").exists()
    put(term, second, TWO, THREE)
    term.release(assignment="Week 2")
    assert "data.csv" in term.handed_out("handouts/Week 2.zip")


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('"02" = ["absent.csv"]', "has no such file"),
        ('"02" = ["../03_feed_forward"]', "has no such file"),
        ('"02" = "data.csv"', "needs a list"),
        ('"week" = ["data.csv"]', "must be a chapter"),
        ('"02" = ["copy.bak"]', "holds `### BEGIN SOLUTION"),
    ],
)
def test_a_line_under_files_that_cannot_be_meant_is_refused(term, line, told):
    put(term, "copy.bak", (term.course / "source" / TWO / f"{TWO}.ipynb").read_text("utf-8"))
    term.declare(under="files", line=line)
    with pytest.raises(CourseError, match=told):
        term.release()
    assert other_files(term) == []


@pytest.mark.parametrize(
    "source",
    [
        "### BEGIN HIDDEN TEST\nassert x == 7\n### END HIDDEN TEST",
        "# begin solution\nx = 7\n# end solution",
        "### BEGIN HIDDEN_TESTS\nassert x == 7",
    ],
)
def test_a_misspelt_delimiter_is_refused(term, source):
    before = term.handout()
    add(term, graded("mine", source, 1))
    with pytest.raises(CourseError, match="still holds"):
        term.release()
    assert term.handout() == before


def test_a_solved_notebook_in_the_release_folder_is_replaced(term):
    before = term.handout()
    name = f"{TWO}/{TWO}.ipynb"
    shutil.copyfile(term.course / "source" / name, term.course / "release" / name)
    term.release()
    assert term.handout() == before


def test_what_a_model_answer_leaves_behind_does_not_go_out(term):
    path = term.course / "source" / TWO / f"{TWO}.ipynb"
    notebook = json.loads(path.read_bytes())
    notebook["metadata"]["widgets"] = {"state": "SECRET"}
    answer = notebook["cells"][place(notebook["cells"], WRITTEN[TWO])]
    answer["attachments"] = {"proof.png": {"image/png": "SECRET"}}
    notebook["cells"][0].update(source="![](attachment:a%20b.png)")
    notebook["cells"][0]["metadata"]["notes"] = "SECRET"
    notebook["cells"][0]["attachments"] = {"a b.png": {"image/png": "PUBLIC"}}
    path.write_text(json.dumps(notebook))
    term.release()
    assert b"SECRET" not in term.handout() and b"PUBLIC" in term.handout()


def test_a_bare_release_refreshes_what_has_gone_out(term):
    term.edit(lambda cells: cells[0].update(source="# My title"))
    assert "No new chapter" in term.release()
    assert term.handed_out() == [TWO, THREE] and b"# My title" in term.handout()


def test_a_bare_release_of_next_years_course_hands_out_nothing(term):
    term.release("02", "Week 2")
    next_year = Term(term.folder, course="next-year")
    next_year.course.mkdir()
    shutil.copy(term.course / "course.toml", next_year.course)
    with pytest.raises(CourseError, match='--assignment "Week 2"'):
        next_year.release()
    assert not (next_year.course / "handout.zip").exists()


def test_grade_names_an_autograder_whose_credit_is_out_of_date(term):
    release_chapters(term.course, "02", gradescope=True)
    assert "other credit" not in term.grade({f"ann/{TWO}.ipynb": perfect()})
    term.declare(under="credit", line="forgive_helpers = true")
    assert "other credit" in term.grade()
    term.release()
    assert "other credit" not in term.grade()


def test_a_chapter_that_was_only_graded_keeps_no_private_file_for_the_exchange(term):
    term.grade({f"ann/{FOUR}.ipynb": perfect(FOUR)})
    put(term, "key.txt", chapter=FOUR)
    left_by_an_earlier_release = term.course / "release" / FOUR / "key.txt"
    left_by_an_earlier_release.write_text("x")
    term.release()
    assert not left_by_an_earlier_release.exists()
