"""The tables of the gradebook: nbgrader's own, and the four that gptcourse adds.

Ours are in the same database so that they change in the same transaction as nbgrader's, and are
backed up and restored with them. Their names and columns are a stored format.
"""

from nbgrader import api
from sqlalchemy import Column, LargeBinary, MetaData, String, Table, Text

# What an instructor has set. A chapter is an assignment with one notebook of the same name.
ASSIGNMENTS = api.Assignment.__table__
NOTEBOOKS = api.Notebook.__table__
CELLS = api.BaseCell.__table__
GRADE_CELLS = api.GradeCell.__table__
TASK_CELLS = api.TaskCell.__table__
SOURCE_CELLS = api.SourceCell.__table__

# What students have submitted. A submission has one submitted notebook, and that has a grade for
# each cell with points and a comment for each cell with an answer.
STUDENTS = api.Student.__table__
SUBMISSIONS = api.SubmittedAssignment.__table__
SUBMITTED_NOTEBOOKS = api.SubmittedNotebook.__table__
GRADES = api.Grade.__table__
COMMENTS = api.Comment.__table__

OUR_TABLES = MetaData()

# What `grade` last wrote, as JSON: a `DisplayedState` for each submission, and under the chapter
# `NO_CHAPTER` a `DisplayedStudent` for each student. See displayed.py.
NO_CHAPTER = ""
DISPLAYED = Table(
    "gptcourse_shown",
    OUR_TABLES,
    Column("student", String(128), primary_key=True),
    Column("chapter", String(128), primary_key=True),
    Column("state", Text),
)

# What was displayed when a grade's or a comment's row was retired. See `RetiredRow`.
RETIRED = Table(
    "gptcourse_retired",
    OUR_TABLES,
    Column("id", String(32), primary_key=True),
    Column("chapter", String(128)),
    Column("kind", String(16)),
    Column("cell", String(128)),
    Column("state", Text),
)

# A compressed copy of each file in records/. See ledger_copy.py.
COPIES = Table(
    "gptcourse_copies",
    OUR_TABLES,
    Column("name", String(255), primary_key=True),
    Column("checksum", String(16)),
    Column("content", LargeBinary),
)

# The rubric of each wording that a written question has had. See rubrics.py.
RUBRICS = Table(
    "gptcourse_rubrics",
    OUR_TABLES,
    Column("question", String(16), primary_key=True),
    Column("rubric", Text),
)
