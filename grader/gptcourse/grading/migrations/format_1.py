"""Converting a course of format 1, whose records each held one student's latest submission.

Each old record becomes an attempt in the ledger. The marks are only in the gradebook, so each
submission there gets a displayed state with no values, after which its marks are imported like any
others. Every step can be done twice, and an old record is moved away last, so a kill loses nothing.
"""

import csv
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from gptcourse.grading.common.file_names import student_id
from gptcourse.grading.formgrader.autograded import file_size, page_path
from gptcourse.grading.formgrader.changes import GradebookChanges
from gptcourse.grading.formgrader.displayed import UNKNOWN_SIZE, DisplayedState
from gptcourse.grading.formgrader.gradebook import Gradebook
from gptcourse.grading.ledger.file_format import DAMAGE
from gptcourse.grading.ledger.records import CourseState
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.migrations.format_1_records import (
    make_attempt,
    make_attempt_id,
    recover_from_page,
)
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.notebook.master import Master

OLD_RECORDS = "records-format-1"
# The quote that grades.csv has before a name that a spreadsheet would take for a formula.
FORMULA_ESCAPE = re.compile(r"^.(?=[=+@-])")


def remember_format_1(course: Path, ledger: Ledger, state: CourseState) -> None:
    """Fill in a course's first state from what format 1 has left, if anything.

    The old grades.csv is taken as the grades last logged, so that any change from it is reported.
    """
    # `grade` made a release of each chapter that it graded, so only another one proves a `release`.
    graded_chapters = {old.get("chapter") for old in ledger.older.values()}
    released_chapters = {path.parent.name for path in course.glob("release/[0-9]*/*.ipynb")}
    state.has_released = bool(released_chapters - graded_chapters)

    attempt_ids = {
        f"{old.get('chapter')}/{old.get('student')}": make_attempt_id(old)
        for old in ledger.older.values()
    }
    was_exported = (course / "lms-grades.csv").exists()
    with suppress(OSError, *DAMAGE), (course / "grades.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if row["status"] == "missing":
                continue
            key = f"{row['chapter']}/{FORMULA_ESCAPE.sub('', row['student'])}"
            total = _parse_score(row["total"])
            maximum = float(row["auto_max"] or 0) + float(row["written_max"] or 0)
            state.logged_grades[key] = {
                "total": total,
                "automatic": _parse_score(row["auto_score"]),
                "maximum": maximum,
                "late": bool(row["late"]),
                "id": attempt_ids.get(key),
            }
            if total is not None and was_exported:
                state.format_1_totals[key] = [total, maximum]


def _parse_score(text: str) -> float | None:
    return float(text) if text else None


def migrate(
    course: Path,
    ledger: Ledger,
    gradebook: Gradebook,
    layouts: dict[str, ChapterLayout],
    masters: dict[str, Master],
) -> None:
    """Convert the records in `ledger.older`, and move their files to records-format-1/."""
    contents = gradebook.contents(layouts)
    changes = GradebookChanges()
    # Format 1 did not keep what a download was for, so take all that the student has submitted.
    chapters_of = defaultdict(set)
    for old in ledger.older.values():
        chapters_of[old.get("student"), old.get("lms_id")].add(str(old.get("chapter")))

    converted = []
    for path, old in ledger.older.items():
        try:
            attempt = make_attempt(old)
            student = student_id(old["student"])
            attempt.chapters = sorted(chapters_of[old["student"], old["lms_id"]] - {""})
        except DAMAGE:
            ledger.damaged.append(path)
            continue
        chapter = attempt.chapter
        page_file = page_path(course, student, chapter)
        page = recover_from_page(page_file, attempt, old, masters.get(chapter), ledger)

        record = ledger.record_of(attempt)
        record.attempts = [other for other in record.attempts if other.id != attempt.id]
        record.attempts.append(attempt)
        key = (student, chapter)
        if key in contents.submissions and key not in contents.displayed:
            displayed = DisplayedState(
                submitter=record.submitter,
                creation_id=record.creation_id,
                attempt_id=attempt.id,
                student_refs=[record.submitter],
                submitters=[record.submitter],
                answer_ids=page.answer_ids,
                points=page.points,
                page_size=file_size(page_file) or UNKNOWN_SIZE,
            )
            changes.store_displayed(student, chapter, displayed)
        elif attempt.summary and contents.students and student not in contents.students:
            # A person has deleted the student. A gradebook with no students was only lost.
            record.removed_refs = [record.submitter]
        ledger.save(record)
        converted.append(path)

    gradebook.apply(changes)
    for path in converted:
        _move_away(path, course / OLD_RECORDS)
    ledger.older = {}


def _move_away(path: Path, archive: Path) -> None:
    """Move an old record into the archive, and delete its student's folder if that is empty."""
    destination = archive / path.parent.name / path.name
    destination.parent.mkdir(parents=True, exist_ok=True)
    path.replace(destination)
    with suppress(OSError):
        path.parent.rmdir()
