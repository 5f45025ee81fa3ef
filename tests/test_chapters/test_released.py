"""The notebooks of the released commits, in today's course."""

import re
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import nbformat
import pytest

from gptcheck.notebooks.assembling import survey
from gptcheck.notebooks.grade_ids import POINTS
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES
from gptcourse.learner.repair.restoration import repair_notebook
from gptcourse.notebook.master import packaged_masters, questions_in
from support import (
    CHAPTERS,
    cell,
    chapter,
    errors,
    execute,
    hand_in,
    hurried,
    invoke,
    offline,
    read_csv,
    save,
    text_of,
)

NORM, TRAINING = "02_layernorm", "10_training"
FIRST, SECOND = "4eb9c47", "6faa12b"
CHAPTERS_OF = {FIRST: CHAPTERS[:16], SECOND: CHAPTERS[:21]}


@cache
def released_files(commit):
    with tarfile.open(Path(__file__).with_name(f"chapters-{commit}.tar.xz")) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def released(name, *solved, commit=FIRST):
    notebook = nbformat.reads(released_files(commit)[f"chapters/{name}.ipynb"], 4)
    for exercise in solved:
        cell(notebook, f"answer-{exercise}").source = reference_source(exercise)
    return notebook


@pytest.mark.kernel
def test_they_run_check_and_grade_as_they_did(tmp_path, grade):
    work = tmp_path / "my-work"
    save(released(NORM, "row_variances", "layer_norm", "LayerNorm"), work / f"{NORM}.ipynb")
    training = released(TRAINING, "make_batch", "next_token_loss", "train_step")
    path = save(training, work / f"{TRAINING}.ipynb")

    ran = execute(hurried(training), work, **offline(tmp_path))
    assert errors(ran) == {"check-held_out_loss": "CheckFailed"}
    assert "`row_variances`, `layer_norm`, `LayerNorm`: yours" in text_of(cell(ran, "setup"))
    checked = invoke("check", path).stdout
    assert "0/2  held_out_loss" in checked and "8 of 10 automatic" in checked

    for each in work.glob("*.ipynb"):
        hand_in(tmp_path / "in", "ann", each.read_bytes(), each.name)
    grade(tmp_path / "in", tmp_path / "course")
    rows = read_csv(tmp_path / "course" / "grades.csv")
    assert [(row["auto_score"], row["status"]) for row in rows] == [
        ("7", "graded"),
        ("8", "graded"),
    ]

    assert f"Updated {TRAINING}" in invoke("start", work, "--no-lab", "--update").stdout
    assert sum(part.is_learners for part in survey(work).values()) == 6
    assert "need not be contiguous" in cell(nbformat.read(path, 4), "answer-held_out_loss").source


@pytest.mark.slow
@pytest.mark.parametrize("name", CHAPTERS_OF[SECOND])
def test_a_solution_from_before_the_rewrite_still_shows_everything(name, tmp_path, downloads):
    """Its cells call the widgets in the released way."""
    notebook = nbformat.reads(released_files(SECOND)[f"solutions/{name}.ipynb"], 4)
    execute(hurried(notebook), tmp_path)
    assert errors(notebook) == {}
    assert not re.search("Waiting for|Cannot draw", text_of(*notebook.cells))


WRITTEN = "My own answer, in a sentence that is long enough."


def worked(notebook, name, wrong=""):
    """Every answer is filled in and signed. One may be left wrong."""
    for exercise in (each.name for each in EXERCISES.values() if each.chapter == name):
        answer = cell(notebook, f"answer-{exercise}")
        answer.source = f"{answer.source if exercise == wrong else reference_source(exercise)} # Me"
    for each in notebook.cells:
        each.source = WRITTEN if each.id.startswith("written-") else each.source
    return notebook


@pytest.mark.parametrize("commit", CHAPTERS_OF)
def test_a_released_chapter_keeps_its_graded_cells_and_its_question(commit):
    def graded(notebook):
        fields = [each.metadata.get("nbgrader") for each in notebook.cells]
        return [(each["grade_id"], each.get("points")) for each in fields if each]

    for name in CHAPTERS_OF[commit]:
        then, now = released(name, commit=commit), chapter(name, "chapters")
        assert graded(now) == graded(then), name
        assert [text for _, text in questions_in(now)] == [text for _, text in questions_in(then)]


@pytest.mark.kernel
@pytest.mark.parametrize("commit", CHAPTERS_OF)
def test_update_carries_a_whole_workspace_into_the_revised_chapters(commit, tmp_path):
    names = CHAPTERS_OF[commit]
    for name in names:
        notebook = worked(released(name, commit=commit), name)
        notebook.cells.insert(5, nbformat.v4.new_code_cell(f"my_note = {name!r}"))
        save(notebook, tmp_path / f"{name}.ipynb")
    said = invoke("start", tmp_path, "--no-lab", "--update").stdout
    assert all(f"Updated {name}" in said for name in names)
    for name in names:
        wanted = [each.source for each in worked(chapter(name, "chapters"), name).cells]
        sources = [each.source for each in nbformat.read(tmp_path / f"{name}.ipynb", 4).cells]
        sources.remove(f"my_note = {name!r}")
        assert sources == wanted
    if commit == FIRST:  # The answers are the same in both, and trying them all takes a while.
        assert sum(part.is_learners for part in survey(tmp_path).values()) == 80
    assert sorted(path.stem for path in tmp_path.glob("*.ipynb")) == CHAPTERS
    assert "Updated" not in invoke("start", tmp_path, "--no-lab", "--update").stdout


