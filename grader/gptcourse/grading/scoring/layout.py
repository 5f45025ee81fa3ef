"""A chapter's graded cells, their points and its due date, as nbgrader's gradebook has them."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Question:
    """A cell that has points: a test, a written answer or a task."""

    name: str  # The cell's grade id.
    points: float
    is_manual: bool  # A person marks it.
    is_task: bool = False  # nbgrader's kind of question that is about the notebook as a whole.


@dataclass
class ChapterLayout:
    """A chapter's rows in the gradebook."""

    assignment: str  # The id of its row among nbgrader's assignments.
    notebook: str  # The id of its row among nbgrader's notebooks.
    due: datetime | None
    questions: dict[str, Question] = field(default_factory=dict)  # By the id of the cell's row.
    # The grade ids of the cells that can have a comment, by the id of the cell's row.
    solutions: dict[str, str] = field(default_factory=dict)
    # The text of each cell that nbgrader stores, with any hidden tests, by grade id.
    sources: dict[str, str] = field(default_factory=dict)

    def maximum(self, is_manual: bool | None = None) -> float:
        """Return the points of all the questions, or of only the manual or the automatic ones."""
        questions = list(self.questions.values())
        if is_manual is not None:
            questions = [question for question in questions if question.is_manual == is_manual]
        return sum(question.points for question in questions)
