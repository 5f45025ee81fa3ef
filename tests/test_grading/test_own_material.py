"""An instructor's own cells, edits and assignments, and the handouts that carry them."""

import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from nbgrader.converters import base

from gptcheck.notebooks.grade_ids import POINTS
from gptref import CourseError
from support import invoke, read_csv, run, save
from terms import (
    THREE,
    TWO,
    WRITTEN,
    Term,
    answering,
    blank,
    graded,
    perfect,
    place,
    solution,
    worked,
)

FILE = f"{TWO}.ipynb"


OWN_CELLS = [
    new_code_cell("def double(x): return 2 * x"),
    graded("data", "from helper import ONE\nSIZE = ONE * int(open('size.txt').read())"),
    solution("guess", "guess = 3"),
    graded("partly", "assert double(SIZE) == 10\nguess", 4),
    solution("again", "guess = 'other'"),
    graded("later", "### BEGIN HIDDEN TESTS\nassert guess == 'other'\n### END HIDDEN TESTS", 1),
    graded("noisy", "import sys\nif guess == 'noise': print('!', file=sys.stderr)\n0;", 2),
    graded("magic", "%time pass\ntorch.tensor(0.0);", 1),
    graded("both", 'check("layer_norm", layer_norm)\nassert guess', 1),
    solution("essay", "print('a plot')", 5),
    graded("tidy", "Keep the notebook tidy.", 1, task=True, kind=new_markdown_cell),
]


@pytest.fixture(scope="module")
def extended(tmp_path_factory, released_course):
    """A course whose chapter 02 has every kind of nbgrader cell, graded by both graders."""
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(released_course, folder / "course")
    with ThreadPoolExecutor(2) as executor:
        term = Term(folder, executor)
        term.edit(lambda cells: cells.extend(OWN_CELLS))
        (term.course / "source" / TWO / "size.txt").write_text("5")
        (term.course / "source" / TWO / "helper.py").write_text("ONE = 1")
        term.release("02")
        edition = term.handout()
        students = {
            "ann": answering(edition, guess="guess = 3", again="guess = 'other'", essay="mine = 1"),
            "bo": answering(edition, guess="guess = 0.5", again="guess = 'noise'", data="SIZE = 1"),
            "cy": edition,
        }
        shutil.copytree(term.course, folder / "stock")
        for student, content in students.items():
            (folder / "stock" / "submitted" / student / TWO).mkdir(parents=True)
            (folder / "stock" / "submitted" / student / TWO / FILE).write_bytes(content)
        assert run("autograde", TWO, cwd=folder / "stock", module="nbgrader").returncode == 0
        term.grade(folder / "stock" / "submitted")
        yield term


@pytest.mark.kernel
def test_the_instructors_cells_score_as_in_stock_nbgrader(extended):
    query = (
        "select student_id, c.name, auto_score from grade g, base_cell c, submitted_notebook n, "
        "submitted_assignment s where g.cell_id = c.id and g.notebook_id = n.id "
        "and n.assignment_id = s.id order by 1, 2"
    )
    stock = Term(extended.folder)
    stock.course = extended.folder / "stock"
    assert extended.sql(query) == stock.sql(query)
    assert extended.column("auto_score") == {"ann": "15", "bo": "9.5", "cy": "1"}
    assert extended.row("ann", "auto_max", "written_max", "status") == ("16", "8", "graded")


@pytest.mark.kernel
def test_code_for_a_person_to_mark_is_shown_and_queued(extended):
    assert "mine = 1" in [cell.source for cell in extended.page("ann").cells]
    assert extended.in_gradebook("ann", "essay") == (None, None, True)
    assert extended.in_gradebook("bo", "essay") == (0, None, False)


@pytest.mark.kernel
def test_own_cells_are_found_by_their_place_and_keep_their_plots(extended, tmp_path):
    term = Term(tmp_path, extended.executor)
    shutil.copytree(extended.course, term.course)
    notebook = json.loads(answering(term.handout(), again="guess = 'other'", essay="plot()"))
    plot = {"output_type": "display_data", "data": {"image/png": "AAAA"}, "metadata": {}}
    notebook["cells"][-2]["outputs"] = [plot]
    for cell in notebook["cells"]:
        cell.update(metadata={}, id="x")
    term.grade({f"di/{FILE}": json.dumps(notebook)})
    assert term.in_gradebook("di", "later")[0] == 1 and term.in_gradebook("di", "essay")[2]
    assert plot in next(c for c in term.page("di").cells if c.source == "plot()").outputs


