"""From an open course to its people and their grades, which formgrader is then made to show."""

from contextlib import suppress
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from gptcourse.grading.classlist import ClassList
from gptcourse.grading.copying import flag_copies
from gptcourse.grading.course import Course, locked, open_course
from gptcourse.grading.formgrader import Formgrader, to_be_shown
from gptcourse.grading.gradebook import Changes, open_gradebook
from gptcourse.grading.holds import hold_doubtful_grades
from gptcourse.grading.ledger import Ledger
from gptcourse.grading.marks import take_marks
from gptcourse.grading.people import People
from gptcourse.grading.rubrics import Rubrics
from gptcourse.grading.scales import hold_scores_on_an_old_scale, remember_points
from gptcourse.grading.scores import Grades, compute
from gptcourse.grading.settings import read_settings
from gptcourse.release import course_config
from gptref import CourseError

KEPT_ROSTER = "roster.csv"


def kept_roster(course: Course) -> list[ClassList]:
    path = course.folder / KEPT_ROSTER
    return [ClassList.read(path)] if path.exists() else []


def people_of(course: Course, lists: list[ClassList]) -> People:
    rows = [who for each in reversed(lists) for who in each.people]
    return People(course.ledger.attempts(), [*rows, *course.memory.listed], course.settings)


def derive(course: Course, people: People) -> Grades:
    """Take in the latest marks, compute the grades, and show them in nbgrader's gradebook."""
    contents = course.take_marks()
    grades = compute(course.ledger, people, course.layouts, course.settings, course.memory)
    flag_copies(grades.standings, course.masters)
    hold_doubtful_grades(grades.standings, course.ledger)
    remember_points(course)
    hold_scores_on_an_old_scale(grades.standings, course)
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


def before_generating(folder: Path) -> None:
    """Take in the marks while the points are still those that they were given out of."""
    # If the course is locked, `grade` or `release` is doing the generating, and has seen to this.
    directory = CourseDirectory(config=course_config(folder))
    with suppress(CourseError), locked(folder), open_gradebook(directory) as gradebook:
        layouts = gradebook.layouts()
        take_marks(folder, gradebook.contents(layouts), Ledger(folder), layouts, {})


def after_generating(folder: Path) -> None:
    with suppress(CourseError), open_course(folder, read_settings(folder)) as course:
        refresh(course)