@pytest.mark.parametrize("keeps_ids", [True, False])
def test_update_keeps_a_challenges_answer_in_its_place(keeps_ids, tmp_path):
    notebook, place = chapter(NORM, "chapters"), "challenge-pooled_statistics"
    cell(notebook, place).source = reference_source("pooled_statistics")
    if not keeps_ids:
        cell(notebook, place).id = "another"
    notebook.metadata.gptcourse.cells += " 0123456789"  # As if from another edition.
    path = save(notebook, tmp_path / f"{NORM}.ipynb")
    assert f"Updated {NORM}" in invoke("start", tmp_path, "--no-lab", "--update").stdout
    defining = [c for c in nbformat.read(path, 4).cells if "def pooled_statistics" in c.source]
    assert [(c.id, c.source) for c in defining] == [(place, reference_source("pooled_statistics"))]


@pytest.mark.parametrize("began_with", ["the old edition", "the new edition"])
@pytest.mark.parametrize(
    ("commit", "names"),
    [
        pytest.param(FIRST, ["03_feed_forward"], id="first, one"),
        pytest.param(SECOND, ["05_attention"], id="second, one"),
        pytest.param(FIRST, CHAPTERS_OF[FIRST], marks=pytest.mark.slow, id="first, all"),
        pytest.param(SECOND, CHAPTERS_OF[SECOND], marks=pytest.mark.slow, id="second, all"),
    ],
)
def test_a_course_gives_both_editions_the_same_marks(commit, names, began_with, tmp_path, grade):
    course = tmp_path / "course"
    for name in names:
        if began_with == "the old edition":
            (course / "source" / name).mkdir(parents=True)
            solved = released_files(commit)[f"solutions/{name}.ipynb"]
            (course / "source" / name / f"{name}.ipynb").write_bytes(solved)
        last = [each.name for each in EXERCISES.values() if each.chapter == name][-1]
        blanks = {"old": released(name, commit=commit), "new": chapter(name, "chapters")}
        for student, blank in blanks.items():
            notebook = worked(blank, name, wrong=last)
            for each in notebook.cells:  # A challenge that is wrong, and never ends, costs nothing.
                if each.id.startswith("challenge-"):
                    each.source = each.source.replace("raise NotImplementedError()", "while 1: 0")
            save(notebook, tmp_path / "in" / student / f"{name}.ipynb")
    invoke("release", "--course", course, "--chapters", ",".join(names))
    grade(tmp_path / "in", course)
    rows = {"old": [], "new": []}
    for row in read_csv(course / "grades.csv"):
        rows[row.pop("student")].append(row | {"name": "", "handin": ""})
    assert rows["old"] == rows["new"] and len(rows["old"]) == len(names)
    assert all(0 < float(row["auto_score"]) < float(row["auto_max"]) for row in rows["old"])


@pytest.mark.lengthy
def test_an_instructors_release_leaves_out_the_points_and_an_update_does_too(tmp_path):
    course, work = tmp_path / "course", tmp_path / "work"
    invoke("release", "--course", course, "--chapters", "02")
    handout = zipfile.ZipFile(course / "handout.zip").read(f"{NORM}.ipynb").decode()
    points = cell(chapter(NORM, "chapters"), POINTS).metadata[POINTS]
    assert not any(text in handout for text in [*points, "good_answer"])
    assert "Quick questions" in handout
    stub = cell(nbformat.reads(handout, 4), "challenge-pooled_statistics").source
    assert "raise NotImplementedError()" in stub
    invoke("start", work, "--no-lab", "--handout", course / "handout.zip")
    invoke("start", work, "--no-lab", "--update")
    assert "good_answer" not in (work / f"{NORM}.ipynb").read_text("utf-8")


@pytest.mark.parametrize("commit", CHAPTERS_OF)
def test_none_is_taken_to_need_repair(commit):
    for name in CHAPTERS_OF[commit]:
        assert not repair_notebook(
            released(name, commit=commit), packaged_masters()[name]
        ).damage, name


def test_a_cell_that_the_learner_moved_in_an_old_edition_is_still_reported():
    notebook = released("13_encoder", commit=SECOND)
    setup = cell(notebook, "setup")
    notebook.cells.remove(setup)
    notebook.cells.append(setup)
    damage = repair_notebook(notebook, packaged_masters()["13_encoder"]).damage
    assert ("setup", "had been moved") in [
        (each.cell["id"], each.problem.past_tense) for each in damage
    ]
