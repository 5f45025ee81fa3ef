"""Writing grades.csv, totals.csv and exercises.csv."""

from collections.abc import Iterable
from pathlib import Path

from gptcheck.notebooks.grade_ids import CHECK
from gptcourse.grading.common.csv_files import as_text, number, write_sheet
from gptcourse.grading.common.names import student_id, usable_filename
from gptcourse.grading.common.times import by_the_clock
from gptcourse.grading.config import Assignment, Settings
from gptcourse.grading.scoring.grade import Standing, by_person
from gptcourse.grading.scoring.layout import Layout
from gptcourse.grading.scoring.totals import total_of

NOT_GRADED = "not-graded.csv"
COLUMNS = ["student", "chapter", "auto_score", "auto_max", "written_score", "written_max"]
COLUMNS += ["status", "notes", "total", "late", "submitted", "name"]
COLUMNS += ["assignment", "days_late", "late_penalty", "handin"]


def write_grades(course: Path, standings: list[Standing], settings: Settings) -> None:
    write_sheet(course / "grades.csv", [COLUMNS, *(_cells(each, settings) for each in standings)])


def _cells(standing: Standing, settings: Settings) -> list[str]:
    layout, late, attempt = standing.layout, standing.lateness, standing.attempt
    scores = [
        value
        for by_a_person in (False, True)
        for value in (standing.score(by_a_person), layout.maximum(by_a_person) if layout else None)
    ]
    return [
        as_text(standing.person.label),
        standing.chapter,
        *map(number, scores),
        standing.status,
        as_text("; ".join(standing.notes)),
        number(standing.total),
        "late" if late.is_late else "",
        by_the_clock(late.time, settings.zone) if late.time else "",
        as_text(standing.person.name),
        as_text(settings.assignment_of(standing.chapter).name),
        number(late.days) if late.is_late else "",
        number(standing.penalty) if settings.share_per_day and attempt else "",
        f"#{attempt.handle}" if attempt else "",  # Without the #, a spreadsheet may see a number.
    ]


def write_totals(
    course: Path, standings: list[Standing], assignments: list[Assignment], maxima: dict[str, float]
) -> None:
    """A row for each student and a column for each assignment, for any other gradebook."""
    titles = [f"{a.name} (of {number(sum(maxima[c] for c in a.chapters))})" for a in assignments]
    rows = [["student", "name", *map(as_text, titles)]]
    for person, own in by_person(standings).items():
        totals = [total_of(own, assignment.chapters) for assignment in assignments]
        cells = [number(total.value) if total and not total.obstacle else "" for total in totals]
        rows.append([as_text(person.label), as_text(person.name), *cells])
    write_sheet(course / "totals.csv", rows)


def write_exercises(course: Path, standings: list[Standing], layouts: dict[str, Layout]) -> None:
    """A row for each student and a column for each graded cell, before any late penalty."""
    chapters = sorted({each.chapter for each in standings} & layouts.keys())
    columns = [(c, question) for c in chapters for question in layouts[c].questions.values()]
    titles = [f"{c[:2]} {q.name.removeprefix(CHECK)} (of {number(q.points)})" for c, q in columns]
    rows = [["student", "name", *titles]]
    for person, own in by_person(standings).items():
        scores = {(c, line.question): line.score for c in own for line in own[c].lines}
        cells = [number(scores.get(column)) for column in columns]
        rows.append([as_text(person.label), as_text(person.name), *cells])
    write_sheet(course / "exercises.csv", rows)


def remove_feedback(course: Path, labels: Iterable[str]) -> None:
    """The page of a name that is nobody's now must not be sent."""
    for label in labels:
        name = usable_filename(student_id(label))
        (course / "feedback" / f"{name}.html").unlink(missing_ok=True)
