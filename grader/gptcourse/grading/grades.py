"""From an open course to its people and their grades, which formgrader is then made to show."""

from gptcourse.grading.course import Course
from gptcourse.grading.formgrader.gradebook import Changes
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.formgrader.writing import Formgrader, to_be_shown
from gptcourse.grading.lms.class_lists import read_class_list
from gptcourse.grading.scoring.changed_points import hold_scores_on_an_old_scale
from gptcourse.grading.scoring.compute import compute
from gptcourse.grading.scoring.grade import Grades
from gptcourse.grading.scoring.holds import hold_doubtful_grades
from gptcourse.grading.scoring.similarity import flag_copies
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People

KEPT_ROSTER = "roster.csv"


def kept_roster(course: Course) -> list[ClassList]:
    path = course.folder / KEPT_ROSTER
    return [read_class_list(path)] if path.exists() else []


def people_of(course: Course, lists: list[ClassList]) -> People:
    rows = [who for each in reversed(lists) for who in each.people]
    return People(course.ledger.attempts(), [*rows, *course.memory.listed], course.settings)


def derive(course: Course, people: People) -> Grades:
    """Take in the latest marks, compute the grades, and show them in nbgrader's gradebook."""
    contents = course.take_marks()
    grades = compute(course.ledger, people, course.layouts, course.settings, course.memory)
    flag_copies(grades.standings, course.masters)
    hold_doubtful_grades(grades.standings, course.ledger)
    course.remember_points()
    hold_scores_on_an_old_scale(grades.standings, course.masters, course.memory.written_for)
    adopted = Changes()
    for each in grades.standings:  # Stock nbgrader may have graded it, and a person marked it.
        key = each.person.id, each.chapter
        if key in contents.slots and key not in contents.shown:
            adopted.show(*key, vars(to_be_shown(each, course.ledger)), is_new=True)
    if adopted.inserts:
        course.gradebook.apply(adopted)
        return derive(course, people)
    rubrics = Rubrics(course.masters.values(), course.gradebook)
    formgrader = Formgrader(
        course.folder,
        course.directory,
        course.ledger,
        course.layouts,
        course.masters,
        contents,
        rubrics,
    )
    course.gradebook.apply(formgrader.changes(grades.standings))
    return grades


def refresh(course: Course) -> None:
    """Show new points in formgrader at once, so that every mark is known to be out of which."""
    derive(course, people_of(course, kept_roster(course)))
