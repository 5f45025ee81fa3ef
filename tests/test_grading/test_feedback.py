"""Feedback on its way back: pages, zips, nbgrader's exchange, and how the pages look."""

import os
import zipfile
from pathlib import Path

import pytest

from gptcheck.topics import EXERCISES
from gptcourse.grading.common.safe_markdown import as_html
from gptcourse.grading.export.class_statistics import class_questions
from lab import browsing
from support import ROOT, read_csv, run
from terms import THREE, TWO, perfect, weak, worked


def returned(term, name):
    with zipfile.ZipFile(term.course / "returns" / name) as archive:
        return {each: archive.read(each).decode() for each in archive.namelist()}


def test_a_page_for_each_assignment_and_a_column_for_each_exercise(term):
    term.release("02,03", "Week 2")
    term.grade(
        {
            f"ann/{TWO}.ipynb": worked(wrong=["LayerNorm"]),
            f"ann/{THREE}.ipynb": perfect(THREE),
            f"=bo/{TWO}.ipynb": perfect(),
        }
    )
    term.mark("ann", 1)
    term.grade()
    page = term.feedback("ann/Week 2.html")
    assert "Total: <b>11 of 17</b>" in page and "Give two reasons" in page
    assert f"Not handed in: {THREE}" in term.feedback("=bo/Week 2.html")
    bo, ann = read_csv(term.course / "exercises.csv")
    assert ann["02 LayerNorm (of 3)"] == "0" and ann["02 written-batch_norm (of 2)"] == "1"
    assert bo["03 gelu (of 2)"] == "" and bo["student"] == "'=bo"


def test_canvas_gets_the_user_and_a_file_of_the_latest_submission(term):
    term.grade({
        f"doeann_101_7001_{TWO}.ipynb": perfect(),
        f"team_7_102_70002_{TWO}.ipynb": weak(),
        f"roeal_103_7003_{TWO}.ipynb": worked(),
    })  # fmt: skip
    summary = term.grade({f"doeann_LATE_101_7009_{TWO}.ipynb": weak()})
    pages = returned(term, f"{TWO} for Canvas.zip")
    numbers = [[part for part in name.split("_") if part.isdigit()] for name in pages]
    assert numbers == [["101", "7009"], ["102", "70002"]]
    assert "not marked yet: roeal_103" in summary


GROUPS = "Identifier,Full name,Group,Grade,Maximum Grade\n"
GROUPS += "Participant 11,Ann Doe,Pair A,,9\nParticipant 12,Bo Kim,Pair A,,9\n"
GROUPS += "Participant 13,Al_Roe,Pair B,,9\n"


def in_moodle(folder, content):
    return {f"{folder}_assignsubmission_file/{TWO}.ipynb": content}


def by_moodle_id(term):
    if not list(term.course.glob("returns/*")):
        return {}
    pages = returned(term, f"{TWO} for Moodle.zip")
    assert all(name.split("_")[2:4] == ["assignsubmission", "file"] for name in pages)
    return {name.split("_")[1]: page for name, page in pages.items()}


def test_a_moodle_group_gets_one_page_under_the_groups_id(term):
    files = in_moodle("Pair A_21", perfect()) | in_moodle("Pair B_13", weak())
    summary = term.grade(files, lms=GROUPS)
    pages = by_moodle_id(term)
    assert pages.keys() == {"21", "13"} and "4 of 9" in pages["13"]
    assert "Ann Doe and Bo Kim" in pages["21"] and "7 of 9" in pages["21"]
    [line] = [line for line in summary.splitlines() if line.startswith("returns/")]
    assert "Moodle 4.1.5, 4.2.2 or later" in line and "grades before the feedback zip" in line


def test_a_groups_id_that_is_another_students_too_is_not_used(term):
    summary = term.grade(
        in_moodle("Pair A_21", perfect()) | in_moodle("Pair B_11", weak()), lms=GROUPS
    )
    assert by_moodle_id(term).keys() == {"21"} and "by hand: Al_Roe" in summary


def test_a_moodle_id_that_cannot_be_checked_is_not_used(term):
    term.grade(in_moodle("Pair A_21", perfect()))
    assert by_moodle_id(term) == {} and "may be a group" in term.report()
    term.grade(roster="name,group\nAnn Doe,Pair A\nBo Kim,Pair A\n")
    assert by_moodle_id(term) == {} and "until you give the worksheet" in term.report()
    term.grade(lms=GROUPS)
    assert by_moodle_id(term).keys() == {"21"}


def test_a_group_whose_marks_differ_gets_no_shared_page(term):
    term.grade(in_moodle("Pair A_21", worked()), lms=GROUPS)
    term.mark("Ann Doe", 2)
    term.grade()
    assert by_moodle_id(term).keys() == {"21"}
    term.mark("Bo Kim", 1)
    term.grade()
    assert by_moodle_id(term) == {} and "their marks differ" in term.report()
    term.mark("Bo Kim", None)
    term.grade()
    assert by_moodle_id(term) == {} and "a member who is left out: Ann Doe" in term.report()


