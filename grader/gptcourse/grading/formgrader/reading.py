"""Taking what people have entered in nbgrader's gradebook into the ledger.

Beside each submission, the gradebook holds what `grade` last displayed there: see displayed.py.
Each value that differs from that becomes an `Entry`, for the attempt that was on display. A student
or a submission that has vanished was deleted by a person, and the ledger notes that too.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.grading.formgrader.autograded import file_size, page_path
from gptcourse.grading.formgrader.changes import GradebookChanges
from gptcourse.grading.formgrader.displayed import UNMARKED, DisplayedState, EditableValues, Mark
from gptcourse.grading.formgrader.gradebook import GradebookRows
from gptcourse.grading.formgrader.ledger_copy import copy_to_gradebook
from gptcourse.grading.formgrader.rows import RetiredRow, SubmissionRows
from gptcourse.grading.ledger.conflicts import make_conflict, subject, values_differ
from gptcourse.grading.ledger.records import (
    COMMENT,
    EXTENSION,
    LOOKED,
    LOST,
    MARK,
    Entry,
    Record,
    verdict_suffix,
)
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.ledger.summaries import summarize_work
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.notebook.master import Master
from gptcourse.notebook.student_work import extract_work
from gptref import CourseError


def import_entries(
    course: Path,
    contents: GradebookRows,
    ledger: Ledger,
    layouts: dict[str, ChapterLayout],
    masters: dict[str, Master],
    upgraded: set[tuple[str, str]],
) -> None:
    """Leave the ledger with all that the gradebook knows, and the gradebook with a copy of it.

    The displayed states are brought up to date, both in `contents` and in the gradebook. `upgraded`
    names, by student and chapter, the states that a migration has changed and not yet stored.
    """
    importer = _Importer(course, ledger, layouts, masters, clock=ledger.tick())
    changes = GradebookChanges()
    _record_removals(contents, ledger, layouts)
    for (student, chapter), displayed in contents.displayed.items():
        if rows := contents.submissions.get((student, chapter)):
            was_edited = importer.import_submission(student, chapter, rows, displayed)
            if was_edited or (student, chapter) in upgraded:
                changes.store_displayed(student, chapter, displayed)
    for retired in contents.retired:
        if retired.chapter in layouts and importer.import_retired_row(retired):
            changes.update_retired(retired)

    # In this order, the gradebook never counts a value as read that its copy of the ledger lacks.
    copy_to_gradebook(ledger, contents.gradebook)
    contents.gradebook.apply(changes)


def forget_removals(contents: GradebookRows) -> None:
    """Drop the displayed state of each student and submission that a person has deleted.

    Call this with the rows that `import_entries` was given, before new work is graded. The removals
    are in the ledger by then, and if they were noticed again, they would remove the new work too.
    """
    changes = GradebookChanges()
    for student in contents.displayed_students.keys() - contents.students.keys():
        changes.forget_displayed_student(student)
    for student, chapter in contents.displayed.keys() - contents.submissions.keys():
        changes.forget_displayed(student, chapter)
    contents.gradebook.apply(changes)


def _record_removals(
    contents: GradebookRows, ledger: Ledger, layouts: dict[str, ChapterLayout]
) -> None:
    """Note in the ledger each student and each submission that a person has deleted."""
    for (student, chapter), displayed in contents.displayed.items():
        # If the whole chapter is gone from the gradebook, that says nothing about this student.
        if (student, chapter) not in contents.submissions and chapter in layouts:
            for submitter in displayed.submitters:
                _record_removal(ledger, submitter, chapter, displayed.student_refs)
    for student, displayed_student in contents.displayed_students.items():
        if student not in contents.students:
            for submitter, chapter in displayed_student.record_keys:
                _record_removal(ledger, submitter, chapter, displayed_student.refs)


def _record_removal(ledger: Ledger, submitter: str, chapter: str, student_refs: list[str]) -> None:
    record = ledger.records.get((submitter, chapter))
    if record and not set(student_refs).issubset(record.removed_refs):
        record.removed_refs += student_refs
        ledger.save(record)


@dataclass
class _Importer:
    """Turns edited values into entries. All the entries of one import get the same `clock`."""

    course: Path
    ledger: Ledger
    layouts: dict[str, ChapterLayout]
    masters: dict[str, Master]
    clock: int

    def import_submission(
        self, student: str, chapter: str, rows: SubmissionRows, displayed: DisplayedState
    ) -> bool:
        """Take in the edits to a submission, and update `displayed`. Return whether it had any."""
        values = rows.read_values(self.layouts[chapter])
        if not self._has_edits_to_import(values, displayed, chapter):
            return False

        seen = displayed
        page = page_path(self.course, student, chapter)
        is_page_replaced = file_size(page) not in (displayed.page_size, None)
        if is_page_replaced and chapter in self.masters:
            # Stock nbgrader has graded it since, so the marker saw whatever is on that page.
            seen = replace(displayed, answer_ids=self._read_answer_ids(page, rows, chapter))
        self._save(self._make_entries(values, seen, chapter), displayed, chapter)
        displayed.values = values
        displayed.clock = self.clock
        return True

    def import_retired_row(self, retired: RetiredRow) -> bool:
        """Take in what an outdated page has saved, and update `retired`. Return whether it had.

        The mark is for the answer and the points that the page showed, so `grade` will flag it.
        """
        values = retired.read_values()
        displayed = retired.displayed
        if not self._has_edits_to_import(values, displayed, retired.chapter):
            return False

        entries = self._make_entries(values, displayed, retired.chapter)
        current_points = _points_by_cell(self.layouts[retired.chapter])
        for entry in entries:
            if entry.kind == MARK and entry.points != current_points[entry.cell]:
                entry.other_points = current_points[entry.cell]
        self._save(entries, displayed, retired.chapter)
        displayed.values = values
        displayed.clock = self.clock
        return True

    def _has_edits_to_import(
        self, values: EditableValues, displayed: DisplayedState, chapter: str
    ) -> bool:
        """Return whether values have been edited, and the ledger has a record to put them in.

        If the ledger has lost the record, they wait in the gradebook until it is graded again.
        """
        if values == displayed.values or displayed.clock is None:
            return False
        return bool(displayed.find_records(self.ledger, chapter))

    def _read_answer_ids(self, page: Path, rows: SubmissionRows, chapter: str) -> dict[str, str]:
        """Return the ids of the answers in a notebook that stock nbgrader has graded."""
        answer_ids: dict[str, str] = {}
        with suppress(CourseError):
            work = extract_work(read_notebook(page), self.masters[chapter])
            answer_ids = summarize_work(work).answer_ids
        for cell_id, row in rows.grades.items():
            question = self.layouts[chapter].questions.get(cell_id)
            if question and not question.is_manual:
                suffix = verdict_suffix(has_passed=bool(row.auto_score))
                answer_ids[question.name] = answer_ids.get(question.name, "") + suffix
        return answer_ids

    def _make_entries(
        self, values: EditableValues, displayed: DisplayedState, chapter: str
    ) -> list[Entry]:
        """Return an entry for each way in which `values` differ from those that were displayed."""
        record = displayed.find_records(self.ledger, chapter)[0]
        attempt_id = _find_displayed_attempt(displayed, record)
        new_entry = partial(
            Entry, clock=self.clock, attempt_id=attempt_id, student_refs=displayed.student_refs
        )
        before = displayed.values
        entries = []

        was_unflagged = before.is_flagged and not values.is_flagged
        if was_unflagged:
            entries += [new_entry(LOOKED, text=text) for text in displayed.flags]

        for cell in sorted(before.comments.keys() | values.comments.keys()):
            if values.comments.get(cell) != before.comments.get(cell):
                entries.append(new_entry(COMMENT, cell=cell, text=values.comments.get(cell, "")))

        if values.extension != before.extension:
            entries.append(new_entry(EXTENSION, value=values.extension))

        current_points = _points_by_cell(self.layouts[chapter])
        for cell in sorted(before.marks.keys() | values.marks.keys()):
            old_mark = before.marks.get(cell, UNMARKED)
            mark = values.marks.get(cell, UNMARKED)
            if cell in current_points and _was_marked(old_mark, mark, was_unflagged):
                entry = new_entry(MARK, cell=cell, value=mark.score, extra=mark.extra_credit)
                entry.answer_id = displayed.answer_ids.get(cell, "")
                displayed_points = displayed.points.get(cell, current_points[cell])
                _set_points(entry, displayed_points, current_points[cell])
                entries.append(entry)
        return entries

    def _save(self, entries: list[Entry], displayed: DisplayedState, chapter: str) -> None:
        """Add entries to the ledger. Each replaces only a value that its author could see.

        The ledger has newer values than were displayed if the gradebook is an older copy, or if
        the page was outdated. An entry that contradicts one of those becomes a conflict.
        """
        if not entries:
            return
        unseen = {}
        for entry in displayed.find_own_entries(self.ledger, chapter):
            if entry.clock > (displayed.clock or 0) and entry.kind != LOOKED:
                unseen[subject(entry), entry.answer_id] = entry

        record = displayed.find_records(self.ledger, chapter)[0]
        for entry in entries:
            rival = unseen.get((subject(entry), entry.answer_id))
            if rival is None:
                record.entries.append(entry)
            elif values_differ(rival, entry):
                record.entries.append(make_conflict(rival, entry, entry.clock))
        self.ledger.save(record)


def _find_displayed_attempt(displayed: DisplayedState, record: Record) -> str:
    """Return the id that the attempt on display has in the ledger.

    Reading a file again can correct its attempt, which then has a new id and is last in its record.
    """
    attempt_ids = [attempt.id for attempt in record.attempts]
    lost_ids = [entry.attempt_id for entry in record.entries if entry.kind == LOST]
    if attempt_ids and displayed.attempt_id not in attempt_ids + lost_ids:
        return attempt_ids[-1]
    return displayed.attempt_id


def _was_marked(before: Mark, after: Mark, was_unflagged: bool) -> bool:
    """Return whether a person has changed a mark, or has confirmed one that was waiting.

    They confirm it by pressing Resolve, or by taking the flag off the whole submission.
    """
    if after.score != before.score or after.extra_credit != before.extra_credit:
        return True
    return before.is_waiting and (was_unflagged or not after.is_waiting)


def _set_points(mark: Entry, displayed_points: float, current_points: float) -> None:
    """Set what a mark was out of.

    If the cell's points have changed since they were displayed, it may have been out of either.
    The score itself settles that if it is above one of them. For a score of 0 it does not matter.
    """
    score = mark.value or 0
    if score > displayed_points:
        mark.points = current_points
        return
    mark.points = displayed_points
    if current_points != displayed_points and score != 0 and score <= current_points:
        mark.other_points = current_points


def _points_by_cell(layout: ChapterLayout) -> dict[str, float]:
    return {question.name: question.points for question in layout.questions.values()}
