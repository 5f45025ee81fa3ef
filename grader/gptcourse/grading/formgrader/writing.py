"""Making nbgrader's gradebook, and the files that formgrader reads beside it, show the grades.

Each grade is compared with the rows that the gradebook has, and only the differences are written.
What has been written is also stored as a `DisplayedState`, from which reading.py later tells what a
person has changed. So `import_entries` must have run first, or their edits would be written over.
"""

import re
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from nbgrader.coursedir import CourseDirectory
from sqlalchemy import Row

from gptcourse.grading.common.file_names import is_encodable
from gptcourse.grading.formgrader.autograded import PageWriter, remove_page
from gptcourse.grading.formgrader.changes import GradebookChanges
from gptcourse.grading.formgrader.displayed import (
    DisplayedState,
    DisplayedStudent,
    EditableValues,
    Mark,
)
from gptcourse.grading.formgrader.gradebook import GradebookRows
from gptcourse.grading.formgrader.rows import RetiredRow
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.formgrader.submitted import remove_placeholder, write_placeholder
from gptcourse.grading.formgrader.tables import (
    COMMENTS,
    GRADES,
    STUDENTS,
    SUBMISSIONS,
    SUBMITTED_NOTEBOOKS,
)
from gptcourse.grading.ledger.records import COMMENT, MARK
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.grading.students.people import Person
from gptcourse.notebook.master import Master

# formgrader puts names into its pages without escaping them.
UNSAFE_IN_HTML = re.compile(r'[<>&"]')
LONGEST_NAME = 120  # nbgrader's columns take 128 characters.
NO_NAME = "-"


def adopt_stock_submissions(grades: list[Grade], contents: GradebookRows, ledger: Ledger) -> bool:
    """Give a displayed state to each submission that stock nbgrader has graded.

    Return whether there were any. A person may have marked them, and the new states have no values,
    so the caller must import entries again, which takes in every mark that they have.
    """
    changes = GradebookChanges()
    has_adopted = False
    for grade in grades:
        key = (grade.person.id, grade.chapter)
        if key in contents.submissions and key not in contents.displayed:
            changes.store_displayed(grade.person.id, grade.chapter, _begin_state(grade, ledger))
            has_adopted = True
    if has_adopted:
        contents.gradebook.apply(changes)
    return has_adopted


