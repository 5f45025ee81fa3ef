"""Making nbgrader's gradebook, and the notebooks that formgrader shows, agree with the grades."""

import json
import re
import shutil
import textwrap
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from nbgrader.coursedir import CourseDirectory

from gptcourse.files import write_if_absent, write_whole
from gptcourse.grading.common.file_names import is_encodable
from gptcourse.grading.formgrader.displayed import DisplayedState, page_path, size_of
from gptcourse.grading.formgrader.gradebook import (
    COMMENT,
    GRADE,
    STUDENT,
    SUBMISSION,
    WORK,
    GradebookChanges,
    GradebookRows,
    Retired,
    SubmissionRows,
)
from gptcourse.grading.formgrader.graded_notebook import graded_notebook
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.ledger.serialization import from_stored, to_stored
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.lms.folders import OUR_TIMESTAMP, TIMESTAMP
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.grading.students.people import Person
from gptcourse.hashing import digest
from gptcourse.notebook.master import Master
from gptcourse.notebook.student_work import extract_work


def state_to_display(grade: Grade, ledger: Ledger) -> DisplayedState:
    attempt = grade.attempt
    assert attempt
    shown = DisplayedState(
        attempt.submitter.ref,
        ledger.record_of(attempt).creation_id,
        attempt.id,
        sorted(grade.person.refs),
        sorted({each.submitter.ref for each in grade.attempts}),
        {
            line.question.name: attempt.answer_id(line.question.name)
            for line in grade.question_scores
        },
        {line.question.name: line.question.points for line in grade.question_scores},
    )
    entries = shown.own_entries(ledger, grade.chapter)
    shown.clock = max((entry.clock for entry in entries), default=0)
    return shown


def adopt_stock_submissions(grades: list[Grade], contents: GradebookRows, ledger: Ledger) -> bool:
    """Take over the submissions that stock nbgrader has graded. Return whether there were any.

    A person may have marked them, so the caller must then read the gradebook again.
    """
    changes = GradebookChanges()
    for grade in grades:
        key = grade.person.id, grade.chapter
        if key in contents.slots and key not in contents.shown:
            changes.show(*key, to_stored(state_to_display(grade, ledger)), is_new=True)
    if not changes.inserts:
        return False
    contents.gradebook.apply(changes)
    return True


def _notice(grade: Grade) -> str:
    """Why a submission is flagged, as Markdown, with any earlier answer that a mark is for."""
    lines = [f"**Flagged:** {flag.text}." for flag in grade.flags]
    for line in grade.question_scores:
        if line.marked_text:
            lines += ["**The mark was given to:**", textwrap.indent(line.marked_text, "> ")]
    return "\n\n".join(lines)


def _is_ours(folder: Path) -> bool:
    """Whether a folder in submitted/ is only there to be counted."""
    return {path.name for path in folder.iterdir()} - {TIMESTAMP} == {OUR_TIMESTAMP}


def _without_outdated_rows(
    slot: SubmissionRows,
    chapter: str,
    layout: ChapterLayout,
    before: DisplayedState,
    now: DisplayedState,
    changes: GradebookChanges,
) -> SubmissionRows:
    """Retire the row of each mark whose answer or points are no longer those that were on show."""
    grades = dict(slot.grades)
    for cell, question in layout.questions.items():
        name = question.name
        is_same_answer = before.answer_ids.get(name, "") == now.answer_ids.get(name, "")
        is_same_points = before.points.get(name) == now.points.get(name)
        if cell in grades and not (is_same_answer and is_same_points):
            state = to_stored(before.of_one_cell("mark", name))
            changes.retire(Retired(grades.pop(cell), chapter, "mark", name, state))
    return replace(slot, grades=grades)


def _retire_all_rows(
    slot: SubmissionRows,
    chapter: str,
    layout: ChapterLayout,
    before: DisplayedState,
    changes: GradebookChanges,
) -> None:
    """A page may still be open when its student is renamed, or is joined with another."""
    questions = {cell: question.name for cell, question in layout.questions.items()}
    kinds = [("mark", slot.grades, questions), ("comment", slot.comments, layout.solutions)]
    for kind, rows, names in kinds:
        for cell in rows.keys() & names.keys():
            state = to_stored(before.of_one_cell(kind, names[cell]))
            changes.retire(Retired(rows[cell], chapter, kind, names[cell], state))


