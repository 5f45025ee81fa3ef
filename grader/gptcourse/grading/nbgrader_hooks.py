"""What happens to the marks around `nbgrader generate_assignment`."""

from contextlib import suppress
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from gptcourse.grading.config import read_settings
from gptcourse.grading.course import import_manual_entries, locked, open_course
from gptcourse.grading.formgrader.gradebook import open_gradebook
from gptcourse.grading.grades import refresh
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.nbgrader_config import course_config
from gptref import CourseError


def before_generating(folder: Path) -> None:
    """Take in the marks while the points are still those that they were given out of."""
    # If the course is locked, `grade` or `release` is doing the generating, and has seen to this.
    directory = CourseDirectory(config=course_config(folder))
    with suppress(CourseError), locked(folder), open_gradebook(directory) as gradebook:
        layouts = gradebook.layouts()
        import_manual_entries(folder, gradebook.contents(layouts), Ledger(folder), layouts, {})


def after_generating(folder: Path) -> None:
    with suppress(CourseError), open_course(folder, read_settings(folder)) as course:
        refresh(course)
