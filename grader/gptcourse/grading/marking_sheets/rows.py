"""A sheet's rows, and the ids by which they find their way back.

An id says whose answer to which question a row is, which version of it, out of what, and with which
comment. It is a digest with the course's seed, so a sheet needs no record, and can be anonymous.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.scoring.grade import Grade, QuestionScore
from gptcourse.hashing import digest
from gptcourse.notebook.cells import without_whitespace

COLUMNS = ["id", "chapter", "student", "note", "answer", "mark", "out of", "comment"]
COLUMNS += ["rubric", "question"]


@dataclass(frozen=True)
class Answer:
    """One person's answer to one question that a person marks."""

    grade: Grade
    line: QuestionScore
    attempt: Attempt
    seed: int

    @property
    def cell(self) -> str:
        return self.line.question.name

    @property
    def text(self) -> str:
        return (
            self.attempt.summary.written_answers.get(self.cell, "") if self.attempt.summary else ""
        )

    @property
    def comment(self) -> str:
        return self.grade.comments.get(self.cell, "")

    @property
    def mark(self) -> float | None:
        return None if self.line.is_stale else self.line.manual_score

    def place(self, attempt: Attempt | None = None) -> str:
        """The letter keeps a spreadsheet from taking it for a number."""
        submitter = (attempt or self.attempt).submitter.ref
        return f"r{digest(self.seed, submitter, self.grade.chapter, self.cell)[:10]}"

    def version(self, out_of: float) -> str:
        return digest(self.seed, self.attempt.answer_id(self.cell), format_number(out_of))[:6]

    @property
    def comments_version(self) -> str:
        return digest(self.seed, without_whitespace(self.comment))[:4]

    @property
    def id(self) -> str:
        version = self.version(self.line.question.points)
        return f"{self.place()}-{version}-{self.comments_version}"


def answers(grades: list[Grade], seed: int) -> Iterator[Answer]:
    """In the order of the students' names, so that a group's first member stands for it."""
    for grade in sorted(grades, key=lambda each: each.person.label.casefold()):
        for line in grade.question_scores:
            if grade.attempt and line.question.is_manual:
                yield Answer(grade, line, grade.attempt, seed)
