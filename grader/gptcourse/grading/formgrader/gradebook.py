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
from sqlalchemy import (
    Column,
    LargeBinary,
    MetaData,
    Row,
    String,
    Table,
    Text,
    bindparam,
    delete,
    insert,
    select,
    update,
)
from sqlalchemy.exc import DatabaseError

from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptref import CourseError

STUDENT, SUBMISSION = api.Student.__table__, api.SubmittedAssignment.__table__
WORK, GRADE, COMMENT = api.SubmittedNotebook.__table__, api.Grade.__table__, api.Comment.__table__
ASSIGNMENT, NOTEBOOK = api.Assignment.__table__, api.Notebook.__table__
CELL, SOURCE = api.BaseCell.__table__, api.SourceCell.__table__
OUR_TABLES = MetaData()
# What `grade` last put into each submission. It is kept here so that both change in one step.
SHOWN = Table(
    "gptcourse_shown",
    OUR_TABLES,
    Column("student", String(128), primary_key=True),
    Column("chapter", String(128), primary_key=True),
    Column("state", Text),
)
# A compressed copy of each file in records/. See mirroring.py.
COPIES = Table(
    "gptcourse_copies",
    OUR_TABLES,
    Column("name", String(255), primary_key=True),
    Column("checksum", String(16)),
    Column("content", LargeBinary),
)
# What was on show when a row of marks or comments was retired. See `GradebookChanges.retire`.
RETIRED = Table(
    "gptcourse_retired",
    OUR_TABLES,
    Column("id", String(32), primary_key=True),
    Column("chapter", String(128)),
    Column("kind", String(16)),
    Column("cell", String(128)),
    Column("state", Text),
)
# The rubric of each wording that a written question has had. See rubrics.py.
RUBRICS = Table(
    "gptcourse_rubrics",
    OUR_TABLES,
    Column("question", String(16), primary_key=True),
    Column("rubric", Text),
)
PATIENCE = 120  # Seconds to wait while formgrader, or a backup, has the gradebook locked.


@dataclass
class SubmissionRows:
    """One student's rows for one chapter."""

    submission: Row[Any]
    work: Row[Any] | None = None
    grades: dict[str, Row[Any]] = field(default_factory=dict)  # By the id of the cell's row.
    comments: dict[str, Row[Any]] = field(default_factory=dict)


@dataclass
class Retired:
    """A row that no new page shows, but that a page from earlier may still write to."""

    row: Row[Any]
    chapter: str
    kind: str  # "mark" or "comment".
    cell: str
    state: dict[str, Any]  # What such a page shows.


@dataclass
class GradebookRows:
    gradebook: "Gradebook"
    retired: list[Retired]
    students: dict[str, Row[Any]]
    slots: dict[tuple[str, str], SubmissionRows]  # By student and chapter,
    shown: dict[tuple[str, str], Any]  # as are these. The chapter "" is for the student as such.


