"""Computing the grades of an open course, and bringing nbgrader's gradebook up to date with them.

scoring/ only computes. This module does the reading and the writing around it, for `grade`,
`release` and `mark`.
"""

from gptcourse.grading.course import KEPT_ROSTER, Course
from gptcourse.grading.formgrader.gradebook import GradebookRows
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.formgrader.writing import Formgrader, adopt_stock_submissions
from gptcourse.grading.lms.class_lists import read_class_list
from gptcourse.grading.scoring.compute import compute_grades
from gptcourse.grading.scoring.grade import ClassGrades
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People


def read_kept_roster(course: Course) -> list[ClassList]:
    """Return a list of the last roster that `grade` was given, or an empty list."""
    path = course.folder / KEPT_ROSTER
    if not path.exists():
        return []
    return [read_class_list(path)]


def identify_people(course: Course, class_lists: list[ClassList]) -> People:
    """Work out who is who among the submitters, these lists, and the LMS's stored rows."""
    rows = [row for class_list in reversed(class_lists) for row in class_list.people]
    return People(course.ledger.attempts(), rows + course.state.lms_rows, course.settings)


def update_grades(course: Course, people: People) -> ClassGrades:
    """Take in the latest marks, compute the grades, and write them into nbgrader's gradebook.

    This writes to the ledger, to the course's state and to the gradebook. The gradebook comes last,
    so that no mark is written over before the ledger has it, even if the run is killed.
    """
    # Markers may have been at work since the course was opened.
    rows = course.import_manual_entries()
    course.store_original_points()
    class_grades = _compute_grades(course, people)

    if adopt_stock_submissions(class_grades.grades, rows, course.ledger):
        # `nbgrader autograde` made these submissions. Any marks on them can be read only now that
        # each has been matched with a student's attempt.
        rows = course.import_manual_entries()
        class_grades = _compute_grades(course, people)

    _write_to_gradebook(course, class_grades, rows)
    return class_grades


def refresh_gradebook(course: Course) -> None:
    """Show new points in formgrader at once, so that later marks are known to be out of them."""
    update_grades(course, identify_people(course, read_kept_roster(course)))


def _compute_grades(course: Course, people: People) -> ClassGrades:
    return compute_grades(
        course.ledger.records, people, course.layouts, course.settings, course.state, course.masters
    )


def _write_to_gradebook(course: Course, class_grades: ClassGrades, rows: GradebookRows) -> None:
    """Write the notebooks that formgrader shows, and then its rows, in one transaction."""
    rubrics = Rubrics(course.masters.values(), course.gradebook)
    formgrader = Formgrader(
        course.folder,
        course.directory,
        course.ledger,
        course.layouts,
        course.masters,
        rows,
        rubrics,
    )
    course.gradebook.apply(formgrader.changes(class_grades.grades))
