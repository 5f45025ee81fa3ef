"""Collecting changes to the gradebook, so that they can all be made in one short transaction.

A run that is killed then leaves the gradebook either as it was or up to date, and formgrader is
locked out of it only for a moment.
"""

import json
from collections import defaultdict
from typing import Any

from nbgrader import api
from sqlalchemy import (
    Connection,
    Executable,
    Row,
    Table,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from gptcourse.grading.formgrader.displayed import DisplayedState, DisplayedStudent
from gptcourse.grading.formgrader.rows import RetiredRow, SubmissionRows
from gptcourse.grading.formgrader.tables import (
    COMMENTS,
    DISPLAYED,
    GRADES,
    NO_CHAPTER,
    RETIRED,
    STUDENTS,
    SUBMISSIONS,
    SUBMITTED_NOTEBOOKS,
)
from gptcourse.grading.ledger.records import MARK
from gptcourse.grading.ledger.serialization import to_stored

# A row must be inserted after those that it refers to.
INSERT_ORDER = (STUDENTS, SUBMISSIONS, SUBMITTED_NOTEBOOKS, GRADES, COMMENTS, DISPLAYED, RETIRED)


class GradebookChanges:
    """What is to be done to the gradebook. Nothing happens until `Gradebook.apply`."""

    def __init__(self) -> None:
        self._statements: list[Executable] = []  # Updates and deletions.
        self._new_rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
        self._outdated_states: list[dict[str, str]] = []

    def put(self, table: Table, row: Row[Any] | None, key: dict[str, Any], **values: Any) -> str:
        """Update `row` to have `values`, or if it is None, insert a row with `key` and `values`.

        Return the row's id.
        """
        if row is not None:
            self.update(table, row, **values)
            return row.id
        new_row = {"id": api.new_uuid()} | key | values
        self._new_rows[table].append(new_row)
        return new_row["id"]

    def update(self, table: Table, row: Row[Any], **values: Any) -> None:
        """Update the columns of a row that differ from `values`.

        A marker may have saved one of those columns since the row was read. The update then does
        nothing, so their value stays, and the next run takes it in.
        """
        changed = {column: new for column, new in values.items() if getattr(row, column) != new}
        if changed:
            as_read = {column: getattr(row, column) for column in changed}
            self._statements.append(update(table).filter_by(id=row.id, **as_read).values(changed))

    def store_displayed(self, student: str, chapter: str, displayed: DisplayedState) -> None:
        """Store what a submission displays, in place of any earlier state."""
        self._store_state(student, chapter, _to_json(displayed))

    def store_displayed_student(self, student: str, displayed: DisplayedStudent) -> None:
        self._store_state(student, NO_CHAPTER, _to_json(displayed))

    def forget_displayed(self, student: str, chapter: str) -> None:
        self._outdated_states.append({"old_student": student, "old_chapter": chapter})

    def forget_displayed_student(self, student: str) -> None:
        self.forget_displayed(student, NO_CHAPTER)

    def retire(self, retired: RetiredRow) -> None:
        """Take a row out of its submission, but leave it in its table. `RetiredRow` says why."""
        table = GRADES if retired.kind == MARK else COMMENTS
        self._statements.append(
            update(table).filter_by(id=retired.row.id).values(notebook_id=None, cell_id=None)
        )
        self._new_rows[RETIRED].append(
            {
                "id": retired.row.id,
                "chapter": retired.chapter,
                "kind": retired.kind,
                "cell": retired.cell,
                "state": _to_json(retired.displayed),
            }
        )

    def update_retired(self, retired: RetiredRow) -> None:
        """Store the displayed state of a row that is retired already."""
        state = _to_json(retired.displayed)
        self._statements.append(update(RETIRED).filter_by(id=retired.row.id).values(state=state))

    def remove_submission(self, rows: SubmissionRows) -> None:
        """Delete a submission, with those of its grades and comments that have not been retired."""
        if rows.notebook:
            self._statements += [
                delete(GRADES).filter_by(notebook_id=rows.notebook.id),
                delete(COMMENTS).filter_by(notebook_id=rows.notebook.id),
                delete(SUBMITTED_NOTEBOOKS).filter_by(id=rows.notebook.id),
            ]
        self._statements.append(delete(SUBMISSIONS).filter_by(id=rows.submission.id))

    def remove_student(self, student: str) -> None:
        """Delete a student, unless a submission of theirs is left."""
        has_submission = select(SUBMISSIONS.c.id).filter_by(student_id=student).exists()
        self._statements.append(delete(STUDENTS).filter_by(id=student).where(~has_submission))

    def execute(self, connection: Connection) -> None:
        """Run all the changes. New rows go in with one statement for each table."""
        for statement in self._statements:
            connection.execute(statement)
        if self._outdated_states:
            deletion = delete(DISPLAYED).filter_by(
                student=bindparam("old_student"), chapter=bindparam("old_chapter")
            )
            connection.execute(deletion, self._outdated_states)
        for table in INSERT_ORDER:
            if self._new_rows[table]:
                connection.execute(insert(table), self._new_rows[table])

    def _store_state(self, student: str, chapter: str, state: str) -> None:
        self.forget_displayed(student, chapter)
        self._new_rows[DISPLAYED].append({"student": student, "chapter": chapter, "state": state})


def _to_json(displayed: DisplayedState | DisplayedStudent) -> str:
    return json.dumps(to_stored(displayed))
