"""grades.csv, totals.csv and exercises.csv. Each is a list of columns, and a list of rows.

Instructors' own spreadsheets read these files, so a column keeps its title and its position. Add a
new one at the end.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from gptcheck.notebooks.grade_ids import CHECK
from gptcourse.grading.common.csv_files import escape_formula, format_number, write_csv
from gptcourse.grading.common.times import format_local_time
from gptcourse.grading.config import Assignment, Settings
from gptcourse.grading.course import Course
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.scoring.late_penalty import has_late_penalty
from gptcourse.grading.scoring.layout import Question
from gptcourse.grading.scoring.totals import assignment_total
from gptcourse.grading.students.people import Person

NOT_GRADED = "not-graded.csv"  # It is written as a download is read, and the report shows it.

Row = TypeVar("Row")


@dataclass(frozen=True)
class Column(Generic[Row]):
    """A column's title, and the function that gives its cell in a row.

    The function returns text, a number, or None for a blank. `_write_table` does the formatting.
    """

    title: str
    value: Callable[[Row], str | float | None]


def grade_columns(settings: Settings) -> list[Column[Grade]]:
    """Return the columns of grades.csv. To add one, add a line here, and to docs/grading.md."""
    return [
        Column("student", lambda grade: grade.person.label),
        Column("chapter", lambda grade: grade.chapter),
        Column("auto_score", lambda grade: grade.score(is_manual=False)),
        Column("auto_max", lambda grade: _maximum(grade, is_manual=False)),
        Column("written_score", lambda grade: grade.score(is_manual=True)),
        Column("written_max", lambda grade: _maximum(grade, is_manual=True)),
        Column("status", lambda grade: grade.status),
        Column("notes", lambda grade: "; ".join(grade.notes)),
        Column("total", lambda grade: grade.total),
        Column("late", lambda grade: "late" if grade.lateness.is_late else None),
        Column("submitted", lambda grade: _submission_time(grade, settings)),
        Column("name", lambda grade: grade.person.name),
        Column("assignment", lambda grade: settings.assignment_of(grade.chapter).name),
        Column("days_late", lambda grade: grade.lateness.days if grade.lateness.is_late else None),
        Column("late_penalty", lambda grade: _late_penalty(grade, settings)),
        Column("handin", _submission_id),
    ]


def write_grades(course: Course, grades: list[Grade]) -> None:
    """Write grades.csv, which has a row for each student and chapter."""
    _write_table(course.folder / "grades.csv", grade_columns(course.settings), grades)


def _maximum(grade: Grade, is_manual: bool) -> float | None:
    return grade.layout.maximum(is_manual) if grade.layout else None


def _submission_time(grade: Grade, settings: Settings) -> str | None:
    time = grade.lateness.time
    return format_local_time(time, settings.zone) if time else None


def _late_penalty(grade: Grade, settings: Settings) -> float | None:
    """Return the points lost. The cell is blank in a course that has no late policy."""
    return grade.penalty if has_late_penalty(settings) and grade.attempt else None


def _submission_id(grade: Grade) -> str | None:
    """Return the id that course.toml uses. Without the #, a spreadsheet may see a number."""
    return f"#{grade.attempt.handle}" if grade.attempt else None


@dataclass(frozen=True)
class StudentRow:
    """One row of totals.csv or exercises.csv."""

    person: Person
    grades: dict[str, Grade]  # By chapter.


STUDENT_COLUMNS: list[Column[StudentRow]] = [
    Column("student", lambda row: row.person.label),
    Column("name", lambda row: row.person.name),
]


def write_totals(course: Course, grades: list[Grade], assignments: list[Assignment]) -> None:
    """Write totals.csv, which has a column for each assignment that has been handed out.

    It is for a gradebook whose own file we cannot fill in.
    """
    columns = list(STUDENT_COLUMNS)
    for assignment in assignments:
        if any(chapter in course.handed_out for chapter in assignment.chapters):
            maximum = sum(course.layouts[chapter].maximum() for chapter in assignment.chapters)
            title = f"{assignment.name} (of {format_number(maximum)})"
            columns.append(Column(title, partial(_settled_total, assignment)))
    _write_table(course.folder / "totals.csv", columns, _student_rows(grades))


def _settled_total(assignment: Assignment, row: StudentRow) -> float | None:
    total = assignment_total(row.grades, assignment.chapters)
    if total is None or total.obstacle:
        return None
    return total.value


def write_exercises(course: Course, grades: list[Grade]) -> None:
    """Write exercises.csv, which has a column for each question, before any late penalty."""
    columns = list(STUDENT_COLUMNS)
    for chapter in sorted({grade.chapter for grade in grades} & course.layouts.keys()):
        number = chapter[:2]
        for question in course.layouts[chapter].questions.values():
            name = question.name.removeprefix(CHECK)
            title = f"{number} {name} (of {format_number(question.points)})"
            columns.append(Column(title, partial(_question_score, chapter, question)))
    _write_table(course.folder / "exercises.csv", columns, _student_rows(grades))


def _question_score(chapter: str, question: Question, row: StudentRow) -> float | None:
    if chapter in row.grades:
        for question_score in row.grades[chapter].question_scores:
            if question_score.question == question:
                return question_score.score
    return None


def _student_rows(grades: list[Grade]) -> list[StudentRow]:
    return [
        StudentRow(person, by_chapter) for person, by_chapter in group_by_person(grades).items()
    ]


def _write_table(path: Path, columns: list[Column[Row]], rows: Iterable[Row]) -> None:
    lines = [[_format_cell(column.title) for column in columns]]
    for row in rows:
        lines.append([_format_cell(column.value(row)) for column in columns])
    write_csv(path, lines)


def _format_cell(value: str | float | None) -> str:
    """Return a cell's text. Any text may be a student's own, so it is never left as a formula."""
    if isinstance(value, str):
        return escape_formula(value)
    return format_number(value)
