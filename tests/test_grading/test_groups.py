"""An assignment keeps its groups, and a group shares its extension."""

import pytest

from gptref import CourseError
from terms import THREE, TWO, blank, perfect, weak, worked

HEADER = "username,name,group\n"
FIRST = f"{HEADER}ann,Ann Doe,A\nbo,Bo Kim,A\ncy,Cy Roe,B\ndi,Di Fox,B\ned,Ed Ito,\n"
SECOND = f"{HEADER}ann,Ann Doe,A\nbo,Bo Kim,B\ncy,Cy Roe,A\ndi,Di Fox,C\ned,Ed Ito,C\n"


@pytest.fixture
def term(term):
    term.set_zone("UTC")
    for chapter, name in [("02", "Week 2"), ("03", "Week 3")]:
        term.release(chapter, name, "2026-03-01 23:59")
        term.declare(under=f'assignments."{name}"', line="groups = true")
    return term


def sent(who, content, day=1, chapter=TWO):
    return {f"HW_{who}_attempt_2026-03-0{day}-09-00-00_{chapter}.ipynb": content}


def totals(term, chapter=TWO):
    return {student: total for student, total in term.column(chapter=chapter).items() if total}


@pytest.mark.parametrize("assignment", ["Week 2", None])
@pytest.mark.parametrize("roster", [SECOND, None], ids=["given again", "remembered"])
def test_later_work_for_an_old_week_goes_to_that_weeks_groups(term, assignment, roster):
    week_2 = term.download(sent("ann", weak()))
    assert "from your class list, 2 in all" in term.grade(week_2, FIRST, assignment="Week 2")
    term.grade(sent("ann", perfect(THREE), chapter=THREE), SECOND, assignment="Week 3")
    assert totals(term, THREE) == {"ann": "6", "cy": "6"}
    assert "--regroup" in term.grade(week_2, roster, assignment=assignment)
    assert totals(term) == {"ann": "4", "bo": "4"}
    # A resubmission, a group's first work, and that of somebody who was in no group then.
    late = sent("ann", perfect(), 2) | sent("cy", weak(), 2) | sent("ed", perfect(), 2)
    term.grade(late, roster, assignment=assignment)
    assert totals(term) == {"ann": "7", "bo": "7", "cy": "4", "di": "4", "ed": "7"}


def test_regroup_replaces_the_groups_of_the_named_assignment_alone(term):
    term.grade(sent("ann", weak()), FIRST, assignment="Week 2")
    term.grade(sent("ann", perfect(THREE), chapter=THREE), assignment="Week 3")
    summary = term.grade(roster=SECOND, assignment="Week 3", regroup=True)
    assert f"bo, {THREE}: 6 of 8 -> nothing" in summary
    for _ in range(2):
        assert totals(term) == {"ann": "4", "bo": "4"}
        assert totals(term, THREE) == {"ann": "6", "cy": "6"}
        term.grade(roster=FIRST)


@pytest.mark.parametrize(
    ("roster", "assignment", "told"),
    [(FIRST, None, "with --assignment"), ("username\nann\n", "Week 2", "`group` column")],
)
def test_a_regroup_that_cannot_be_meant_is_refused(term, roster, assignment, told):
    term.grade(sent("ann", weak()), FIRST)
    with pytest.raises(CourseError, match=told):
        term.grade(roster=roster, assignment=assignment, regroup=True)


def test_the_groups_outlast_the_loss_of_the_courses_memory(term):
    term.grade(sent("ann", weak()), FIRST)
    (term.course / "records" / "course.json").unlink()
    term.sql("delete from gptcourse_copies where name = 'course'")
    term.grade(sent("ann", perfect(), 2), SECOND)
    assert totals(term) == {"ann": "7", "bo": "7"}


def test_then_an_unchanged_roster_tells_of_the_groups_that_have_yet_to_hand_in(term):
    term.grade(sent("ann", weak()), FIRST)
    (term.course / "records" / "course.json").unlink()
    term.sql("delete from gptcourse_copies where name = 'course'")
    term.grade(sent("cy", perfect(), 2))
    assert totals(term) == {"ann": "4", "bo": "4", "cy": "7", "di": "7"}


def test_a_blank_copy_that_came_along_does_not_fix_next_weeks_groups(new_term):
    new_term.release("02,03")
    new_term.grade({"A/a.ipynb": weak(), "A/b.ipynb": blank(THREE)}, FIRST)
    new_term.grade({"A/b.ipynb": perfect(THREE)}, SECOND)
    assert totals(new_term, THREE) == {"ann": "6", "cy": "6"}


def test_the_advice_for_a_groups_unreadable_file_mends_every_members_grade(term):
    term.grade({f"A/{TWO}.pdf": b"%PDF"}, FIRST)
    assert "`emailed/a/`" in term.report()
    term.grade({f"a/{TWO}.ipynb": perfect()})
    assert totals(term) == {"ann": "7", "bo": "7"}


def test_a_student_in_two_groups_is_named(term):
    assert "ann is in several groups" in term.grade(sent("ann", weak()), f"{FIRST}ann,Ann Doe,B\n")
    assert totals(term) == {"ann": "4"}


@pytest.mark.parametrize("member", ["ann", "bo"])
@pytest.mark.parametrize("where", ["course.toml", "nbgrader"])
def test_one_members_extension_covers_the_groups_submission(term, member, where):
    term.declare(under="late", line="share_per_day = 0.1")
    term.grade(sent("ann", perfect(), 4) | sent("cy", perfect(), 4), FIRST)
    if where == "nbgrader":
        with term.nbgrader() as book:
            book.grant_extension(TWO, member, days=3)
    else:
        term.declare(under='assignments."Week 2"', line=f"extensions = {{ {member} = 3 }}")
    term.grade()
    assert totals(term) == {"ann": "7", "bo": "7", "cy": "4.9", "di": "4.9"}


def test_a_group_whose_members_marks_differ_is_named(term):
    assert "1 written answer to mark" in term.grade(sent("ann", worked()), FIRST)
    term.mark("ann", 2)
    assert "different marks" not in term.grade()
    term.mark("bo", 1)
    assert "ann has 9, bo has 8" in term.grade()
