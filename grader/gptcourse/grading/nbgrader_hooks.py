"""Keeping the marks right when an instructor runs `nbgrader generate_assignment`.

That command may change a question's points, and the gradebook does not say which points a mark was
given out of. So the marks are read just before it, and the gradebook is rewritten just after.

`grade` and `release` generate chapters too, and take these steps themselves. They hold the course's
lock, so then each hook meets a CourseError, and does nothing.
"""

from contextlib import suppress
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from gptcourse.grading.config import read_settings
from gptcourse.grading.course import import_manual_entries, lock_course, open_course
from gptcourse.grading.formgrader.gradebook import open_gradebook
from gptcourse.grading.grades import refresh_gradebook
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.nbgrader_config import course_config
from gptref import CourseError


def before_generating(folder: Path) -> None:
    """Take the marks into the ledger, while the points are those that they were given out of."""
    # The course is not opened, since that might generate the very chapter that nbgrader is at.
    directory = CourseDirectory(config=course_config(folder))
    with suppress(CourseError), lock_course(folder), open_gradebook(directory) as gradebook:
        layouts = gradebook.layouts()
        rows = gradebook.contents(layouts)
        import_manual_entries(folder, rows, Ledger(folder), layouts, masters={})


def after_generating(folder: Path) -> None:
    """Show every mark in the gradebook as its share of the new points."""
    with suppress(CourseError), open_course(folder, read_settings(folder)) as course:
        refresh_gradebook(course)
