"""Which attempt counts, and what marks by hand and changes of points do to it."""

import json
import shutil
from itertools import permutations

import pytest
from nbformat.v4 import new_code_cell
from nbgrader.converters import NbGraderException

from gptref import CourseError
from support import read_csv
from terms import (
    ANSWER,
    FOUR,
    THREE,
    TWO,
    WRITTEN,
    Term,
    blank,
    perfect,
    place,
    weak,
    worked,
    zipped,
)

ANN = "doeann_101"
CANVAS = 'Student,ID,{}\n Points Possible,,100\n"Doe, Ann",101,\n'


def canvas(upload, content, late=False, name="work.ipynb"):
    return {f"doeann{'_LATE' * late}_101_{upload}_{name}": content}


def my_work(upload, late=False, **notebooks):
    files = {f"my-work/{name[1:]}.ipynb": content for name, content in notebooks.items()}
    return canvas(upload, zipped(files), late, "my-work.zip")


def own(content, chapter=TWO):
    return {f"ann/{chapter}.ipynb": content}


@pytest.mark.parametrize("again", [perfect(THREE), blank(THREE), weak(THREE)], ids="mbs")
def test_next_weeks_hand_in_leaves_a_named_assignment_untouched(term, again):
    term.release("02,03", "Week 2")
    term.release("04", "Week 3")
    term.grade(canvas(7001, weak(THREE), late=True), assignment="Week 2")
    before = term.rows(THREE)
    summary = term.grade(my_work(7050, a3=again, a4=perfect(FOUR)), assignment="Week 3")
    assert term.rows(THREE) == before and before[ANN]["late"] == "late"
    assert (
        term.row(ANN, "status", chapter=FOUR) == ("repaired",)
        and "No earlier grade changed" in summary
    )
    assert list(term.not_graded().values()) == [f"{THREE} is not part of Week 3"]


@pytest.mark.parametrize(
    ("again", "total", "is_flagged"),
    [(perfect(THREE), "6", True), (blank(THREE), "3", False), (weak(THREE), "3", False)],
    ids=["mended", "blank", "same"],
)
def test_with_no_assignment_a_change_is_flagged_and_lateness_stays(term, again, total, is_flagged):
    term.grade(canvas(7001, weak(THREE), late=True))
    summary = term.grade(my_work(7050, a3=again, a4=perfect(FOUR)))
    assert term.row(ANN, "total", "late", chapter=THREE) == (total, "late")
    assert (term.row(ANN, "status", chapter=THREE) == ("flagged",)) == is_flagged
    assert (f"{ANN}, {THREE}: 3 of 8, late -> 6 of 8, late" in summary) == is_flagged


def test_work_for_two_assignments_is_not_graded_until_one_is_named(term):
    term.release("03", "Week 2")
    term.release("04", "Week 3")
    term.grade(canvas(7001, weak(THREE)), assignment="Week 2")
    # Most of the class has sent last week's chapter along, which once decided what this was.
    files = my_work(7050, a3=perfect(THREE), a4=perfect(FOUR))
    week_3 = term.download(files | {"kimbo_102_7051_a.ipynb": perfect(THREE)})
    before = {path: path.read_bytes() for path in term.course.glob("records/*/*")}
    with pytest.raises(CourseError, match='--assignment "Week 2" or --assignment "Week 3"'):
        term.grade(week_3)
    assert {path: path.read_bytes() for path in term.course.glob("records/*/*")} == before
    term.grade(week_3, assignment="Week 3")
    assert term.column(chapter=THREE) == {ANN: "3"}
    assert term.row(ANN, "auto_score", chapter=FOUR) == term.row(ANN, "auto_max", chapter=FOUR)


def test_an_undeclared_chapter_beside_an_assignments_is_a_second_assignment(term):
    term.release("03", "Week 3")
    with pytest.raises(CourseError, match=f'--assignment "{TWO}" or --assignment "Week 3"'):
        term.grade(my_work(7001, a2=perfect(), a3=perfect(THREE)))


def test_a_damaged_file_is_work_for_its_assignment_too(term):
    term.release("02", "Week 2")
    term.release("03", "Week 3")
    with pytest.raises(CourseError, match="work for 2 assignments"):
        term.grade(own(perfect()) | own(perfect(THREE)[:99], THREE))


def test_work_for_one_assignment_needs_no_name_and_blank_copies_are_no_work(term):
    term.release("02", "Week 2")
    term.release("03", "Week 3")
    term.grade(my_work(7001, a2=perfect(), a3=blank(THREE)))
    assert term.column() == {ANN: "7"} and not term.rows(THREE)