@dataclass
class Formgrader:
    """All that formgrader shows of a course. `contents` is what the gradebook holds at present."""

    course: Path
    directory: CourseDirectory
    ledger: Ledger
    layouts: dict[str, ChapterLayout]
    masters: dict[str, Master]
    contents: GradebookRows
    rubrics: Rubrics
    _changes: GradebookChanges = field(default_factory=GradebookChanges, init=False)

    def changes(self, grades: list[Grade]) -> GradebookChanges:
        """Write the files that show these grades, and return the changes that the gradebook needs.

        With the files written first, a kill between the two can only flag a mark needlessly.
        """
        submissions_to_keep = set()
        for grade in grades:
            key = (grade.person.id, grade.chapter)
            # An unreadable file has no page, so it has a submission only if one is there already.
            if grade.layout and (grade.status != "unreadable" or key in self.contents.displayed):
                self._show_submission(grade, grade.layout)
                submissions_to_keep.add(key)

        students_to_keep = set()
        for person, grades_by_chapter in group_by_person(grades).items():
            self._show_student(person, list(grades_by_chapter.values()))
            students_to_keep.add(person.id)

        for student, chapter in sorted(self.contents.displayed.keys() - submissions_to_keep):
            self._remove_submission(student, chapter)
        # These come last, since a student is removed only if no submission of theirs is left.
        for student in sorted(self.contents.displayed_students.keys() - students_to_keep):
            self._changes.remove_student(student)
            self._changes.forget_displayed_student(student)
        return self._changes

    def _show_student(self, person: Person, grades: list[Grade]) -> None:
        """Add or rename a student. A name that a person has typed into the gradebook stays."""
        row = self.contents.students.get(person.id)
        before = self.contents.displayed_students.get(person.id)
        first_name, last_name = _split_name(person.name or person.label)
        if not _has_typed_name(row, before):
            key = {"id": person.id}
            self._changes.put(STUDENTS, row, key, first_name=first_name, last_name=last_name)

        record_keys = set()
        for grade in grades:
            record_keys |= {(attempt.submitter.ref, attempt.chapter) for attempt in grade.attempts}
        displayed = DisplayedStudent(
            sorted(person.refs), sorted(record_keys), [first_name, last_name]
        )
        if displayed != before:
            self._changes.store_displayed_student(person.id, displayed)

    def _show_submission(self, grade: Grade, layout: ChapterLayout) -> None:
        student = grade.person.id
        rows = self.contents.submissions.get((student, grade.chapter))
        before = self.contents.displayed.get((student, grade.chapter))

        displayed = _begin_state(grade, self.ledger)
        if grade.status != "unreadable":
            pages = PageWriter(self.course, self.ledger, self.masters, self.rubrics)
            pages.write(grade, displayed, before)
        elif before:  # The earlier attempt stays on display.
            displayed = replace(
                before,
                student_refs=displayed.student_refs,
                submitters=displayed.submitters,
                clock=displayed.clock,
            )
        displayed.flags = [flag.text for flag in grade.flags]
        displayed.penalty = grade.penalty or 0

        # nbgrader keeps times in UTC, with no offset.
        time = grade.lateness.time.replace(tzinfo=None) if grade.lateness.time else None
        write_placeholder(self.directory, student, grade.chapter, time)
        submission_id = self._changes.put(
            SUBMISSIONS,
            rows.submission if rows else None,
            {"assignment_id": layout.assignment, "student_id": student},
            timestamp=time,
            extension=timedelta(seconds=grade.extension) if grade.extension else None,
        )
        notebook_row = rows.notebook if rows else None
        is_flagged = _choose_flag(displayed, before, notebook_row)
        notebook_id = self._changes.put(
            SUBMITTED_NOTEBOOKS,
            notebook_row,
            {"assignment_id": submission_id, "notebook_id": layout.notebook},
            flagged=is_flagged,
            late_submission_penalty=_choose_penalty(displayed, before, notebook_row),
        )

        grade_rows = rows.grades if rows else {}
        if before:
            grade_rows = self._retire_outdated_grades(grade.chapter, grade_rows, before, displayed)
        displayed.values = EditableValues(extension=grade.extension or None, is_flagged=is_flagged)
        self._show_marks(grade, grade_rows, notebook_id, displayed.values)
        self._show_comments(grade, rows.comments if rows else {}, notebook_id, displayed.values)
        if displayed != before:
            self._changes.store_displayed(student, grade.chapter, displayed)

    def _retire_outdated_grades(
        self,
        chapter: str,
        grade_rows: dict[str, Row[Any]],
        before: DisplayedState,
        after: DisplayedState,
    ) -> dict[str, Row[Any]]:
        """Retire the row of each cell whose answer or points have changed. Return the others."""
        current_rows = dict(grade_rows)
        for cell_id, question in self.layouts[chapter].questions.items():
            name = question.name
            is_same_answer = before.answer_ids.get(name, "") == after.answer_ids.get(name, "")
            has_same_points = before.points.get(name) == after.points.get(name)
            if cell_id in current_rows and not (is_same_answer and has_same_points):
                self._retire(current_rows.pop(cell_id), chapter, MARK, name, before)
        return current_rows

    def _show_marks(
        self, grade: Grade, rows: dict[str, Row[Any]], notebook_id: str, values: EditableValues
    ) -> None:
        """Write a grade's row for each cell with points, and add its mark to `values`."""
        cell_ids = self.layouts[grade.chapter].questions
        for cell_id, score in zip(cell_ids, grade.question_scores, strict=True):
            is_waiting = score.is_stale or score.score is None
            mark = Mark(score.manual_score, score.extra_credit, is_waiting)
            values.add_mark(score.question.name, mark)

            row = rows.get(cell_id)
            columns = {
                "manual_score": mark.score,
                "extra_credit": mark.extra_credit,
                "needs_manual_grade": mark.is_waiting,
            }
            if row is None:
                key = {"notebook_id": notebook_id, "cell_id": cell_id}
                self._changes.put(GRADES, None, key, auto_score=score.auto_score, **columns)
                continue
            if not row.extra_credit and not mark.extra_credit:
                del columns["extra_credit"]  # 0 and NULL mean the same, so either may stay.
            # Two updates, so that a mark saved meanwhile cannot hold back the automatic score.
            self._changes.update(GRADES, row, auto_score=score.auto_score)
            self._changes.update(GRADES, row, **columns)

    def _show_comments(
        self, grade: Grade, rows: dict[str, Row[Any]], notebook_id: str, values: EditableValues
    ) -> None:
        """Write a comment's row for each cell with an answer, and add its text to `values`."""
        for cell_id, name in self.layouts[grade.chapter].solutions.items():
            text = grade.comments.get(name)
            values.add_comment(name, text)
            row = rows.get(cell_id)
            if row is None or (row.manual_comment or None) != text:
                key = {"notebook_id": notebook_id, "cell_id": cell_id}
                self._changes.put(COMMENTS, row, key, manual_comment=text)

    def _remove_submission(self, student: str, chapter: str) -> None:
        """Take out a submission that is somebody else's, or nobody's. The ledger has its marks."""
        before = self.contents.displayed[student, chapter]
        if rows := self.contents.submissions.get((student, chapter)):
            if before.clock is None:
                return  # The ledger has lost this work, so these rows are its marks' only copy.
            # Its page may still be open, as when the student was only renamed.
            layout = self.layouts[chapter]
            for cell_id, question in layout.questions.items():
                if cell_id in rows.grades:
                    self._retire(rows.grades[cell_id], chapter, MARK, question.name, before)
            for cell_id, name in layout.solutions.items():
                if cell_id in rows.comments:
                    self._retire(rows.comments[cell_id], chapter, COMMENT, name, before)
            self._changes.remove_submission(rows)
        self._changes.forget_displayed(student, chapter)
        if is_encodable(student):  # The id may be from a run in another locale.
            remove_page(self.course, student, chapter)
            remove_placeholder(self.directory, student, chapter)

    def _retire(
        self, row: Row[Any], chapter: str, kind: str, cell: str, before: DisplayedState
    ) -> None:
        self._changes.retire(RetiredRow(row, chapter, kind, cell, before.narrow_to(kind, cell)))


