"""Comparing the ledger with a gradebook of format 1 or 2, once for each submission.

Such a gradebook has no copy of the ledger, only the values that it last displayed. Where those are
not what the ledger would display, one of the two has been replaced by an older copy. This looks
for evidence of which is the newer. If the gradebook is, its values are entered in the ledger. If
the ledger is, nothing needs doing. If nothing tells, a conflict is entered, for a person to settle.

A displayed state has no `clock` until it has been compared.
"""

import csv
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from gptcheck.notebooks.grade_ids import CHECK
from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.file_names import student_id
from gptcourse.grading.formgrader.displayed import DisplayedState
from gptcourse.grading.formgrader.gradebook import GradebookRows
from gptcourse.grading.ledger.conflicts import make_conflict
from gptcourse.grading.ledger.file_format import DAMAGE
from gptcourse.grading.ledger.records import LOST, MARK, Entry, Record
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.migrations.format_2_differences import Difference, find_differences
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.grading.scoring.manual_marks import scale_mark

LOST_ATTEMPT = "the ledger has lost the submission that was graded last, and has an older one"


class Newer(Enum):
    """Which of the two is the newer, for one submission."""

    GRADEBOOK = auto()
    LEDGER = auto()
    UNKNOWN = auto()


def upgrade_gradebook(
    course: Path, contents: GradebookRows, ledger: Ledger, layouts: dict[str, ChapterLayout]
) -> set[tuple[str, str]]:
    """Compare each submission of an older format with the ledger, and set its state's clock.

    Return the student and chapter of each. The caller must store their states in the gradebook.
    """
    # A group's other members follow the one who was marked, so that one's marks come back first.
    with_own_entries = []
    others = []
    for student, chapter in sorted(contents.displayed.keys() & contents.submissions.keys()):
        displayed = contents.displayed[student, chapter]
        if displayed.clock is not None:
            continue
        if displayed.find_own_entries(ledger, chapter):
            with_own_entries.append((student, chapter))
        else:
            others.append((student, chapter))

    to_compare = with_own_entries + others
    if to_compare:
        comparison = _Comparison(course, contents, ledger, layouts)
        for student, chapter in to_compare:
            comparison.compare(student, chapter)
    return set(to_compare)


class _Comparison:
    def __init__(
        self,
        course: Path,
        contents: GradebookRows,
        ledger: Ledger,
        layouts: dict[str, ChapterLayout],
    ) -> None:
        self.course = course
        self.contents = contents
        self.ledger = ledger
        self.layouts = layouts
        self.clock = ledger.tick()
        # A record has a history only once it is saved in format 3, which follows a comparison.
        self.compared_before = set()
        for key, record in ledger.records.items():
            version = ledger.version_of(record)
            if version and version.earlier:
                self.compared_before.add(key)

    def compare(self, student: str, chapter: str) -> None:
        """Enter what only the gradebook has of one submission, and set its state's clock.

        The clock stays None while the ledger has no attempt of the student's to enter it with.
        """
        displayed = self.contents.displayed[student, chapter]
        records = [
            record for record in displayed.find_records(self.ledger, chapter) if record.attempts
        ]
        if not records:
            self.ledger.warn(
                f"The ledger has lost {chapter} of {student}, whose marks the gradebook still has. "
                "Grade the download that held it again."
            )
            return

        main_record = records[0]
        differences = find_differences(displayed, records)
        attempt_ids = {attempt.id for record in records for attempt in record.attempts}
        is_attempt_lost = displayed.attempt_id not in attempt_ids
        has_unknown_value = any(difference.later_entries is None for difference in differences)
        if self._was_saved_since(main_record, student, displayed):
            newer = Newer.LEDGER
            is_attempt_lost = False  # The newer record has replaced it on purpose.
        elif is_attempt_lost or has_unknown_value:
            newer = Newer.GRADEBOOK
        else:
            newer = self._find_newer_by_export(student, chapter, differences)

        entries = self._settle(differences, newer, displayed)
        if is_attempt_lost:
            refs = displayed.student_refs
            entries.append(Entry(LOST, self.clock, displayed.attempt_id, refs, text=LOST_ATTEMPT))
        if entries:
            main_record.entries += entries
            self.ledger.save(main_record)
        if differences and newer is Newer.GRADEBOOK:
            self.ledger.warn("Took from the gradebook some marks that the ledger had lost.")

    def _settle(
        self, differences: list[Difference], newer: Newer, displayed: DisplayedState
    ) -> list[Entry]:
        """Return the entries that the differences call for, and set `displayed.clock`."""
        entries = []
        displayed.clock = self.clock
        for difference in differences:
            if difference.later_entries is None or newer is Newer.GRADEBOOK:
                entries.append(replace(difference.displayed, clock=self.clock))
                continue
            # The gradebook has never displayed the later entries, so its clock is before theirs.
            displayed.clock = min(displayed.clock, difference.later_entries[0].clock - 1)
            if newer is Newer.UNKNOWN:
                assert difference.latest
                entries.append(make_conflict(difference.latest, difference.displayed, self.clock))
        return entries

    def _was_saved_since(self, record: Record, student: str, displayed: DisplayedState) -> bool:
        """Return whether a record is known to be newer than what the gradebook displayed."""
        if record.creation_id != displayed.creation_id:
            return False
        last_read = record.format_2_reads.get(student)
        if last_read and last_read["version"] == displayed.format_2_version:
            return True  # The record has taken in edits to this very state.
        return (record.submitter, record.chapter) in self.compared_before

    def _find_newer_by_export(
        self, student: str, chapter: str, differences: list[Difference]
    ) -> Newer:
        """Return which of the two has the scores that the last run wrote into exercises.csv."""
        questions = self.layouts[chapter].questions
        auto_scores = {}
        for cell_id, row in self.contents.submissions[student, chapter].grades.items():
            if cell_id in questions:
                auto_scores[questions[cell_id].name] = row.auto_score

        agreeing = set()
        for difference in differences:
            if difference.displayed.kind != MARK or not difference.latest:
                continue
            cell = difference.displayed.cell
            points = difference.displayed.points
            column = _name_column(chapter, cell, points)
            exported = self._exported_scores.get(student, {}).get(column)
            if exported == _format_score(difference.displayed, points, auto_scores.get(cell)):
                agreeing.add(Newer.GRADEBOOK)
            if exported == _format_score(difference.latest, points, auto_scores.get(cell)):
                agreeing.add(Newer.LEDGER)
        return agreeing.pop() if len(agreeing) == 1 else Newer.UNKNOWN

    @cached_property
    def _exported_scores(self) -> dict[str, dict[str, str]]:
        """The rows of exercises.csv, by the student's id. Empty if it cannot be read."""
        path = self.course / "exercises.csv"
        with suppress(OSError, csv.Error, *DAMAGE), path.open(encoding="utf-8-sig") as file:
            return {student_id(row["student"]): row for row in csv.DictReader(file)}
        return {}


def _name_column(chapter: str, cell: str, points: float) -> str:
    """Return the title that format 2 gave a cell in exercises.csv, such as "02 relu (of 3)"."""
    chapter_number = chapter[:2]
    return f"{chapter_number} {cell.removeprefix(CHECK)} (of {format_number(points)})"


def _format_score(mark: Entry, points: float, auto_score: float | None) -> str:
    """Return what exercises.csv would say for a cell with this mark."""
    score = scale_mark(mark, points)
    if score is None:
        score = auto_score
    if score is not None:
        score += mark.extra or 0
    return format_number(score)