@pytest.mark.kernel
def test_a_changed_test_is_applied_without_the_download(extended):
    extended.edit(lambda cells: cells[-6].update(source="assert guess == 'noise'"))
    assert "do not count until" in extended.grade()
    extended.release("02")
    assert "Ran 3 earlier submissions again" in extended.grade()
    assert extended.column("auto_score") == {"ann": "14", "bo": "10.5", "cy": "1"}


@pytest.mark.parametrize("is_unzipped", [True, False])
def test_check_and_reset_go_by_the_handouts_edition(term, tmp_path, is_unzipped):
    term.set_points("check-LayerNorm", 5)
    term.edit(
        lambda cells: cells.extend([solution("x", "x = 1"), graded("is-x", "assert x == 1", 2)])
    )
    term.release("02", "Week 2")
    work, handout = tmp_path / "my-work", term.course / "handouts" / "Week 2.zip"
    if is_unzipped:
        shutil.unpack_archive(handout, work)
    else:
        invoke("start", work, "--no-lab")
        assert (
            f"From the handout: {TWO}"
            in invoke("start", work, "--no-lab", "--handout", handout).stdout
        )
    (work / FILE).write_bytes(answering((work / FILE).read_bytes(), x="x = 1"))
    result = invoke("check", work / FILE)
    assert "11 of 11 automatic points" in result.stdout and result.exit_code == 0
    assert "changed" not in invoke("start", work, "--no-lab").stdout
    invoke("reset", "02", work)
    assert nbformat.read(work / FILE, 4).cells == nbformat.reads(term.handout().decode(), 4).cells


def test_a_handout_overwrites_no_work_until_it_is_asked_to_move_it(term, tmp_path):
    work = tmp_path / "my-work"
    invoke("start", work, "--no-lab", "--handout", term.course / "handout.zip")
    (work / FILE).write_bytes(worked())
    (work / "notes.txt").write_text("mine")
    (term.course / "source" / THREE / "notes.txt").write_text("theirs")
    term.declare(under="files", line='"03" = ["notes.txt"]')
    for chapter, cell in [(TWO, "check-LayerNorm"), (THREE, "check-gelu")]:
        term.set_points(cell, 9, chapter)
    term.release("02,03")
    told = invoke("start", work, "--no-lab", "--handout", term.course / "handout.zip").stdout
    assert f"Kept your own {TWO}, notes.txt" in told and f"has changed {TWO} since" in told
    assert (work / FILE).read_bytes() == worked() and (work / "notes.txt").read_text() == "mine"
    assert '"points": 9' in (work / f"{THREE}.ipynb").read_text("utf-8")
    invoke("start", work, "--no-lab", "--update")
    assert "13 of 13" in invoke("check", work / FILE).stdout
    assert "changed" not in invoke("start", work, "--no-lab").stdout


def test_a_zip_that_is_no_handout_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    result = invoke("start", tmp_path / "work", "--handout", tmp_path / "a.zip")
    assert "holds no chapter" in result.stderr and not (tmp_path / "work").exists()


@pytest.mark.parametrize("cell", ["softmax", "answer-softmax"])
@pytest.mark.parametrize("is_in_the_course", [True, False])
def test_an_exam_of_their_own_is_no_chapter(term, cell, is_in_the_course):
    cells = [graded(cell, "def softmax(x): return x", solution=True), graded("t", "softmax(1)", 2)]
    exam = new_notebook(cells=cells, metadata=json.loads(blank())["metadata"])
    if is_in_the_course:
        save(exam, term.course / "source" / "exam" / "exam.ipynb")
        term.generate("exam")
    term.grade({"ann/exam.ipynb": json.dumps(exam), f"ann/{FILE}": perfect()})
    term.release("02")
    assert (
        term.handed_out() == [TWO, THREE] and not (term.course / "source" / "05_attention").exists()
    )
    assert ("your own assignment" in term.not_graded()["ann/exam.ipynb"]) == is_in_the_course


