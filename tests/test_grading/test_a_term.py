"""Grading again and again on one course folder."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from filelock import FileLock
from nbgrader.api import Gradebook

from accidents import NAME, WRONG, edit, solved, zipped
from gptref import CourseError
from support import cell, chapter, grades, hand_in, read_csv, run, save
from terms import THREE, TWO, Term, perfect, weak, worked

pytestmark = pytest.mark.kernel


def gradebook(course):
    return Gradebook(f"sqlite:///{course / 'gradebook.db'}", "gptcourse")


def test_marks_follow_the_newest_file_and_marks_by_hand_stay(tmp_path, grade):
    folder, course = hand_in(tmp_path / "in", "ann", solved()), tmp_path / "course"
    assert "Ran 1 of 1" in grade(folder, course)[0]
    with gradebook(course) as book:
        book.find_grade("written-batch_norm", NAME, NAME, "ann").manual_score = 1.5
        book.db.commit()
    assert "Ran 0 of 1" in grade(folder, course)[0]
    assert grades(course)["ann"]["total"] == "8.5"

    grade(hand_in(folder, "ann", solved()[:500]), course)
    assert [grades(course)["ann"][key] for key in ("status", "auto_score")] == ["unreadable", ""]

    rewritten = solved(change=edit("written-batch_norm", source="Other words."), LayerNorm=WRONG)
    grade(hand_in(folder, "ann", rewritten), course)
    row = grades(course)["ann"]
    assert (row["total"], row["status"]) == ("5.5", "flagged") and "since it was marked" in row[
        "notes"
    ]


def test_a_canvas_download_with_a_roster_and_gradebook(tmp_path, grade):
    course, download, export = (tmp_path / name for name in ("course", "in.zip", "export.csv"))
    export.write_text('Student,ID\n"Doe, Jane",101\n"Kim, Bo",102\n')
    blank = solved(change=edit("written-batch_norm", source=""))
    download.write_bytes(zipped(**{f"doejane_LATE_101_900009_{NAME}.ipynb": blank}))
    grade(download, course, export, export)
    download.write_bytes(zipped(**{f"doejane_101_900001_{NAME}.ipynb": solved(LayerNorm=WRONG)}))
    grade(download, course)
    rows = grades(course)
    assert (rows["doejane_101"]["total"], rows["doejane_101"]["late"]) == ("7", "late")
    assert (rows["Kim, Bo"]["status"], rows["Kim, Bo"]["auto_score"]) == ("missing", "")
    assert "is newer" in read_csv(course / "not-graded.csv")[0]["reason"]
    assert [row[NAME] for row in read_csv(course / "lms-grades.csv")] == ["7", ""]


def test_changed_points_are_applied(tmp_path, grade):
    folder, course = hand_in(tmp_path / "in", "ann", solved()), tmp_path / "course"
    grade(folder, course)
    source = chapter(NAME)
    cell(source, "check-LayerNorm").metadata.nbgrader.points = 10
    save(source, course / "source" / NAME / f"{NAME}.ipynb")
    assert (
        run("generate_assignment", NAME, "--force", cwd=course, module="nbgrader").returncode == 0
    )
    grade(folder, course)
    assert [grades(course)["ann"][key] for key in ("auto_score", "auto_max")] == ["14", "14"]


def test_a_second_run_at_once_is_refused(tmp_path, grade):
    with FileLock(tmp_path / ".grading.lock"), pytest.raises(CourseError, match="another run"):
        grade(hand_in(tmp_path / "in", "ann", solved()), tmp_path)


def test_a_killed_run_resumes(tmp_path, grade):
    folder, course = tmp_path / "in", tmp_path / "course"
    for index in range(16):
        answers = {"LayerNorm": WRONG} if index % 2 else {}
        hand_in(folder, f"s{index:02}", solved("import time; time.sleep(0.2)", **answers))
    command = [sys.executable, "-m", "gptcourse", "grade", folder, "--course", course]
    with subprocess.Popen([*command, "--time-limit", "5"]) as running:
        while len(list(course.glob("records/*/*.json"))) < 3:
            with pytest.raises(subprocess.TimeoutExpired):
                running.wait(0.02)
        running.kill()
    done = len(list(course.glob("records/*/*.json")))
    assert done < 16 and f"Ran {16 - done} of 16" in grade(folder, course)[0]
    assert [row["auto_score"] for row in read_csv(course / "grades.csv")] == ["7", "4"] * 8
    with gradebook(course) as book:
        assert sorted(s.score for s in book.assignment_submissions(NAME)) == [4] * 8 + [7] * 8


def test_a_cell_that_would_be_slow_to_parse_is_skipped(tmp_path, grade):
    slow = "\n".join(f"why is it {number} so?" for number in range(3000))
    hand_in(tmp_path / "in", "ann", solved(slow))
    grade(hand_in(tmp_path / "in", "bo", solved()), tmp_path / "course")
    rows = grades(tmp_path / "course")
    assert [row["auto_score"] for row in rows.values()] == ["7", "7"]
    assert "was not run: it has over 200 lines" in rows["ann"]["notes"]


def test_a_gradebook_that_is_locked_for_12_seconds_is_waited_for(term):
    term.grade({"ann/a.ipynb": perfect()})
    with closing(sqlite3.connect(term.course / "gradebook.db", check_same_thread=False)) as db:
        db.execute("begin exclusive")
        threading.Timer(12, db.commit).start()
        term.grade({"bo/a.ipynb": perfect()})
        assert not db.in_transaction
    assert term.column() == {"ann": "7", "bo": "7"}


def test_marks_given_after_stock_autograde_are_taken_over(term):
    submitted = term.course / "submitted"
    hand_in(submitted, f"ann/{NAME}", worked())
    assert run("autograde", NAME, cwd=term.course, module="nbgrader").returncode == 0
    term.mark("ann", 1.5)
    term.mark("ann", 2, "check-LayerNorm")
    term.grade(submitted)
    assert term.row("ann", "total", "status") == ("7.5", "graded")
    assert [path.name for path in submitted.glob("ann/*/*")] == [f"{NAME}.ipynb"]


def test_a_term_through_the_real_commands(tmp_path):
    term = Term(tmp_path)
    export = "Student,ID,Section,Week 2 (5),Week 3 (6)\n Points Possible,,,100,100\n"
    export += '"Doe, Ann",101,A,{},\n"Kim, Bo",102,A,EX,\n"Roe, Cy",103,A,{},\n'
    term.file("roster.csv", export.format("", ""))

    def command(*arguments, module="gptcourse"):
        course = ["--course", "course"] * (arguments[0] in ("release", "grade"))
        where = tmp_path if module == "gptcourse" else term.course
        result = run(*arguments, *course, cwd=where, module=module)
        assert result.returncode == 0, result.stderr
        return result.stdout

    command("release", "--chapters", "02", "--assignment", "Week 2", "--due", "2026-03-01 23:59")
    command("start", "--no-lab", "--handout", "course/handouts/Week 2.zip")
    edition = (tmp_path / "my-work" / f"{TWO}.ipynb").read_bytes()
    first = term.download(
        {
            f"doeann_101_7001_{TWO}.ipynb": worked(edition=edition),
            f"kimbo_102_7002_{TWO}.ipynb": perfect(),
            f"roecy_LATE_103_7003_{TWO}.ipynb": weak(),
        }
    )
    assert "as Canvas" in command(
        "grade", first, "--assignment", "Week 2", "--roster", "roster.csv"
    )
    term.mark("doeann_101", 2)
    assert "kept your EX" in command(
        "grade", "--assignment", "Week 2", "--lms-gradebook", "roster.csv"
    )
    assert term.filled("Week 2 (5)") == ["100", "100", "EX", "44.44"]

    command("release", "--chapters", "03", "--assignment", "Week 3")
    second = term.download(
        {
            f"abaraann_101_7010_{THREE}.ipynb": perfect(THREE),
            f"roecy_103_7011_{THREE}.ipynb": weak(THREE),
            f"roecy_103_7012_{TWO}.ipynb": perfect(),
        }
    )
    assert "No earlier grade changed" in command("grade", second, "--assignment", "Week 3")
    term.set_points("check-LayerNorm", 0)
    command("generate_assignment", TWO, "--force", module="nbgrader")
    command("db", "student", "remove", "kimbo_102", "--force", module="nbgrader")
    told = command("grade", "--lms-gradebook", term.file("export.csv", export.format(100, 44.44)))
    assert f"roecy_103, {TWO}: 4 of 9, late -> 4 of 6, late (the points changed)" in told
    assert term.column() == {"doeann_101": "6", "roecy_103": "4"}
    assert term.filled("Week 2 (5)")[1:] == ["100", "EX", "66.67"]
    assert term.filled("Week 3 (6)")[1:] == ["75", "", "37.5"]
