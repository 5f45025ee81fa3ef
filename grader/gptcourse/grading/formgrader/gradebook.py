"""Opening nbgrader's gradebook, and every query on it.

This reads whole tables, and does not use nbgrader's objects. Loading one of those computes totals
over a whole table, so each submission would cost more than the one before.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from unittest.mock import patch

from alembic.script import ScriptDirectory
from nbgrader import api, dbutil
from nbgrader.coursedir import CourseDirectory
from sqlalchemy import Row, Table, bindparam, delete, insert, select, update
from sqlalchemy.exc import DatabaseError

from gptcourse.grading.formgrader.changes import GradebookChanges
from gptcourse.grading.formgrader.displayed import DisplayedState, DisplayedStudent
from gptcourse.grading.formgrader.rows import RetiredRow, SubmissionRows
from gptcourse.grading.formgrader.tables import (
    ASSIGNMENTS,
    CELLS,
    COMMENTS,
    COPIES,
    DISPLAYED,
    GRADE_CELLS,
    GRADES,
    NO_CHAPTER,
    NOTEBOOKS,
    OUR_TABLES,
    RETIRED,
    RUBRICS,
    SOURCE_CELLS,
    STUDENTS,
    SUBMISSIONS,
    SUBMITTED_NOTEBOOKS,
    TASK_CELLS,
)
from gptcourse.grading.ledger.serialization import from_stored
from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptref import CourseError

PATIENCE = 120  # Seconds to wait while formgrader, or a backup, has the gradebook locked.


@dataclass
class GradebookRows:
    """All that the gradebook held about students and their submissions, at one moment."""

    gradebook: "Gradebook"
    # These two are by the student's id in the gradebook.
    students: dict[str, Row[Any]] = field(default_factory=dict)
    displayed_students: dict[str, DisplayedStudent] = field(default_factory=dict)
    # These two are by that id and the chapter. A submission that only stock nbgrader has graded
    # has no displayed state, and one that a person has deleted has nothing else.
    submissions: dict[tuple[str, str], SubmissionRows] = field(default_factory=dict)
    displayed: dict[tuple[str, str], DisplayedState] = field(default_factory=dict)
    retired: list[RetiredRow] = field(default_factory=list)


@dataclass
class FileCopy:
    """The gradebook's copy of one of the ledger's files."""

    name: str
    checksum: str
    content: bytes


def _schema_version() -> str:
    """Return the version of nbgrader's tables, which it stores in a new gradebook.

    nbgrader's own way writes its folder's path to a file, in the system's encoding. On Windows
    that fails if the path has a letter that the encoding lacks.
    """
    return str(ScriptDirectory(dbutil.ALEMBIC_DIR).get_current_head())


class Gradebook:
    """An open gradebook. It is created, with our own tables, if need be."""

    def __init__(self, url: str, course_id: str) -> None:
        with patch.object(api, "get_alembic_version", _schema_version):
            self.book = api.Gradebook(url, course_id)
        OUR_TABLES.create_all(self.book.engine)

    def layouts(self) -> dict[str, ChapterLayout]:
        """Read the layout of each chapter: every assignment with a notebook of its own name."""
        assignments = {row.id: row for row in self._read_table(ASSIGNMENTS)}
        layouts = {}
        for notebook in self._read_table(NOTEBOOKS):
            assignment = assignments.get(notebook.assignment_id)
            if assignment and assignment.name == notebook.name:
                due = assignment.duedate.replace(tzinfo=UTC) if assignment.duedate else None
                layouts[notebook.name] = ChapterLayout(assignment.id, notebook.id, due)
        self._add_cells({layout.notebook: layout for layout in layouts.values()})
        return layouts

    def _add_cells(self, by_notebook: dict[str, ChapterLayout]) -> None:
        """Fill in the cells of layouts, which are given by the id of their notebook's row."""
        cells = [cell for cell in self._read_table(CELLS) if cell.notebook_id in by_notebook]
        # A cell that is both an answer and graded has two rows, with one name. Only a solution
        # cell or a task can have a comment.
        for cell in cells:
            if cell.type != "GradeCell":
                by_notebook[cell.notebook_id].solutions[cell.id] = cell.name

        rows_with_points = self._read_table(GRADE_CELLS) + self._read_table(TASK_CELLS)
        graded = {row.id: row for row in rows_with_points}
        for cell in cells:
            if row := graded.get(cell.id):
                layout = by_notebook[cell.notebook_id]
                is_manual = row.cell_type != "code" or cell.name in layout.solutions.values()
                is_task = cell.type == "TaskCell"
                layout.questions[cell.id] = Question(cell.name, row.max_score, is_manual, is_task)

        for cell in self._read_table(SOURCE_CELLS):
            if cell.notebook_id in by_notebook:
                by_notebook[cell.notebook_id].sources[cell.name] = cell.source

    def contents(self, layouts: dict[str, ChapterLayout]) -> GradebookRows:
        """Read the students, their submissions for these chapters, and what is displayed."""
        contents = GradebookRows(self, submissions=self._read_submissions(layouts))
        other_rows = self._add_grades_and_comments(contents.submissions)
        for row in self._read_table(RETIRED):
            if row.id in other_rows:
                displayed = from_stored(DisplayedState, json.loads(row.state))
                retired = RetiredRow(other_rows[row.id], row.chapter, row.kind, row.cell, displayed)
                contents.retired.append(retired)

        contents.students = {row.id: row for row in self._read_table(STUDENTS)}
        for row in self._read_table(DISPLAYED):
            stored = json.loads(row.state)
            if row.chapter == NO_CHAPTER:
                contents.displayed_students[row.student] = from_stored(DisplayedStudent, stored)
            else:
                contents.displayed[row.student, row.chapter] = from_stored(DisplayedState, stored)
        return contents

    def _read_submissions(
        self, layouts: dict[str, ChapterLayout]
    ) -> dict[tuple[str, str], SubmissionRows]:
        """Return the submissions by student and chapter, as yet without grades and comments."""
        chapter_of = {layout.assignment: chapter for chapter, layout in layouts.items()}
        submissions = {}
        for row in self._read_table(SUBMISSIONS):
            if row.assignment_id in chapter_of:
                submissions[row.student_id, chapter_of[row.assignment_id]] = SubmissionRows(row)

        by_id = {rows.submission.id: rows for rows in submissions.values()}
        notebook_ids = {layout.notebook for layout in layouts.values()}
        for row in self._read_table(SUBMITTED_NOTEBOOKS):
            # In this table, nbgrader's `assignment_id` is the id of a submission.
            if row.assignment_id in by_id and row.notebook_id in notebook_ids:
                by_id[row.assignment_id].notebook = row
        return submissions

    def _add_grades_and_comments(
        self, submissions: dict[tuple[str, str], SubmissionRows]
    ) -> dict[str, Row[Any]]:
        """Give submissions their grades and comments. Return those that belong to none, by id."""
        by_notebook = {rows.notebook.id: rows for rows in submissions.values() if rows.notebook}
        other_rows = {}
        for row in self._read_table(GRADES):
            if row.notebook_id in by_notebook:
                by_notebook[row.notebook_id].grades[row.cell_id] = row
            else:
                other_rows[row.id] = row
        for row in self._read_table(COMMENTS):
            if row.notebook_id in by_notebook:
                by_notebook[row.notebook_id].comments[row.cell_id] = row
            else:
                other_rows[row.id] = row
        return other_rows

    def apply(self, changes: GradebookChanges) -> None:
        """Make the changes, in one transaction."""
        with self.book.engine.begin() as connection:
            changes.execute(connection)

    def has_submissions(self, layout: ChapterLayout) -> bool:
        query = select(SUBMITTED_NOTEBOOKS.c.id).filter_by(notebook_id=layout.notebook)
        with self.book.engine.connect() as connection:
            return bool(connection.scalar(query))

    def set_due(self, layout: ChapterLayout, due: datetime | None) -> None:
        """Set a chapter's due date, in the gradebook and in `layout`."""
        # nbgrader keeps times in UTC, with no offset.
        duedate = due.astimezone(UTC).replace(tzinfo=None) if due else None
        statement = update(ASSIGNMENTS).filter_by(id=layout.assignment).values(duedate=duedate)
        with self.book.engine.begin() as connection:
            connection.execute(statement)
        layout.due = due

    def read_checksums(self) -> dict[str, str]:
        """Return the checksum of each file that the gradebook has a copy of, by the file's name."""
        query = select(COPIES.c.name, COPIES.c.checksum)
        with self.book.engine.connect() as connection:
            return {row.name: row.checksum for row in connection.execute(query)}

    def read_copy(self, name: str) -> bytes:
        query = select(COPIES.c.content).filter_by(name=name)
        with self.book.engine.connect() as connection:
            return connection.execute(query).scalar_one()

    def store_copies(self, copies: list[FileCopy]) -> None:
        """Store copies of files, each in place of any earlier copy of that name."""
        if not copies:
            return
        deletion = delete(COPIES).filter_by(name=bindparam("old_name"))
        with self.book.engine.begin() as connection:
            connection.execute(deletion, [{"old_name": copy.name} for copy in copies])
            connection.execute(insert(COPIES), [vars(copy) for copy in copies])

    def read_rubrics(self) -> dict[str, str]:
        """Return the stored rubrics, by the id of their question's wording."""
        return {row.question: row.rubric for row in self._read_table(RUBRICS)}

    def store_rubrics(self, rubrics: dict[str, str]) -> None:
        """Store rubrics, each in place of any earlier one for that wording."""
        if not rubrics:
            return
        rows = [{"question": question, "rubric": rubric} for question, rubric in rubrics.items()]
        with self.book.engine.begin() as connection:
            connection.execute(delete(RUBRICS).where(RUBRICS.c.question.in_(rubrics)))
            connection.execute(insert(RUBRICS), rows)

    def _read_table(self, table: Table) -> list[Row[Any]]:
        with self.book.engine.connect() as connection:
            return list(connection.execute(select(table)))


def patient(url: str) -> str:
    """Return a gradebook's URL with an option that makes SQLite wait for a lock, and not fail."""
    if url.startswith("sqlite") and "?" not in url:
        return f"{url}?timeout={PATIENCE}"
    return url


@contextmanager
def open_gradebook(directory: CourseDirectory) -> Iterator[Gradebook]:
    """Open a course's gradebook. Any error of the database becomes a CourseError, with advice."""
    try:
        gradebook = Gradebook(patient(directory.db_url), directory.course_id)
        with gradebook.book:
            yield gradebook
    except DatabaseError as error:
        cause = str(error.orig)
        message = f"Cannot use the gradebook in {directory.root}: {cause}. {_advise(cause)}."
        raise CourseError(message) from None


def _advise(cause: str) -> str:
    """Return what to do about an error of the database.

    Only a damaged gradebook should be replaced, since it may hold marks that have not been read.
    """
    if "locked" in cause:
        return "Close what has it open, and run again"
    if "full" in cause:
        return "Make room on the disk, and run again"
    if "malformed" in cause or "not a database" in cause:
        return "Restore it from a backup"
    return "Check that the disk has room and that you may write there, and run again"
