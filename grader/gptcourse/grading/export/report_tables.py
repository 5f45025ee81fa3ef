"""The columns of the tables in report.html. To add a column, add a line to its table here.

The two tables under each chapter, of scores and of pass rates, are shared with the lesson page.
They are in templates/statistics.html.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Generic, TypeVar

from markupsafe import Markup

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.html_pages import PAGES
from gptcourse.grading.config import line_to_add
from gptcourse.grading.export.changes import Change
from gptcourse.grading.export.lms_file.filling import CellRemark
from gptcourse.grading.scoring.grade import Grade

Row = TypeVar("Row")

# The styles that a column can have. They are classes in templates/page.html.
NAME = "name"  # It is never squeezed narrower than a name.
SHORT = "short"  # It stays on one line.

NO_VALUE = "–"


@dataclass(frozen=True)
class Column(Generic[Row]):
    """A column's title, and the function that gives its cell in a row."""

    title: str
    cell: Callable[[Row], str]  # The text is escaped, unless it is Markup.
    style: str = ""
    # On a phone, each row becomes a card with no header. Then this puts the title before the cell.
    is_labelled: bool = False


@dataclass(frozen=True)
class ReportTable(Generic[Row]):
    """What the macro `show_table` in templates/report.html draws."""

    rows: list[Row]
    columns: list[Column[Row]]


@dataclass(frozen=True)
class UngradedFile:
    """One row of not-graded.csv."""

    file: str
    reason: str


def make_notes_table(grades: list[Grade]) -> ReportTable[Grade]:
    """Return the table under "Who needs a person's look", and the one under "Repaired"."""
    columns: list[Column[Grade]] = [
        Column("student", _render_student, NAME),
        Column("chapter", lambda grade: grade.chapter, SHORT),
        Column("status", lambda grade: grade.status, SHORT),
        Column("notes", _render_notes),
    ]
    return ReportTable(grades, columns)


def make_changes_table(changes: list[Change]) -> ReportTable[Change]:
    """Return the table under "Grades that this run changed"."""
    columns: list[Column[Change]] = [
        Column("student", lambda change: change.student, NAME),
        Column("chapter", lambda change: change.chapter, SHORT),
        Column("from", lambda change: change.old, NAME, is_labelled=True),
        Column("to", lambda change: change.new, NAME, is_labelled=True),
        Column("why", lambda change: change.why),
    ]
    return ReportTable(changes, columns)


def make_remarks_table(remarks: list[CellRemark]) -> ReportTable[CellRemark]:
    """Return the table under "The LMS's file"."""
    columns: list[Column[CellRemark]] = [
        Column("student", lambda remark: remark.student, NAME),
        Column("column", lambda remark: remark.column, NAME),
        Column("remark", lambda remark: _format_code(remark.text)),
    ]
    return ReportTable(remarks, columns)


def make_late_table(grades: list[Grade], zone: tzinfo) -> ReportTable[Grade]:
    """Return the table under "Late". `zone` is the course's time zone."""

    def submission_time(grade: Grade) -> str:
        return _format_time(grade.lateness.time, zone) or "not known"

    def due_time(grade: Grade) -> str:
        return _format_time(grade.lateness.due, zone) or NO_VALUE

    columns: list[Column[Grade]] = [
        Column("student", lambda grade: grade.person.name or grade.person.label, NAME),
        Column("chapter", lambda grade: grade.chapter, SHORT),
        Column("handed in", submission_time, SHORT, is_labelled=True),
        Column("due", due_time, SHORT, is_labelled=True),
        Column("days late", lambda grade: _format_number(grade.lateness.days), is_labelled=True),
        Column("points lost", lambda grade: _format_number(grade.penalty), is_labelled=True),
    ]
    return ReportTable(grades, columns)


def make_not_graded_table(files: list[UngradedFile]) -> ReportTable[UngradedFile]:
    """Return the table under "Files in the latest download that were not graded"."""
    columns: list[Column[UngradedFile]] = [
        Column("file", lambda ungraded: ungraded.file),
        Column("reason", lambda ungraded: ungraded.reason),
    ]
    return ReportTable(files, columns)


def _render_student(grade: Grade) -> Markup:
    """Return a student's label as a link to their feedback, with their name under it."""
    return Markup(PAGES.get_template("report_student.html").render(person=grade.person))


def _render_notes(grade: Grade) -> Markup:
    """Return what is known to be odd about a grade, and what the instructor can do about it."""
    how_to_accept = ""
    if grade.attempt and any(not flag.needs_a_fix for flag in grade.flags):
        how_to_accept = line_to_add("checked", grade.attempt.handle, '"why"')
    notes = PAGES.get_template("report_notes.html").render(
        grade=grade,
        is_held=any(flag.holds_grade for flag in grade.flags),
        how_to_accept=how_to_accept,
    )
    return Markup(notes)


def _format_code(text: str) -> Markup:
    """Return text as HTML, with what stands between backticks set as code."""
    return Markup(PAGES.call_filter("with_code", text))


def _format_number(value: float | None) -> str:
    return format_number(value) or NO_VALUE


def _format_time(time: datetime | None, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M}" if time else ""