class GradebookChanges:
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

    def retire(self, retired: Retired) -> None:
        """Take a row out of its submission, but leave it in its table.

        formgrader saves by a row's id, and does not say which answer the page showed. So each
        answer gets a row of its own, and what an outdated page saves lands in the retired one.
        With neither a submission nor a cell, that row counts towards none of nbgrader's totals.
        """
        table = GRADE if retired.kind == "mark" else COMMENT
        detached = update(table).filter_by(id=retired.row.id).values(notebook_id=None, cell_id=None)
        self.statements.append(detached)
        self.inserts[RETIRED].append(
            {
                "id": retired.row.id,
                "chapter": retired.chapter,
                "kind": retired.kind,
                "cell": retired.cell,
                "state": json.dumps(retired.state),
            }
        )

    def update_retired(self, retired: Retired) -> None:
        state = json.dumps(retired.state)
        self.statements.append(update(RETIRED).filter_by(id=retired.row.id).values(state=state))

    def remove(self, slot: SubmissionRows) -> None:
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
        OUR_TABLES.create_all(self.book.engine)

    def layouts(self) -> dict[str, ChapterLayout]:
        """Every assignment that is one notebook of its own name, as a chapter is."""
        rows = self._rows
        assignments = {row.id: row for row in rows(ASSIGNMENT)}
        found, by_notebook = {}, {}
        for notebook in rows(NOTEBOOK):
            assignment = assignments.get(notebook.assignment_id)
            if assignment and assignment.name == notebook.name:
                due = assignment.duedate and assignment.duedate.replace(tzinfo=UTC)
                layout = ChapterLayout(assignment.id, notebook.id, due)
                found[notebook.name] = by_notebook[notebook.id] = layout
        graded = {r.id: r for kind in (api.GradeCell, api.TaskCell) for r in rows(kind.__table__)}
        cells = [cell for cell in rows(CELL) if cell.notebook_id in by_notebook]
        for cell in cells:
            if cell.type != "GradeCell":
                by_notebook[cell.notebook_id].solutions[cell.id] = cell.name
        for cell in cells:
            if row := graded.get(cell.id):
                layout = by_notebook[cell.notebook_id]
                is_manual = row.cell_type != "code" or cell.name in layout.solutions.values()
                is_task = cell.type == "TaskCell"
                layout.questions[cell.id] = Question(cell.name, row.max_score, is_manual, is_task)
        for cell in rows(SOURCE):
            if cell.notebook_id in by_notebook:
                by_notebook[cell.notebook_id].sources[cell.name] = cell.source
        return found

    def contents(self, layouts: dict[str, ChapterLayout]) -> GradebookRows:
        chapters = {layout.assignment: chapter for chapter, layout in layouts.items()}
        notebooks = {layout.notebook for layout in layouts.values()}
        slots = {
            r.id: SubmissionRows(r) for r in self._rows(SUBMISSION) if r.assignment_id in chapters
        }
        by_work = {}
        for row in self._rows(WORK):
            if row.assignment_id in slots and row.notebook_id in notebooks:
                by_work[row.id] = slots[row.assignment_id]
                by_work[row.id].work = row
        detached = {}
        for table, kind in [(GRADE, "grades"), (COMMENT, "comments")]:
            for row in self._rows(table):
                if row.notebook_id in by_work:
                    getattr(by_work[row.notebook_id], kind)[row.cell_id] = row
                else:
                    detached[row.id] = row
        retired = [
            Retired(detached[row.id], row.chapter, row.kind, row.cell, json.loads(row.state))
            for row in self._rows(RETIRED)
            if row.id in detached
        ]
        return GradebookRows(
            self,
            retired,
            {row.id: row for row in self._rows(STUDENT)},
            {
                (s.submission.student_id, chapters[s.submission.assignment_id]): s
                for s in slots.values()
            },
            {(row.student, row.chapter): json.loads(row.state) for row in self._rows(SHOWN)},
        )

    def checksums(self) -> dict[str, str]:
        """The checksum of each file that the gradebook has a copy of, by the file's name."""
        query = select(COPIES.c.name, COPIES.c.checksum)
        with self.book.engine.connect() as db:
            return {row.name: row.checksum for row in db.execute(query)}

    def copy_of(self, name: str) -> bytes:
        with self.book.engine.connect() as db:
            return db.execute(select(COPIES.c.content).filter_by(name=name)).scalar_one()

    def keep_copies(self, copies: list[tuple[str, str, bytes]]) -> None:
        """Each is a file's name, checksum and content, and replaces any copy of that name."""
        if not copies:
            return
        rows = [dict(zip(COPIES.c.keys(), copy, strict=True)) for copy in copies]
        replaced = delete(COPIES).where(COPIES.c.name == bindparam("replaced"))
        with self.book.engine.begin() as db:
            db.execute(replaced, [{"replaced": row["name"]} for row in rows])
            db.execute(insert(COPIES), rows)

    def rubrics(self) -> dict[str, str]:
        return {row.question: row.rubric for row in self._rows(RUBRICS)}

    def keep_rubric(self, question: str, rubric: str) -> None:
        with self.book.engine.begin() as db:
            db.execute(delete(RUBRICS).filter_by(question=question))
            db.execute(insert(RUBRICS).values(question=question, rubric=rubric))

    def has_submissions(self, layout: ChapterLayout) -> bool:
        with self.book.engine.connect() as db:
            return bool(db.scalar(select(WORK.c.id).filter_by(notebook_id=layout.notebook)))

    def set_due(self, layout: ChapterLayout, due: datetime | None) -> None:
        """nbgrader keeps it in UTC."""
        stored = due and due.astimezone(UTC).replace(tzinfo=None)
        with self.book.engine.begin() as db:
            db.execute(update(ASSIGNMENT).filter_by(id=layout.assignment).values(duedate=stored))
        layout.due = due

    def apply(self, changes: GradebookChanges) -> None:
        with self.book.engine.begin() as db:
            for statement in changes.statements:
                db.execute(statement)
            for table in (STUDENT, SUBMISSION, WORK, GRADE, COMMENT, SHOWN, RETIRED):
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
        cause = str(error.orig)
        message = f"Cannot use the gradebook in {directory.root}: {cause}. {_fix_for(cause)}."
        raise CourseError(message) from None


def _fix_for(cause: str) -> str:
    """Only a damaged gradebook should be replaced, since it may hold marks not yet read."""
    if "locked" in cause:
        return "Close what has it open, and run again"
    if "full" in cause:
        return "Make room on the disk, and run again"
    if "malformed" in cause or "not a database" in cause:
        return "Restore it from a backup"
    return "Check that the disk has room and that you may write there, and run again"