def test_answers_pasted_into_an_empty_notebook_are_still_their_chapter(term):
    cells = [cell for cell in json.loads(perfect())["cells"] if cell["id"].startswith("answer")]
    bare = new_notebook(cells=[new_code_cell(cell["source"]) for cell in cells])
    term.grade({"ann/Untitled.ipynb": json.dumps(bare)})
    assert term.row("ann", "auto_score") == ("7",)


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("has_metadata", [True, False])
def test_an_answer_to_a_question_since_reworded_is_found_and_flagged(
    term, is_renamed, has_metadata
):
    def reword(cells):
        at = place(cells, WRITTEN[TWO])
        cells[at - 1].source = "### Written question\n\nWhy is eps needed?"
        cells[at].metadata.nbgrader.grade_id = "written-eps" if is_renamed else WRITTEN[TWO]

    def strip(cells):
        for cell in cells if not has_metadata else ():
            cell.update(metadata={}, id="x")

    term.edit(reword)
    assert f"Your edits to {TWO}" in term.release("02")
    new = worked(edition=term.handout(), written="To divide safely.")
    term.grade({f"ann/{FILE}": worked(change=strip), f"bo/{FILE}": new})
    assert term.column("status") == {"ann": "flagged", "bo": "graded"}
    assert "earlier wording" in term.row("ann", "notes")[0]
    for student, asked, not_asked in [
        ("ann", "Give two", "eps needed"),
        ("bo", "eps needed", "Give two"),
    ]:
        page = term.feedback(f"{student}.html")
        assert asked in page and not_asked not in page
    name = "written-eps" if is_renamed else WRITTEN[TWO]
    [shown] = [c.source for c in term.page("ann").cells if name in str(c.metadata)]
    assert "Give two reasons" in shown and shown.count("It would see later tokens.") == 1
    term.mark("ann", 2, name)
    term.grade()
    assert term.row("ann", "total") == ("9",) and term.row("ann", "status") != ("flagged",)


def test_other_points_in_a_heading_are_no_other_question(term):
    def relabel(cells):
        question = cells[place(cells, WRITTEN[TWO]) - 1]
        question.source = question.source.replace("(2 points", "(3 points")

    term.edit(relabel)
    term.release("02")
    term.grade({f"ann/{FILE}": worked(), f"bo/{FILE}": perfect()})
    assert term.column("status") == {"ann": "graded", "bo": "graded"} and term.column()["bo"] == "7"


def test_release_says_what_it_added_and_gives_each_assignment_a_zip(term):
    assert "Released 2 chapters (00_welcome, 04_shortcuts). 1 had been" in term.release("0,2,4")
    assert "Week 2_ norms.zip" in term.release("02,03", "Week 2: norms")
    assert term.handed_out("handouts/Week 2_ norms.zip") == [TWO, THREE]
    assert "# grace_minutes" in (term.course / "course.toml").read_text()
    assert "Due 2026-03-01 23:59:59" in term.release(assignment="week 2: Norms", due="2026-03-01")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ((None, "Week 9"), "which chapters"),
        ((None, None, "2026-03-01"), "which chapters"),
        (("03", "Week 3", "Friday"), "is not a time"),
        (("02,04", "Week 3"), "can be in only one"),
        (("04", " "), "name must have"),
    ],
)
def test_a_release_that_cannot_be_meant_changes_nothing(term, arguments, told):
    term.release("02", "Week 2")
    before = (term.course / "course.toml").read_text()
    with pytest.raises(CourseError, match=told):
        term.release(*arguments)
    assert (term.course / "course.toml").read_text() == before and term.handed_out() == [TWO, THREE]


def test_an_assignment_that_is_unknown_or_absent_from_the_download_is_refused(term):
    term.release("03", "Week 3")
    for name, told in [("Week 2", 'only "Week 3"'), ("Week 3", "Is it the right download")]:
        with pytest.raises(CourseError, match=told):
            term.grade({f"ann/{FILE}": perfect()}, assignment=name)


def test_what_goes_out_is_current_and_whole(term, monkeypatch):
    def killed(converter, output, resources):
        converter.writer.build_directory = converter._format_dest(TWO, ".")
        converter.writer.write(output[:500], resources, notebook_name=TWO)
        raise SystemExit

    term.release("02", "Week 2")
    term.edit(lambda cells: cells[0].update(source="# My title"))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(base.BaseConverter, "write_single_notebook", killed)
        term.release("03")
    assert nbformat.read(term.course / "release" / TWO / FILE, 4).cells[0].source != "# My title"
    (term.course / "release" / THREE / f"{THREE}.ipynb").write_text('{"cells": [')
    term.release("03")
    for name in ("handout.zip", "handouts/Week 2.zip"):
        assert json.loads(term.handout(TWO, name))["cells"][0]["source"] == ["# My title"]
    stock = [cell for cell in json.loads(blank(THREE))["cells"] if cell["id"] != POINTS]
    assert json.loads(term.handout(THREE))["cells"] == stock