def test_moodle_folders_in_students_own_names_go_back_under_their_ids(term):
    files = in_moodle("Pair A-Ann Doe_11", perfect()) | in_moodle("Pair A-Bo Kim_12", perfect())
    summary = term.grade(files | in_moodle("Al Roe_13", weak()), lms=GROUPS)
    pages = by_moodle_id(term)
    assert "Ann Doe" in pages["11"] and "Bo Kim" in pages["12"] and "4 of 9" in pages["13"]
    assert len(pages) == 3 and "4.1.5" not in summary


def test_work_that_is_set_aside_leaves_no_page_to_send(term):
    term.grade({f"doeann_101_7001_{TWO}.ipynb": perfect()})
    term.declare(under="ignore", line=f'"{term.column("handin")["doeann_101"]}" = "why"')
    (term.course / "feedback" / "mine.html").write_text("An instructor's own.")
    term.grade()
    left = [*term.course.glob("feedback/**/*.html"), *term.course.glob("returns/*")]
    assert [path.name for path in left] == ["mine.html"]


@pytest.mark.parametrize(
    "markdown",
    [
        "<img src=x onerror=a()> <script>a()</script>",
        "[a](javascript:a()) ![b](https://example.org/b.png)",
        r"$\href{javascript:a()}{x}$ $\text{<img src=x onerror=a()>}$ $$\frac{$$",
        "```mermaid\n<script>\n```",
    ],
)
def test_markdown_can_neither_run_nor_fetch(markdown):
    assert not any(sign in as_html(markdown) for sign in ("<img", "<script", "<a", " href="))


def test_the_questions_for_the_class_are_of_real_exercises_and_causes():
    assert class_questions()["exercises"].keys() <= EXERCISES.keys()
    assert class_questions()["causes"].keys() <= {
        *(ROOT / "tests/cause_ids.txt").read_text().split()
    }


@pytest.mark.slow
def test_nbgraders_exchange_carries_work_in_and_feedback_out(term, tmp_path):
    (tmp_path / "exchange").mkdir()
    (tmp_path / "ann" / TWO).mkdir(parents=True)
    (tmp_path / "ann" / TWO / f"{TWO}.ipynb").write_bytes(worked())
    shared = [f"--Exchange.root={tmp_path / 'exchange'}", f"--Exchange.cache={tmp_path / 'cache'}"]

    def nbgrader(folder, command):
        result = run(command, TWO, "--course=gptcourse", *shared, cwd=folder, module="nbgrader")
        assert result.returncode == 0, result.stderr

    nbgrader(term.course, "release_assignment")
    nbgrader(tmp_path / "ann", "submit")
    nbgrader(term.course, "collect")
    assert "1 graded" in term.grade(term.course / "submitted")
    [student] = term.rows()
    term.comment(student, "Well put.")
    term.mark(student, 2)
    term.grade({f"emailed/{TWO}.ipynb": weak()})
    nbgrader(term.course, "release_feedback")
    nbgrader(tmp_path / "ann", "fetch_feedback")
    [page] = (tmp_path / "ann").rglob("*.html")
    assert "Well put." in page.read_text("utf-8")

    # nbgrader's own page is made from the marker's copy, which has the rubric.
    assert (
        run("generate_feedback", TWO, "--force", cwd=term.course, module="nbgrader").returncode == 0
    )
    stock = term.feedback(f"{student}/{TWO}/{TWO}.html")
    assert "Well put." in stock and "information leaks" not in stock


def test_the_report_and_the_feedback_fit_a_phone(term, chromium):
    term.release("02,03", "Week 2", "2026-03-01 12:00")
    term.declare(under="late", line="share_per_day = 0.1")
    name = "Week 2_a_very_long_username_indeed_{}_attempt_2026-03-0{}-09-00-00_" + f"{TWO}.ipynb"
    long = worked(wrong=["LayerNorm"], written=f"{'x' * 200} $${'+'.join('a' * 60)}$$")
    term.grade({name.format("a", 1): long, name.format("b", 3): weak(), name.format("c", 1): b"{"})
    assert "2026-03-03 09:00" in term.report()
    pages = [term.course / "report.html", *term.course.glob("feedback/*/Week 2.html")]
    with browsing(chromium, "about:blank", notebook=False) as browser:
        browser.page.set_viewport_size({"width": 390, "height": 800})
        for path in pages:
            browser.page.goto(path.as_uri())
            if shots := os.environ.get("SCREENSHOTS"):
                browser.page.screenshot(path=Path(shots) / f"phone-{path.name}.png", full_page=True)
            assert browser.page.evaluate("document.documentElement.scrollWidth") <= 390, path