@dataclass
class Formgrader:
    course: Path
    directory: CourseDirectory
    ledger: Ledger
    layouts: dict[str, ChapterLayout]
    masters: dict[str, Master]
    contents: GradebookRows
    rubrics: Rubrics

    def changes(self, grades: list[Grade]) -> GradebookChanges:
        """Write the notebooks, and return what the gradebook needs.

        In that order, a kill between the two can only flag a mark needlessly.
        """
        changes, wanted = GradebookChanges(), set()
        for grade in grades:
            key = grade.person.id, grade.chapter
            if grade.layout and (grade.status != "unreadable" or key in self.contents.shown):
                wanted.add(key)
                self._submission(grade, changes)
        for person, own in group_by_person(grades).items():
            wanted.add((person.id, ""))
            self._student(person, list(own.values()), changes)
        # The students last, since one is removed only when no submission is left.
        for student, chapter in sorted(self.contents.shown.keys() - wanted, reverse=True):
            self._withdraw(student, chapter, changes)
        return changes

    def _student(self, person: Person, own: list[Grade], changes: GradebookChanges) -> None:
        row, before = (
            self.contents.students.get(person.id),
            self.contents.shown.get((person.id, "")),
        )
        # formgrader puts names into its pages as they are.
        name = re.sub(r'[<>&"]', "", person.name or person.label)[:120] or "-"
        last, comma, first = (part.strip() for part in name.partition(","))
        if not comma:
            first, _, last = name.rpartition(" ")
        names = [first or "-", last or "-"]
        is_ours = (
            not row
            or not row.last_name
            or [row.first_name, row.last_name] == (before or {}).get("names")
        )
        if is_ours:
            changes.put(STUDENT, row, {"id": person.id}, first_name=names[0], last_name=names[1])
        records = sorted({(a.submitter.ref, a.chapter) for each in own for a in each.attempts})
        state = {
            "student": sorted(person.refs),
            "records": list(map(list, records)),
            "names": names,
        }
        if state != before:
            changes.show(person.id, "", state, is_new=before is None)

    def _submission(self, grade: Grade, changes: GradebookChanges) -> None:
        student, chapter, layout = grade.person.id, grade.chapter, grade.layout
        assert layout
        slot = self.contents.slots.get((student, chapter))
        state = self.contents.shown.get((student, chapter))
        before = from_stored(DisplayedState, state) if state else None
        shown = state_to_display(grade, self.ledger)
        if grade.status != "unreadable":
            self._page(grade, shown, before)
        elif before:  # The earlier attempt stays on show.
            shown = replace(
                before,
                student_refs=shown.student_refs,
                submitters=shown.submitters,
                clock=shown.clock,
            )
        shown.flags, shown.penalty = [flag.text for flag in grade.flags], grade.penalty or 0
        shown.values = {}
        time = grade.lateness.time and grade.lateness.time.replace(tzinfo=None)
        self._list(student, chapter, f"{time} UTC" if time else "")
        submission = changes.put(
            SUBMISSION,
            slot.submission if slot else None,
            {"assignment_id": layout.assignment, "student_id": student},
            timestamp=time,
            extension=timedelta(seconds=grade.extension) if grade.extension else None,
        )
        row = slot.work if slot else None
        # A marker's own flag, and a penalty from stock nbgrader, stay until there is news.
        had_flags, had_penalty = (before.flags, before.penalty) if before else ([], 0)
        flagged = bool(shown.flags or (not had_flags and row and row.flagged))
        penalty = row and row.late_submission_penalty
        work = changes.put(
            WORK,
            row,
            {"assignment_id": submission, "notebook_id": layout.notebook},
            flagged=flagged,
            late_submission_penalty=shown.penalty if shown.penalty or had_penalty else penalty,
        )
        shown.values |= {"flagged ": True} if flagged else {}
        shown.values |= {"extension ": grade.extension} if grade.extension else {}
        if slot and before:
            slot = _without_outdated_rows(slot, chapter, layout, before, shown, changes)
        shown.values |= self._cells(grade, slot, work, changes)
        if shown != before:
            changes.show(student, chapter, to_stored(shown), is_new=state is None)

    def _cells(
        self, grade: Grade, slot: SubmissionRows | None, work: str, changes: GradebookChanges
    ) -> dict[str, Any]:
        """Put in the marks and comments, and return them as `entered` would read them."""
        assert grade.layout
        values: dict[str, Any] = {}
        for cell, line in zip(grade.layout.questions, grade.question_scores, strict=True):
            row = slot.grades.get(cell) if slot else None
            is_waiting = line.is_stale or line.score is None
            mark = {"manual_score": line.manual_score, "needs_manual_grade": is_waiting}
            mark["extra_credit"] = (
                line.extra_credit
                if not row or row.extra_credit or line.extra_credit
                else row.extra_credit
            )
            key = {"notebook_id": work, "cell_id": cell}
            if row:  # Apart, so that a marker's saving meanwhile cannot hold back the score.
                changes.put(GRADE, row, key, auto_score=line.auto_score)
                changes.put(GRADE, row, key, **mark)
            else:
                changes.put(GRADE, None, key, auto_score=line.auto_score, **mark)
            if line.manual_score is not None or line.extra_credit:
                values[f"mark {line.question.name}"] = [
                    line.manual_score,
                    line.extra_credit or None,
                    is_waiting,
                ]
        for cell, name in grade.layout.solutions.items():
            row, text = slot.comments.get(cell) if slot else None, grade.comments.get(name)
            if not row or (row.manual_comment or None) != text:
                changes.put(
                    COMMENT, row, {"notebook_id": work, "cell_id": cell}, manual_comment=text
                )
            values |= {f"comment {name}": text} if text else {}
        return values

    def _page(self, grade: Grade, shown: DisplayedState, before: DisplayedState | None) -> None:
        attempt, master = grade.attempt, self.masters.get(grade.chapter)
        assert attempt and attempt.result
        path = page_path(self.course, grade.person.id, grade.chapter)
        notice = _notice(grade)
        edition = master and (master.version, self.rubrics.version(master))
        shown.page = digest(attempt.content_id, attempt.run_ids, edition, shown.points, notice)
        shown.size = size_of(path) or -1
        if before and (before.page, before.size) == (shown.page, shown.size):
            return
        if master and (notebook := self.ledger.notebook(attempt)):
            work = extract_work(notebook, master)
            page = graded_notebook(work, attempt.result, shown.points, notice, self.rubrics)
            content = json.dumps(page).encode()
            write_whole(path, content)
            shown.size = len(content)

    def _submitted(self, student: str, chapter: str) -> Path:
        return Path(
            self.directory.format_path(self.directory.submitted_directory, student, chapter)
        )

    def _list(self, student: str, chapter: str, time: str) -> None:
        """formgrader's lists count the folders in submitted/, and compare the times there."""
        folder = self._submitted(student, chapter)
        marker, stamp = folder / OUR_TIMESTAMP, folder / TIMESTAMP
        if not folder.exists():
            write_whole(marker, b"")
        elif not _is_ours(folder):
            return
        if marker.read_bytes() != time.encode():
            stamp.unlink(missing_ok=True)
            write_whole(marker, time.encode())
        if time:
            write_if_absent(stamp, time.encode())

    def _withdraw(self, student: str, chapter: str, changes: GradebookChanges) -> None:
        """Take out what is now somebody else's, or nobody's. Its marks are in the ledger."""
        state = self.contents.shown[student, chapter]
        if not chapter:
            changes.remove_student(student)
        elif slot := self.contents.slots.get((student, chapter)):
            before = from_stored(DisplayedState, state)
            if before.clock is None:
                return  # The ledger has lost them, so this is their only copy.
            _retire_all_rows(slot, chapter, self.layouts[chapter], before, changes)
            changes.remove(slot)
        changes.show(student, chapter, None)
        if chapter and is_encodable(student):  # It may be from a run in another locale.
            page, listed = (
                page_path(self.course, student, chapter),
                self._submitted(student, chapter),
            )
            page.unlink(missing_ok=True)
            if listed.is_dir() and _is_ours(listed):
                shutil.rmtree(listed)
            for folder in (page.parent, page.parent.parent, listed.parent):
                with suppress(OSError):
                    folder.rmdir()