def test_nbgraders_exchange_says_itself_which_assignment_each_file_is_for(term):
    term.release("02", "Week 2")
    term.release("03", "Week 3")
    files = {}
    for chapter in (TWO, THREE):
        files[f"submitted/ann/{chapter}/{chapter}.ipynb"] = perfect(chapter)
        files[f"submitted/ann/{chapter}/timestamp.txt"] = "2026-03-01 12:00:00 UTC"
    term.grade(files)
    assert term.column() == {"ann": "7"} and term.column(chapter=THREE) == {"ann": "6"}


def test_with_no_assignments_an_old_chapter_that_came_along_stays_out_of_the_lms_file(term):
    term.grade(canvas(7001, perfect(THREE)))
    week_3 = term.download(my_work(7050, a3=weak(THREE), a4=perfect(FOUR)))
    term.grade(week_3, lms=CANVAS.format(THREE))
    assert term.filled(THREE)[1] == ""
    term.follow(term.report())
    term.grade(week_3, assignment="04")
    assert term.row(ANN, "total", "status", chapter=THREE) == ("6", "repaired")


@pytest.mark.parametrize("draft_number", [7000, 7002])
def test_two_copies_in_one_canvas_submission_are_flagged_whatever_their_numbers(term, draft_number):
    files = canvas(7001, perfect(), name=f"{TWO}.ipynb")
    files |= canvas(draft_number, weak(), name=f"{TWO}-Copy1.ipynb")
    term.grade(files, lms=CANVAS.format(TWO))
    assert term.row(ANN, "status") == ("flagged",) and term.filled(TWO)[1] == ""
    assert "2 different copies" in term.report()


def test_a_resubmission_within_an_assignment_is_reported_and_not_flagged(term):
    term.release("02", "Week 2")
    term.grade(own(weak()), assignment="Week 2")
    assert "ann, 02_layernorm: 4 of 9 -> 7 of 9" in term.grade(own(perfect()), assignment="week 2")
    assert term.row("ann", "status", "assignment") == ("graded", "Week 2")
    logged = [(row["from"], row["to"]) for row in read_csv(term.course / "changes.csv")]
    assert logged == [("nothing", "4 of 9"), ("4 of 9", "7 of 9")]


@pytest.mark.parametrize(
    "names",
    [
        [f"doeann_101_{upload}_{TWO}.ipynb" for upload in (7001, 7002, 7003)],
        [f"ann/{TWO}.ipynb"] * 3,
        [f"Ann Doe_11_assignsubmission_file/{TWO}.ipynb"] * 3,
        [f"HW2_adoe_attempt_2026-03-0{day}-09-00-00_{TWO}.ipynb" for day in (1, 2, 3)],
    ],
    ids=["canvas", "folders", "moodle", "blackboard"],
)
def test_downloads_in_any_order_or_twice_give_the_same_grades(term, tmp_path, names):
    contents = [perfect(), weak(), blank()]
    downloads = [term.download({name: each}) for name, each in zip(names, contents, strict=True)]
    results = set()
    for number, order in enumerate(list(permutations(downloads))[::2]):
        other = Term(tmp_path / str(number))
        shutil.copytree(term.course, other.course)
        for download in [*order, order[0]]:
            other.grade(download)
        results.add((other.course / "grades.csv").read_bytes())
        assert list(other.column().values()) == ["4"]
    assert len(results) == 1


def test_two_downloads_that_nothing_orders_are_flagged(term):
    for number, content in enumerate([weak(), perfect()]):
        (term.folder / f"{number}.zip").write_bytes(zipped(own(content), 1_772_000_000))
    for number in (0, 1, 0):
        term.grade(term.folder / f"{number}.zip")
    assert term.row("ann", "total", "status") == ("7", "flagged")
    assert "only for having been graded after" in term.row("ann", "notes")[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"{TWO}.pdf", b"%PDF"),
        ("homework.pdf", b"%PDF"),
        (f"{TWO}.ipynb", b"%PDF"),
        (f"{TWO}.ipynb.html", b"<html>"),
        ("answers.docx", b"PK\3\4"),
        (f"{TWO}.zip", b"PK\3\4"),
        (f"{TWO}.tar.gz", b"\x1f\x8b"),
    ],
)
def test_a_later_file_that_is_no_notebook_wipes_nothing(term, name, content):
    term.grade(canvas(7001, worked()))
    term.mark(ANN, 2)
    term.grade(canvas(7002, content, name=name))
    assert [(r["chapter"], r["total"]) for r in read_csv(term.course / "grades.csv")] == [
        (TWO, "9")
    ]
    assert list(term.not_graded()) == [f"doeann_101_7002_{name}"]