def test_assignments_declared_ahead_do_not_go_out(term):
    term.declare(under='assignments."Week 3"', line='chapters = ["04", "05"]')
    term.release("02", "Week 2")
    term.grade({"ann/a.ipynb": perfect()})
    term.grade({"ann/b.ipynb": perfect("04_shortcuts")})
    term.release("02")
    assert term.handed_out() == [TWO, THREE] and len([*term.course.glob("handouts/*")]) == 1
    assert "Released 2 chapters" in term.release(assignment="Week 3")


def test_a_graded_assignment_does_not_lose_a_chapter_to_a_name_used_twice(term):
    term.release("02,03", "Week 2")
    assert f"no longer {THREE}" in term.release("02", "Week 2")
    term.grade({f"ann/{FILE}": perfect()})
    with pytest.raises(CourseError, match="Choose another name"):
        term.release("03", "Week 2")


@pytest.mark.kernel
def test_check_has_a_handouts_data(extended, tmp_path):
    shutil.unpack_archive(extended.course / "handout.zip", tmp_path)
    (tmp_path / FILE).write_bytes(answering(extended.handout(), guess="guess = 3"))
    assert "3/4  partly" in invoke("check", tmp_path / FILE).stdout


def test_a_test_that_computes_its_score_is_held_when_only_its_points_change(term):
    term.edit(lambda cells: cells.extend([solution("n", "n = 2"), graded("sum", "n", 2)]))
    term.release()
    files = {f"{n}/{FILE}": answering(term.handout(), n=f"n = {n}") for n in (0, 1, 2)}
    with ThreadPoolExecutor(2) as term.executor:
        term.grade(files)
        term.edit(lambda cells: cells[-1].metadata.nbgrader.update(points=4))
        term.release()
        term.grade()
        assert term.column("status") == {"0": "graded", "1": "flagged", "2": "flagged"}
        assert "written for 2 points" in term.report()
        assert [row[f"{TWO} (of 13)"] for row in read_csv(term.course / "totals.csv")] == [
            "7",
            "",
            "",
        ]
        term.edit(lambda cells: cells[-1].update(source="2 * n"))
        term.release()
        term.grade()
    assert term.column() == {"0": "7", "1": "9", "2": "11"}
    assert {*term.column("status").values()} == {"graded"}


def test_an_answer_that_warns_or_logs_keeps_its_marks(term):
    term.edit(lambda cells: cells.extend([solution("f", "f = 0"), graded("t", "assert f()", 2)]))
    term.release()
    noisy = "import sys\ndef f():\n    print('!', file=sys.stderr)\n"
    noisy += "    return torch.tensor(torch.ones(1))"
    with ThreadPoolExecutor(1) as term.executor:
        term.grade({f"ann/{FILE}": answering(term.handout(), f=noisy)})
    assert term.column() == {"ann": "9"}


def test_an_update_does_not_pass_an_old_answer_off_as_one_to_a_new_question(term, tmp_path):
    def replace_the_question(cells):
        cells[place(cells, WRITTEN[TWO]) - 1].source = "### Written question\n\nWhy is eps needed?"

    work = tmp_path / "my-work"
    start = ["start", work, "--no-lab", "--update", "--handout", term.course / "handout.zip"]
    invoke(*start)
    (work / FILE).write_bytes(worked(edition=term.handout()))
    term.set_points("check-LayerNorm", 5)
    term.release()
    assert "question has changed" not in invoke(*start).stdout
    term.edit(replace_the_question)
    term.release()
    assert "question has changed" in invoke(*start).stdout
    term.grade({f"ann/{FILE}": (work / FILE).read_bytes()})
    assert "earlier wording" in term.row("ann", "notes")[0]
    [row] = read_csv(term.sheets()[0])
    assert "Give two reasons" in row["question"] and "information leaks" in row["rubric"]
