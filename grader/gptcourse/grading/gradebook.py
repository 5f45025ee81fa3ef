"""Reading and writing nbgrader's gradebook.

This uses nbgrader's tables, and not its objects: loading one of those computes totals over the
whole table, so each submission would cost more than the one before.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from nbgrader import api
from nbgrader.coursedir import CourseDirectory
from sqlalchemy import Column, MetaData, Row, String, Table, Text, delete, insert, select, update
from sqlalchemy.exc import DatabaseError

from gptref import CourseError

STUDENT, SUBMISSION = api.Student.__table__, api.SubmittedAssignment.__table__
WORK, GRADE, COMMENT = api.SubmittedNotebook.__table__, api.Grade.__table__, api.Comment.__table__
ASSIGNMENT, NOTEBOOK = api.Assignment.__table__, api.Notebook.__table__
CELL, SOURCE = api.BaseCell.__table__, api.SourceCell.__table__
# What `grade` last put into each submission. It is kept here so that both change in one step.
SHOWN = Table(
    "gptcourse_shown",
    MetaData(),
    Column("student", String(128), primary_key=True),
    Column("chapter", String(128), primary_key=True),
    Column("state", Text),
)
PATIENCE = 120  # Seconds to wait while formgrader, or a backup, has the gradebook locked.


@dataclass(frozen=True)
class Question:
    """A cell that has points."""

    name: str
    points: float
    by_a_person: bool
    is_task: bool = False


@dataclass
class Layout:
    """A chapter's rows in the gradebook."""

    assignment: str
    notebook: str
    due: datetime | None
    questions: dict[str, Question] = field(default_factory=dict)  # By the id of the row.
    solutions: dict[str, str] = field(default_factory=dict)  # Names, by the id of the row.
    sources: dict[str, str] = field(default_factory=dict)  # With hidden tests, by name.

    def maximum(self, by_a_person: bool | None = None) -> float:
        chosen = (q for q in self.questions.values() if by_a_person in (None, q.by_a_person))
        return sum(question.points for question in chosen)


@dataclass
class Slot:
    """One student's rows for one chapter."""

    submission: Row[Any]
    work: Row[Any] | None = None
    grades: dict[str, Row[Any]] = field(default_factory=dict)  # By the id of the cell's row.
    comments: dict[str, Row[Any]] = field(default_factory=dict)


@dataclass
class Contents:
    students: dict[str, Row[Any]]
    slots: dict[tuple[str, str], Slot]  # By student and chapter,
    shown: dict[tuple[str, str], Any]  # as are these. The chapter "" is for the student as such.


class Changes:
    """What is to be done to the gradebook, in one transaction."""

    def __init__(self) -> None:
        self.inserts: dict[Table, list[dict[str, Any]]] = defaultdict(list)
        self.statements: list[Any] = []

    def put(self, table: Table, row: Row[Any] | None, key: dict[str, Any], **values: Any) -> str:
        """Insert a row, or update it where it differs. Returns its id."""
        if row is None:
            self.inserts[table].append({"id": api.new_uuid()} | key | values)
            return self.inserts[table][-1]["id"]
        if changed := {name: new for name, new in values.items() if getattr(row, name) != new}:
            # A marker may have saved something since it was read. If so, theirs stays.
            as_read = {name: getattr(row, name) for name in changed}
            self.statements.append(update(table).filter_by(id=row.id, **as_read).values(changed))
        return row.id

    def show(self, student: str, chapter: str, state: Any, is_new: bool = False) -> None:
        key = {"student": student, "chapter": chapter}
        if not is_new:
            self.statements.append(delete(SHOWN).filter_by(**key))
        if state is not None:
            self.inserts[SHOWN].append(key | {"state": json.dumps(state)})

    def remove(self, slot: Slot) -> None:
        if slot.work:
            self.statements += [
                delete(t).filter_by(notebook_id=slot.work.id) for t in (GRADE, COMMENT)
            ]
            self.statements.append(delete(WORK).filter_by(id=slot.work.id))
        self.statements.append(delete(SUBMISSION).filter_by(id=slot.submission.id))

    def remove_student(self, student: str) -> None:
        has_work = select(SUBMISSION.c.id).filter_by(student_id=student).exists()
        self.statements.append(delete(STUDENT).filter_by(id=student).where(~has_work))