def test_a_later_broken_notebook_gets_no_grade_until_it_is_settled(term):
    term.grade(canvas(7001, worked()))
    term.mark(ANN, 2)
    summary = term.grade(canvas(7002, worked()[:99], name=f"{TWO}.ipynb"), lms=CANVAS.format(TWO))
    assert term.row(ANN, "status", "total") == ("unreadable", "") and term.filled(TWO)[1] == ""
    term.follow(summary)
    term.grade()
    assert term.row(ANN, "total") == ("9",)


def test_chapters_that_were_never_released(term):
    roster = "id,name\n101,Ann Doe\n102,Bo Kim\n"
    five = "05_attention"
    term.grade(
        my_work(7001, a2=perfect(), a4=perfect(FOUR), a5=blank(five)), roster, CANVAS.format(TWO)
    )
    assert list(term.not_graded().values()) == [
        f"it is untouched, and {five} has not been released"
    ]
    assert list(term.rows(FOUR)) == [ANN] and not term.rows(five) and len(term.rows()) == 2
    assert FOUR not in (term.course / "lms-grades.csv").read_text()
    term.release("02")
    assert term.handed_out() == [TWO, THREE]
    assert f"Released 1 chapter ({FOUR})" in term.release("04")
    term.grade(lms=CANVAS.format(TWO))
    assert term.column("status", FOUR)["102"] == "missing" and term.filled(FOUR)[1]


def test_a_course_that_declares_nothing_needs_one_command(new_term):
    files = my_work(7001, a2=perfect(), a3=blank(THREE))
    new_term.grade(files | {"kimbo_102_7002_x.ipynb": blank()}, lms=CANVAS.format("Quiz"))
    assert new_term.column() == {ANN: "7", "kimbo_102": "0"} and new_term.filled(TWO) == ["9", "7"]
    assert new_term.handed_out() == [TWO] and not new_term.rows(THREE)


@pytest.mark.parametrize(("points", "expected"), [(0, ("4", "4", "6")), (5, ("9", "9", "11"))])
def test_an_export_goes_by_todays_points(term, points, expected):
    term.grade(canvas(7001, worked()))
    term.mark(ANN, 2)
    term.grade()
    term.set_points("check-LayerNorm", points)
    term.generate()
    assert "the points changed" in term.grade(lms=CANVAS.format(TWO))
    assert term.row(ANN, "auto_score", "auto_max", "total") == expected
    assert term.filled(TWO) == ["100", "100"]
    assert term.in_gradebook(ANN, "check-LayerNorm")[0] == points


@pytest.mark.parametrize("is_exported_between", [True, False])
def test_a_mark_keeps_its_share_when_points_are_lowered_and_restored(term, is_exported_between):
    term.grade(own(worked()))
    term.mark("ann", 2)
    if is_exported_between:
        term.grade()
    term.set_points(WRITTEN[TWO], 1)
    term.generate()
    term.grade()
    assert term.row("ann", "written_score", "written_max", "status") == ("1", "1", "graded")
    assert "marked 2 of 2, which counts as 1 of 1" in term.row("ann", "notes")[0]
    assert term.in_gradebook("ann")[1] == 1
    term.set_points(WRITTEN[TWO], 2)
    term.release("02")
    term.grade()
    assert term.row("ann", "written_score", "notes") == ("2", "")


@pytest.mark.parametrize("how", ["generate", "release"])
def test_marks_before_and_after_a_change_of_points_with_no_export_between(term, how):
    term.grade(own(worked()) | {"bo/x.ipynb": worked()})
    term.mark("ann", 2)
    term.set_points(WRITTEN[TWO], 4)
    getattr(term, how)(TWO)
    assert "'points': 4" in str(term.page("bo"))
    term.mark("bo", 2)
    term.grade()
    assert term.column("written_score") == {"ann": "4", "bo": "2"}
    assert "flagged" not in term.column("status").values()


def test_a_mark_from_the_time_when_points_changed_is_not_guessed_at(term):
    term.grade(canvas(7001, worked()))
    with (term.course / "nbgrader_config.py").open("a") as config:  # They have hooks of their own.
        config.write("c.GenerateAssignment.pre_convert_hook = lambda **_: None\n")
        config.write("c.GenerateAssignment.post_convert_hook = lambda **_: None\n")
    term.mark(ANN, 2)
    term.set_points(WRITTEN[TWO], 4)
    term.generate()
    assert "2 of 2, or of 4" in term.grade(lms=CANVAS.format(TWO)) and term.filled(TWO)[1] == ""
    term.mark(ANN, 3)
    term.grade()
    assert term.row(ANN, "written_score", "written_max", "status") == ("3", "4", "repaired")


