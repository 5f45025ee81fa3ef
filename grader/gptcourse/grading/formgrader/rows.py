"""The rows of the gradebook that belong together, and the values that people can edit in them."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row

from gptcourse.grading.formgrader.displayed import DisplayedState, EditableValues, Mark
from gptcourse.grading.ledger.records import MARK
from gptcourse.grading.scoring.layout import ChapterLayout


@dataclass
class SubmissionRows:
    """One student's rows for one chapter."""

    submission: Row[Any]
    notebook: Row[Any] | None = None
    # Both of these are by the id of the cell's row, as `ChapterLayout` has it.
    grades: dict[str, Row[Any]] = field(default_factory=dict)
    comments: dict[str, Row[Any]] = field(default_factory=dict)

    def read_values(self, layout: ChapterLayout) -> EditableValues:
        """Return the marks, comments, extension and flag that these rows hold."""
        values = EditableValues()
        for cell_id, row in self.grades.items():
            if cell_id in layout.questions:
                values.add_mark(layout.questions[cell_id].name, _read_mark(row))
        for cell_id, row in self.comments.items():
            if cell_id in layout.solutions:
                values.add_comment(layout.solutions[cell_id], row.manual_comment)
        if self.submission.extension:
            values.extension = self.submission.extension.total_seconds()
        values.is_flagged = bool(self.notebook and self.notebook.flagged)
        return values


@dataclass
class RetiredRow:
    """A grade's or a comment's row that only a page from before the last run can still write to.

    formgrader saves a mark by the id of its row, and does not say which answer the page showed.
    A marker may keep a page open while `grade` replaces the answer on it. So the new answer gets a
    new row, and the old row is retired: it stays in its table, but belongs to no submission and no
    cell, and so counts in none of nbgrader's totals. A mark that turns up in it is known to be for
    the old answer.
    """

    row: Row[Any]
    chapter: str
    kind: str
    """`MARK` or `COMMENT`."""
    cell: str
    """The grade id."""
    displayed: DisplayedState
    """What the outdated page shows in that cell."""

    def read_values(self) -> EditableValues:
        """Return the mark or the comment that the row holds."""
        values = EditableValues()
        if self.kind == MARK:
            values.add_mark(self.cell, _read_mark(self.row))
        else:
            values.add_comment(self.cell, self.row.manual_comment)
        return values


def _read_mark(grade_row: Row[Any]) -> Mark:
    return Mark(grade_row.manual_score, grade_row.extra_credit, grade_row.needs_manual_grade)
