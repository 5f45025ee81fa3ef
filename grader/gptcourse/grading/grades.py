"""From an open course to its people and their grades, which formgrader is then made to show."""

from gptcourse.grading.course import Course
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.formgrader.writing import Formgrader, adopt_stock_submissions
from gptcourse.grading.lms.class_lists import read_class_list
from gptcourse.grading.scoring.changed_points import hold_scores_on_an_old_scale
from gptcourse.grading.scoring.compute import compute_grades
from gptcourse.grading.scoring.grade import ClassGrades
from gptcourse.grading.scoring.holds import hold_doubtful_grades
from gptcourse.grading.scoring.similarity import flag_copies
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People

KEPT_ROSTER = "roster.csv"


def read_kept_roster(course: Course) -> list[ClassList]:
    path = course.folder / KEPT_ROSTER
    return [read_class_list(path)] if path.exists() else []


def identify_people(course: Course, lists: list[ClassList]) -> People:
    rows = [who for each in reversed(lists) for who in each.people]
    return People(course.ledger.attempts(), [*rows, *course.state.lms_rows], course.settings)


def update_grades(course: Course, people: People) -> ClassGrades:
    """Take in the latest marks, compute the grades, and show them in nbgrader's gradebook."""
    contents = course.import_manual_entries()
    class_grades = compute_grades(
        course.ledger.records, people, course.layouts, course.settings, course.state, course.masters
    )
    flag_copies(class_grades.grades, course.masters)
    hold_doubtful_grades(class_grades.grades, course.ledger)
    course.remember_points()
    hold_scores_on_an_old_scale(
        class_grades.grades, course.masters, course.state.original_test_points
    )
    if adopt_stock_submissions(class_grades.grades, contents, course.ledger):
        return update_grades(course, people)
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
    course.gradebook.apply(formgrader.changes(class_grades.grades))
    return class_grades


def refresh(course: Course) -> None:
    """Show new points in formgrader at once, so that every mark is known to be out of which."""
    update_grades(course, identify_people(course, read_kept_roster(course)))