def _begin_state(grade: Grade, ledger: Ledger) -> DisplayedState:
    """Return the state that displays a grade's attempt, as yet with no values, flags or page."""
    attempt = grade.attempt
    assert attempt
    questions = [score.question for score in grade.question_scores]
    displayed = DisplayedState(
        submitter=attempt.submitter.ref,
        creation_id=ledger.record_of(attempt).creation_id,
        attempt_id=attempt.id,
        student_refs=sorted(grade.person.refs),
        submitters=sorted({other.submitter.ref for other in grade.attempts}),
        answer_ids={question.name: attempt.answer_id(question.name) for question in questions},
        points={question.name: question.points for question in questions},
    )
    entries = displayed.find_own_entries(ledger, grade.chapter)
    displayed.clock = max((entry.clock for entry in entries), default=0)
    return displayed


def _choose_flag(
    displayed: DisplayedState, before: DisplayedState | None, notebook_row: Row[Any] | None
) -> bool:
    """Return whether a submission is to be flagged. A flag that a marker has set stays."""
    if displayed.flags:
        return True
    if before and before.flags:
        return False  # The flag was ours, and its reasons are gone.
    return bool(notebook_row and notebook_row.flagged)


def _choose_penalty(
    displayed: DisplayedState, before: DisplayedState | None, notebook_row: Row[Any] | None
) -> float | None:
    """Return the late penalty to write. Stock nbgrader's stays until there is one of ours."""
    if displayed.penalty or (before and before.penalty):
        return displayed.penalty
    return notebook_row.late_submission_penalty if notebook_row else None


def _has_typed_name(student_row: Row[Any] | None, before: DisplayedStudent | None) -> bool:
    """Return whether the gradebook has a name for a student that `grade` did not write."""
    if not student_row or not student_row.last_name:
        return False
    return before is None or before.names != [student_row.first_name, student_row.last_name]


def _split_name(full_name: str) -> tuple[str, str]:
    """Return a first and a last name: "Fox, Finn" and "Finn Fox" -> ("Finn", "Fox")."""
    name = UNSAFE_IN_HTML.sub("", full_name)[:LONGEST_NAME]
    if "," in name:
        last, first = (part.strip() for part in name.split(",", maxsplit=1))
    else:
        first, _, last = name.rpartition(" ")
    return first or NO_NAME, last or NO_NAME