class Gradebook:
    def __init__(self, url: str, course_id: str) -> None:
        self.book = api.Gradebook(url, course_id)
        SHOWN.create(self.book.engine, checkfirst=True)

    def layouts(self) -> dict[str, Layout]:
        """Every assignment that is one notebook of its own name, as a chapter is."""
        rows = self._rows
        assignments = {row.id: row for row in rows(ASSIGNMENT)}
        found, by_notebook = {}, {}
        for notebook in rows(NOTEBOOK):
            assignment = assignments.get(notebook.assignment_id)
            if assignment and assignment.name == notebook.name:
                due = assignment.duedate and assignment.duedate.replace(tzinfo=UTC)
                layout = Layout(assignment.id, notebook.id, due)
                found[notebook.name] = by_notebook[notebook.id] = layout
        graded = {r.id: r for kind in (api.GradeCell, api.TaskCell) for r in rows(kind.__table__)}
        cells = [cell for cell in rows(CELL) if cell.notebook_id in by_notebook]
        for cell in cells:
            if cell.type != "GradeCell":
                by_notebook[cell.notebook_id].solutions[cell.id] = cell.name
        for cell in cells:
            if row := graded.get(cell.id):
                layout = by_notebook[cell.notebook_id]
                by_a_person = row.cell_type != "code" or cell.name in layout.solutions.values()
                is_task = cell.type == "TaskCell"
                layout.questions[cell.id] = Question(cell.name, row.max_score, by_a_person, is_task)
        for cell in rows(SOURCE):
            if cell.notebook_id in by_notebook:
                by_notebook[cell.notebook_id].sources[cell.name] = cell.source
        return found

    def contents(self, layouts: dict[str, Layout]) -> Contents:
        chapters = {layout.assignment: chapter for chapter, layout in layouts.items()}
        notebooks = {layout.notebook for layout in layouts.values()}
        slots = {r.id: Slot(r) for r in self._rows(SUBMISSION) if r.assignment_id in chapters}
        by_work = {}
        for row in self._rows(WORK):
            if row.assignment_id in slots and row.notebook_id in notebooks:
                by_work[row.id] = slots[row.assignment_id]
                by_work[row.id].work = row
        for table, kind in [(GRADE, "grades"), (COMMENT, "comments")]:
            for row in self._rows(table):
                if row.notebook_id in by_work:
                    getattr(by_work[row.notebook_id], kind)[row.cell_id] = row
        return Contents(
            {row.id: row for row in self._rows(STUDENT)},
            {
                (s.submission.student_id, chapters[s.submission.assignment_id]): s
                for s in slots.values()
            },
            {(row.student, row.chapter): json.loads(row.state) for row in self._rows(SHOWN)},
        )

    def has_submissions(self, layout: Layout) -> bool:
        with self.book.engine.connect() as db:
            return bool(db.scalar(select(WORK.c.id).filter_by(notebook_id=layout.notebook)))

    def set_due(self, layout: Layout, due: datetime | None) -> None:
        """nbgrader keeps it in UTC."""
        stored = due and due.astimezone(UTC).replace(tzinfo=None)
        with self.book.engine.begin() as db:
            db.execute(update(ASSIGNMENT).filter_by(id=layout.assignment).values(duedate=stored))
        layout.due = due

    def apply(self, changes: Changes) -> None:
        with self.book.engine.begin() as db:
            for statement in changes.statements:
                db.execute(statement)
            for table in (STUDENT, SUBMISSION, WORK, GRADE, COMMENT, SHOWN):
                if changes.inserts[table]:
                    db.execute(insert(table), changes.inserts[table])

    def _rows(self, table: Table) -> list[Row[Any]]:
        with self.book.engine.connect() as db:
            return list(db.execute(select(table)))


def patient(url: str) -> str:
    """A gradebook's address, such that a lock on it is waited for."""
    return f"{url}?timeout={PATIENCE}" if url.startswith("sqlite") and "?" not in url else url


@contextmanager
def open_gradebook(directory: CourseDirectory) -> Iterator[Gradebook]:
    try:
        gradebook = Gradebook(patient(directory.db_url), directory.course_id)
        with gradebook.book:
            yield gradebook
    except DatabaseError as error:
        is_locked = "locked" in str(error.orig)
        fix = "Close what has it open, and run again" if is_locked else "Restore it from a backup"
        message = f"Cannot use the gradebook in {directory.root}: {error.orig}. {fix}."
        raise CourseError(message) from None
