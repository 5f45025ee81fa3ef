"""The last step of `grade` and of `mark --read`: writing every output, and summarizing the run."""

from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.export import tables
from gptcourse.grading.export.changes import log_changes, mark_changes_reported
from gptcourse.grading.export.class_statistics import collect_statistics
from gptcourse.grading.export.feedback import FeedbackPages, write_feedback
from gptcourse.grading.export.feedback_zips import write_feedback_zips
from gptcourse.grading.export.lesson import write_lesson
from gptcourse.grading.export.lms_file.writing import write_lms_file
from gptcourse.grading.export.notices import find_notices
from gptcourse.grading.export.report import write_report
from gptcourse.grading.export.summary import RunOutcome, summarize_run
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.scoring.grade import ClassGrades, Grade
from gptcourse.grading.scoring.missing import find_missing_grades
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People
from gptref import CourseError


class LmsFileError(CourseError):
    """The LMS's file could not be filled in. Every other output has been written."""

    def __init__(self, message: str, summary: list[str]) -> None:
        super().__init__(message)
        self.summary = summary  # The summary of the run, to be printed before the error.


def export_results(
    course: Course,
    people: People,
    class_grades: ClassGrades,
    roster: ClassList | None,
    summary: list[str],
    sheet: Sheet | None = None,
    assignment: Assignment | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write every output of a run, and return `summary` with the lines about them added.

    `sheet`, `assignment` and `overwrite` are the options --lms-gradebook, --assignment and
    --overwrite. Raises LmsFileError, at the very end, if the sheet cannot be filled in.
    """
    assignments = _find_submitted_assignments(course, class_grades.grades)
    grades = _list_grades(course, people, class_grades, roster, assignments)

    # This comes before any grade is written, so that a run which is killed hides no change.
    changes = log_changes(course, grades)

    tables.write_grades(course, grades)
    tables.write_totals(course, grades, assignments)
    tables.write_exercises(course, grades)

    pages = FeedbackPages(course, grades)
    write_feedback(course, pages)
    feedback_zips = write_feedback_zips(course, pages, assignments)

    notices = find_notices(course, people, grades, roster)
    warnings = [*course.warnings, *class_grades.problems, *notices]

    lms_file = write_lms_file(course, people, grades, sheet, assignments, assignment, overwrite)

    statistics = collect_statistics(grades)
    write_lesson(course, statistics)

    outcome = RunOutcome(grades, changes, warnings, lms_file, feedback_zips)
    write_report(course, outcome, statistics)
    mark_changes_reported(course)

    summary = [*summary, *summarize_run(course, outcome, assignment)]
    if lms_file.error:
        raise LmsFileError(lms_file.error, summary)
    return summary


def _find_submitted_assignments(course: Course, grades: list[Grade]) -> list[Assignment]:
    """Return the assignments on which somebody has submitted work, in the chapters' order."""
    chapters = {grade.chapter for grade in grades if not grade.is_incidental}
    by_name = {}
    for chapter in sorted(chapters & course.layouts.keys()):
        assignment = course.settings.assignment_of(chapter)
        by_name[assignment.name] = assignment
    return list(by_name.values())


def _list_grades(
    course: Course,
    people: People,
    class_grades: ClassGrades,
    roster: ClassList | None,
    assignments: list[Assignment],
) -> list[Grade]:
    """Return the rows of grades.csv in order: the grades, and the roster's missing work."""
    expected = {
        chapter: course.layouts[chapter]
        for assignment in assignments
        for chapter in assignment.chapters
        if chapter in course.handed_out
    }
    enrolled = [people.person_for(identity) for identity in roster.people] if roster else []
    grades = [*class_grades.grades, *find_missing_grades(class_grades, enrolled, expected)]
    return sorted(grades, key=lambda grade: (grade.person.label.casefold(), grade.chapter))
