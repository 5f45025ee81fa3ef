"""Writing lms-grades.csv, which is the LMS's own file filled in, and lms-remarks.csv."""

from dataclasses import dataclass, field

from gptcourse.grading.common.csv_files import escape_formula, write_csv
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.export.lms_file.columns import Target, find_targets
from gptcourse.grading.export.lms_file.filling import CellRemark, ColumnFiller
from gptcourse.grading.export.lms_file.worksheet import find_worksheet_target
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.students.people import People
from gptref import CourseError

GRADES_FILE = "lms-grades.csv"
REMARKS_FILE = "lms-remarks.csv"


@dataclass(frozen=True)
class LmsOutcome:
    """What became of the LMS's file in one run."""

    summary: list[str] = field(default_factory=list)  # Lines for the instructor.
    remarks: list[CellRemark] = field(default_factory=list)
    error: str = ""  # Why it could not be filled in, if it could not.


def write_lms_file(
    course: Course,
    people: People,
    grades: list[Grade],
    sheet: Sheet | None,
    assignments: list[Assignment],
    requested: Assignment | None,
    overwrite: bool,
) -> LmsOutcome:
    """Fill in the instructor's sheet, if they gave one, and write it out.

    It gets the grades of `requested`, or with None, those of all `assignments`. An error is
    returned and not raised, so that the run's other outputs are still written.
    """
    if sheet is None:
        return LmsOutcome(summary=_warn_of_stale_file(course))
    try:
        targets = _choose_targets(course, people, grades, sheet, assignments, requested)
        return _fill_and_write(course, people, grades, sheet, targets, overwrite)
    except CourseError as error:
        return LmsOutcome(summary=_warn_of_stale_file(course), error=error.message)


def _choose_targets(
    course: Course,
    people: People,
    grades: list[Grade],
    sheet: Sheet,
    assignments: list[Assignment],
    requested: Assignment | None,
) -> list[Target]:
    """Return the columns to fill in, each with the chapters that it counts."""
    if requested:
        for chapter in requested.chapters:
            if chapter not in course.layouts:
                raise CourseError(
                    f"Nobody has handed in {chapter}, so there is nothing to fill in."
                )
    if sheet.is_one_assignment:
        attempts = [attempt for grade in grades for attempt in grade.attempts]
        return [find_worksheet_target(sheet, attempts, people, requested, course.settings)]
    if requested:
        return find_targets(course, sheet, [requested], is_requested=True)
    return find_targets(course, sheet, assignments, is_requested=False)


def _fill_and_write(
    course: Course,
    people: People,
    grades: list[Grade],
    sheet: Sheet,
    targets: list[Target],
    overwrite: bool,
) -> LmsOutcome:
    grades_by_person = group_by_person(grades)
    summary = [f"Filled in {GRADES_FILE}, for you to upload to {sheet.system}:"]
    remarks = []
    for target in targets:
        column = ColumnFiller(course, people, grades_by_person, sheet, target, overwrite).fill()
        summary.append(f"  {column.summary}")
        remarks += column.remarks

    course.save()  # First, so that no value can reach the LMS without being known as ours.
    write_csv(course.folder / GRADES_FILE, sheet.rows_to_upload(), sheet.delimiter)

    rows = [["student", "column", "remark"]]
    for remark in remarks:
        rows.append([escape_formula(text) for text in (remark.student, remark.column, remark.text)])
    write_csv(course.folder / REMARKS_FILE, rows)
    return LmsOutcome(summary, remarks)


def _warn_of_stale_file(course: Course) -> list[str]:
    """Return a warning if an earlier run's file is still there, to be uploaded by mistake."""
    if not (course.folder / GRADES_FILE).exists():
        return []
    return [
        f"{GRADES_FILE} is stale: an earlier run wrote it. Give --lms-gradebook to get a new one."
    ]
