"""Writing grades.csv, totals.csv and exercises.csv."""

from collections.abc import Iterable
from pathlib import Path

from gptcheck.notebooks.grade_ids import CHECK
from gptcourse.grading.common.csv_files import escape_formula, format_number, write_csv
from gptcourse.grading.common.file_names import student_id, usable_filename
from gptcourse.grading.common.times import format_local_time
from gptcourse.grading.config import Assignment, Settings
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.grading.scoring.totals import assignment_total

NOT_GRADED = "not-graded.csv"
COLUMNS = ["student", "chapter", "auto_score", "auto_max", "written_score", "written_max"]
COLUMNS += ["status", "notes", "total", "late", "submitted", "name"]
COLUMNS += ["assignment", "days_late", "late_penalty", "handin"]


def write_grades(course: Path, grades: list[Grade], settings: Settings) -> None:
    write_csv(course / "grades.csv", [COLUMNS, *(_cells(each, settings) for each in grades)])


def _cells(grade: Grade, settings: Settings) -> list[str]:
    layout, late, attempt = grade.layout, grade.lateness, grade.attempt
    scores = [
        value
        for is_manual in (False, True)
        for value in (grade.score(is_manual), layout.maximum(is_manual) if layout else None)
    ]
    return [
        escape_formula(grade.person.label),
        grade.chapter,
        *map(format_number, scores),
        grade.status,
        escape_formula("; ".join(grade.notes)),
        format_number(grade.total),
        "late" if late.is_late else "",
        format_local_time(late.time, settings.zone) if late.time else "",
        escape_formula(grade.person.name),
        escape_formula(settings.assignment_of(grade.chapter).name),
        format_number(late.days) if late.is_late else "",
        format_number(grade.penalty) if settings.late.share_per_day and attempt else "",
        f"#{attempt.handle}" if attempt else "",  # Without the #, a spreadsheet may see a number.
    ]


def write_totals(
    course: Path, grades: list[Grade], assignments: list[Assignment], maxima: dict[str, float]
) -> None:
    """A row for each student and a column for each assignment, for any other gradebook."""
    titles = [
        f"{a.name} (of {format_number(sum(maxima[c] for c in a.chapters))})" for a in assignments
    ]
    rows = [["student", "name", *map(escape_formula, titles)]]
    for person, own in group_by_person(grades).items():
        totals = [assignment_total(own, assignment.chapters) for assignment in assignments]
        cells = [
            format_number(total.value) if total and not total.obstacle else "" for total in totals
        ]
        rows.append([escape_formula(person.label), escape_formula(person.name), *cells])
    write_csv(course / "totals.csv", rows)


def write_exercises(course: Path, grades: list[Grade], layouts: dict[str, ChapterLayout]) -> None:
    """A row for each student and a column for each graded cell, before any late penalty."""
    chapters = sorted({each.chapter for each in grades} & layouts.keys())
    columns = [(c, question) for c in chapters for question in layouts[c].questions.values()]
    titles = [
        f"{c[:2]} {q.name.removeprefix(CHECK)} (of {format_number(q.points)})" for c, q in columns
    ]
    rows = [["student", "name", *titles]]
    for person, own in group_by_person(grades).items():
        scores = {(c, line.question): line.score for c in own for line in own[c].question_scores}
        cells = [format_number(scores.get(column)) for column in columns]
        rows.append([escape_formula(person.label), escape_formula(person.name), *cells])
    write_csv(course / "exercises.csv", rows)


def remove_feedback(course: Path, labels: Iterable[str]) -> None:
    """The page of a name that is nobody's now must not be sent."""
    for label in labels:
        name = usable_filename(student_id(label))
        (course / "feedback" / f"{name}.html").unlink(missing_ok=True)
