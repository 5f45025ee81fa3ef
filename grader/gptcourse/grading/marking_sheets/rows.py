"""A sheet's rows, and the ids by which they find their way back.

An id says whose answer to which question a row is, which version of it, out of what, and with which
comment. It is a digest with the course's seed, so a sheet needs no record, and can be anonymous.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from gptcourse.grading.common.csv_files import number
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.scoring.grade import Line, Standing
from gptcourse.hashing import digest
from gptcourse.notebook.stamps import squeezed

COLUMNS = ["id", "chapter", "student", "note", "answer", "mark", "out of", "comment"]
COLUMNS += ["rubric", "question"]


@dataclass(frozen=True)
class Answer:
    """One person's answer to one question that a person marks."""

    standing: Standing
    line: Line
    attempt: Attempt
    seed: int

    @property
    def cell(self) -> str:
        return self.line.question.name

    @property
    def text(self) -> str:
        return self.attempt.reading.written.get(self.cell, "") if self.attempt.reading else ""

    @property
    def comment(self) -> str:
        return self.standing.comments.get(self.cell, "")

    @property
    def mark(self) -> float | None:
        return None if self.line.is_stale else self.line.by_hand

    def place(self, attempt: Attempt | None = None) -> str:
        """The letter keeps a spreadsheet from taking it for a number."""
        sender = (attempt or self.attempt).sender.ref
        return f"r{digest(self.seed, sender, self.standing.chapter, self.cell)[:10]}"

    def version(self, out_of: float) -> str:
        return digest(self.seed, self.attempt.answer(self.cell), number(out_of))[:6]

    @property
    def comments_version(self) -> str:
        return digest(self.seed, squeezed(self.comment))[:4]

    @property
    def id(self) -> str:
        version = self.version(self.line.question.points)
        return f"{self.place()}-{version}-{self.comments_version}"


def answers(standings: list[Standing], seed: int) -> Iterator[Answer]:
    """In the order of the students' names, so that a group's first member stands for it."""
    for standing in sorted(standings, key=lambda each: each.person.label.casefold()):
        for line in standing.lines:
            if standing.attempt and line.question.by_a_person:
                yield Answer(standing, line, standing.attempt, seed)