@pytest.mark.parametrize(
    ("look", "total"),
    [
        (lambda term: term.mark("ann", None, "check-gelu", THREE), "6"),
        (lambda term: term.mark("ann", 0.5, "check-gelu", THREE), "4.5"),
        (lambda term: term.unflag("ann", THREE), "4.5"),
    ],
    ids=["cleared", "resolved", "unflagged"],
)
def test_a_mark_on_an_answer_since_mended_is_flagged_until_a_person_looks(term, look, total):
    term.grade(own(worked(THREE, ["gelu"], None), THREE))
    term.mark("ann", 0.5, "check-gelu", THREE)
    mended = term.download(own(perfect(THREE), THREE))
    for download in (mended, mended, None):
        term.grade(download)
        assert term.row("ann", "status", chapter=THREE) == ("flagged",)
        assert term.in_gradebook("ann", "check-gelu", THREE) == (2, 0.5, True)
    look(term)
    for download in (None, mended):
        term.grade(download)
        assert term.row("ann", "status", "total", chapter=THREE) == ("graded", total)


def test_a_changed_written_answer_is_flagged_until_it_is_marked_again(term):
    term.grade(canvas(7001, worked(), name=f"{TWO}.ipynb"))
    term.mark(ANN, 1)
    second = term.download(canvas(7002, worked(written="Other words."), name=f"{TWO}.ipynb"))
    for _ in range(2):
        term.grade(second, lms=CANVAS.format(TWO))
        assert term.row(ANN, "status", "total") == ("flagged", "8") and term.filled(TWO)[1] == ""
    assert f"The mark was given to:**\n\n> {ANSWER}" in term.page(ANN).cells[0].source
    term.mark(ANN, 2)
    term.grade(second, lms=CANVAS.format(TWO))
    assert term.row(ANN, "status", "total") == ("graded", "9") and term.filled(TWO)[1] == "100"


def test_a_mark_comes_back_with_the_answer_that_it_was_given_to(term):
    term.release("02", "Week 2")
    for text, mark in [("One.", 1), ("Two.", 2), ("One.", None)]:
        term.grade(own(worked(written=text)), assignment="Week 2")
        if mark:
            term.mark("ann", mark)
    assert term.row("ann", "written_score", "status") == ("1", "graded")


@pytest.mark.parametrize("is_undone", [True, False])
def test_an_edit_that_nbgrader_refuses_changes_no_grade(term, is_undone):
    term.grade(own(worked()))
    term.mark("ann", 2)
    term.grade()
    before = term.rows()
    fields = {"grade_id": "more", "grade": True, "points": 1, "solution": False, "locked": True}
    added = new_code_cell("1", metadata={"nbgrader": fields | {"schema_version": 3, "task": False}})
    term.edit(lambda cells: cells.append(added))
    with pytest.raises(NbGraderException):
        term.generate()
    if is_undone:
        term.edit(lambda cells: cells.pop())
    summary = term.grade()
    assert term.rows() == before and ("adds or removes more" in summary) != is_undone
    if not is_undone:
        with pytest.raises(CourseError, match="Undo that edit"):
            term.release("02")


@pytest.mark.parametrize("roster", [None, "username\nann\nbo\ncy\n"])
def test_a_student_removed_in_nbgrader_has_no_row(term, roster):
    download = term.download(own(worked()) | {"bo/x.ipynb": worked(), "cy/x.pdf": b"%PDF"})
    term.grade(download, roster)
    term.mark("ann", 2)
    term.grade()
    with term.nbgrader() as book:
        book.remove_student("ann")
        book.remove_student("cy")
    for _ in range(2):
        term.grade()
        assert list(term.rows()) == ["bo"] and not (term.course / "feedback" / "ann.html").exists()
    term.grade(download)
    assert term.column() == {"ann": "9", "bo": "", "cy": ""}


@pytest.mark.parametrize("lost", ["gradebook.db", "autograded", "release", "records"])
def test_what_is_lost_of_the_course_folder_comes_back(term, lost):
    download = term.download(own(worked()))
    term.grade(download)
    term.mark("ann", 1.5)
    term.comment("ann", "Good.")
    term.grade()
    path = term.course / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    term.grade(download if lost == "records" else None)
    assert term.row("ann", "total", "status") == ("8.5", "graded") and term.page("ann")
    assert term.sql("select manual_comment from comment where manual_comment") == []
    assert ("Good.",) in term.sql("select manual_comment from comment")


