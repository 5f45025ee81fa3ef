"""The answers that a person marks, and the ids by which their rows find their way back.

A row's id is made of digests with the course's seed. So nothing has to be recorded about a sheet,
and it can be anonymous. Sheets that are out with markers must still be read, so what goes into each
digest never changes.
"""

from dataclasses import dataclass

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.scoring.grade import Grade, QuestionScore
from gptcourse.hashing import digest
from gptcourse.notebook.cells import without_whitespace


@dataclass(frozen=True)
class RowId:
    """The id of a row, such as "r3fa85f6457-17b2c0-9e1d"."""

    slot: str  # Whose answer it is, to which question.
    version: str  # What the answer said, and how many points it was out of.
    comment_version: str  # The comment that the sheet showed.

    @classmethod
    def parse(cls, text: str) -> "RowId":
        """Read an id as a spreadsheet gives it back. A part that is missing is ""."""
        slot, _, rest = text.strip().lstrip("'").lower().partition("-")
        version, _, rest = rest.partition("-")
        comment_version, _, _ = rest.partition("-")
        return cls(slot, version, comment_version)

    def __str__(self) -> str:
        return f"{self.slot}-{self.version}-{self.comment_version}"


@dataclass(frozen=True)
class Answer:
    """One person's answer to one question. Each member of a group has one, of the same attempt."""

    grade: Grade
    score: QuestionScore
    attempt: Attempt  # The one that counts for the grade.
    seed: int

    @property
    def cell(self) -> str:
        """The grade id of the answer's cell."""
        return self.score.question.name

    @property
    def points(self) -> float:
        return self.score.question.points

    @property
    def student(self) -> str:
        """The student's name as a sheet shows it."""
        return self.grade.person.name or self.grade.person.label

    @property
    def text(self) -> str:
        if self.attempt.summary is None:
            return ""
        return self.attempt.summary.written_answers.get(self.cell, "")

    @property
    def comment(self) -> str:
        return self.grade.comments.get(self.cell, "")

    @property
    def mark(self) -> float | None:
        """The mark by hand, unless that was given to an earlier version of the answer."""
        return None if self.score.is_stale else self.score.manual_score

    @property
    def row_id(self) -> RowId:
        comment_version = digest(self.seed, without_whitespace(self.comment))[:4]
        return RowId(self.make_slot(self.attempt), self.make_version(self.points), comment_version)

    def make_slot(self, attempt: Attempt) -> str:
        """Return the first part of the row's id, as it is while `attempt` counts."""
        key = digest(self.seed, attempt.submitter.ref, self.grade.chapter, self.cell)[:10]
        return f"r{key}"  # The letter keeps a spreadsheet from taking it for a number.

    def make_version(self, out_of: float) -> str:
        """Return the second part of the row's id, as it is while the question is worth `out_of`."""
        return digest(self.seed, self.attempt.answer_id(self.cell), format_number(out_of))[:6]


def list_answers(grades: list[Grade], seed: int) -> list[Answer]:
    """Return every answer that a person marks, whether or not it has a mark yet.

    They are in the order of the students' labels, so the same member always stands for a group.
    """
    answers = []
    for grade in sorted(grades, key=lambda grade: grade.person.label.casefold()):
        for score in grade.question_scores:
            if grade.attempt and score.question.is_manual:
                answers.append(Answer(grade, score, grade.attempt, seed))
    return answers
