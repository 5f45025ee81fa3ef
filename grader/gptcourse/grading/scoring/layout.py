"""A chapter's graded cells, their points and its due date."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Question:
    """A cell that has points."""

    name: str
    points: float
    is_manual: bool
    is_task: bool = False


@dataclass
class ChapterLayout:
    """A chapter's rows in the gradebook."""

    assignment: str
    notebook: str
    due: datetime | None
    questions: dict[str, Question] = field(default_factory=dict)  # By the id of the row.
    solutions: dict[str, str] = field(default_factory=dict)  # Names, by the id of the row.
    sources: dict[str, str] = field(default_factory=dict)  # With hidden tests, by name.

    def maximum(self, is_manual: bool | None = None) -> float:
        chosen = (q for q in self.questions.values() if is_manual in (None, q.is_manual))
        return sum(question.points for question in chosen)