def test_a_damaged_record_that_has_no_copy_costs_one_grade_and_is_named(term):
    download = term.download(own(worked()) | {"bo/x.ipynb": perfect()})
    term.grade(download)
    term.mark("ann", 2)
    term.grade()
    term.sql("delete from gptcourse_copies")
    term.sql("update gptcourse_shown set state = json_remove(state, '$.clock')")
    [record] = term.course.glob("records/folder-ann*/*.json")
    record.write_text("{")
    assert f"{record} is damaged" in term.grade() and term.column() == {"bo": "7"}
    term.grade(download)
    assert term.column() == {"ann": "9", "bo": "7"}


def test_a_stray_file_among_the_records_is_named(term):
    term.grade(own(perfect()))
    [record] = term.course.glob("records/*/*.json")
    stray = shutil.copy(record, record.with_stem(f"{TWO} (conflicted copy)"))
    assert f"{stray} does not belong" in term.grade()


def test_an_older_gradebook_does_not_bring_back_older_points(term):
    term.grade(own(perfect()))
    older = (term.course / "gradebook.db").read_bytes()
    term.set_points("check-LayerNorm", 5)
    term.release()
    term.grade()
    (term.course / "gradebook.db").write_bytes(older)
    assert "No earlier grade changed" in term.grade() and term.column() == {"ann": "9"}


def test_a_record_of_a_later_format_is_refused(term):
    term.grade(own(worked()))
    [record] = term.course.glob("records/*/*.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 4}))
    with pytest.raises(CourseError, match="newer gptcourse"):
        term.grade()


def test_a_mark_saved_while_a_download_is_being_graded_is_kept(term):
    term.grade(own(worked()))
    submit = term.executor.submit
    term.executor.submit = lambda *job: term.mark("ann", 1.5) or submit(*job)
    term.grade(own(worked(wrong=["LayerNorm"])))
    assert term.row("ann", "total") == ("5.5",)


def test_a_flag_can_be_taken_off_in_course_toml_and_a_line_for_nothing_is_named(term):
    term.grade(canvas(7001, weak()))
    assert "filled, though flagged" in term.grade(canvas(7002, perfect()), lms=CANVAS.format(TWO))
    term.follow(term.report().partition("right as it stands")[2])
    term.declare(under="ignore", line='"12345678" = "a slip"')
    assert "has lines for 12345678, but no" in term.grade()
    assert term.row(ANN, "status") == ("repaired",)
    term.declare(under="ignore", line='"12345678" = "again"')
    with pytest.raises(CourseError, match='there twice .*`"12345678" = "a slip"`'):
        term.grade()


def test_an_empty_written_answer_beside_a_document_is_flagged(term):
    files = {"ann/answers.txt": b"Because.", f"bo/{TWO}.pdf": b"%PDF", f"bo/{TWO}.ipynb": perfect()}
    term.grade(files | own(perfect()))
    assert term.column("status") == {"ann": "flagged", "bo": "graded"}
    term.mark("ann", 2)
    term.grade()
    assert term.row("ann", "status", "total") == ("graded", "9")


def test_an_answer_merged_into_a_demonstration_is_flagged(term):
    def merge(cells):
        answer = cells[place(cells, "answer-LayerNorm")]
        answer["source"] = f"%%demo\n{answer['source']}"

    term.grade(own(worked(change=merge)))
    assert "part of a %%demo cell" in term.row("ann", "notes")[0]
    assert term.row("ann", "status") == ("flagged",)


def test_a_flag_that_was_dismissed_in_its_old_wording_stays_dismissed(term):
    term.grade({f"ann/{TWO}.ipynb": weak()})
    term.grade({f"ann/{TWO}.ipynb": perfect()})
    status, notes = term.row("ann", "status", "notes")
    assert status == "flagged" and "replaced an earlier submission" in notes

    # As the gradebook of an earlier release has it.
    term.sql(
        "update gptcourse_shown set state = replace(state, 'earlier submission', ?)",
        "earlier hand-in",
    )
    term.unflag("ann")
    term.grade()
    [record] = term.course.glob(f"records/*/{TWO}.json")
    assert "earlier hand-in" in record.read_text("utf-8")
    assert term.row("ann", "status", "notes") == ("graded", notes)
