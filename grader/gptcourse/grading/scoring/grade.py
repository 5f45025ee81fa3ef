"""What scoring returns: a grade for each person and chapter, and the parts of a grade."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptcourse.grading.students.people import Person


@dataclass(frozen=True)
class QuestionScore:
    """One person's score on one graded cell."""

    question: Question
    auto_score: float | None = None  # None if the test has no verdict, or a person must mark it.
    manual_score: float | None = None
    extra_credit: float | None = None
    partial_credit_share: float = 0  # The share that course.toml gives a failing answer.
    is_credit_in_doubt: bool = False  # That share is for a mistake that may not be the only one.
    # It needs marking again: the mark was for another answer or other points, or is in dispute.
    is_stale: bool = False
    marked_text: str = ""  # The other answer that a stale mark was for, if it was a written one.

    @property
    def score(self) -> float | None:
        """The mark by hand, or else the automatic score, plus extra credit. None with neither."""
        score = self.auto_score if self.manual_score is None else self.manual_score
        if score is None:
            return None
        return score + (self.extra_credit or 0)


@dataclass(frozen=True)
class Lateness:
    """When a submission came, compared with when it was due."""

    time: datetime | None = None  # When it was handed in, if that is known.
    due: datetime | None = None  # With any extension.
    is_late: bool = False
    days: int | None = 0  # A part of a day counts as one. None if it is late by an unknown time.
    is_settled: bool = True  # False while a fact is lacking that the late penalty depends on.
    flags: list[Flag] = field(default_factory=list)


@dataclass(frozen=True)
class Remark:
    """Something about a grade that is worth telling, but that nobody has to act on."""

    text: str
    is_public: bool = False  # The student is shown it.


@dataclass(frozen=True)
class Notes:
    """What one rule has to say about a grade."""

    flags: list[Flag] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)

    def __add__(self, other: "Notes") -> "Notes":
        return Notes(self.flags + other.flags, self.remarks + other.remarks)


@dataclass(frozen=True)
class Grade:
    """One person's result on one chapter. With no attempt, it stands for a missing submission."""

    person: Person
    chapter: str  # Empty for unreadable files whose chapter is not known.
    layout: ChapterLayout | None = None
    attempt: Attempt | None = None  # The one that counts.
    attempts: list[Attempt] = field(default_factory=list)  # With the group's, unless ignored.
    question_scores: list[QuestionScore] = field(default_factory=list)  # In the layout's order.
    comments: dict[str, str] = field(default_factory=dict)  # The markers', by grade id.
    last_marked_at: int = 0  # The ledger's clock at the latest mark by hand.
    extension: float | None = None  # The one that was entered in nbgrader, in seconds.
    lateness: Lateness = field(default_factory=Lateness)
    share_lost: float | None = 0  # To the late penalty. None while that is not known.
    flags: list[Flag] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)  # What had to be put right in the notebook.
    remarks: list[Remark] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)  # What to do about an unreadable file.
    is_suspected: bool = False  # Of being a copy.

    @property
    def status(self) -> str:
        """The word in the status column of grades.csv."""
        if self.attempt is None:
            return "missing"
        if self.attempt.unreadable_reason:
            return "unreadable"
        if self.flags:
            return "flagged"
        if self.repairs:
            return "repaired"
        return "graded"

    def score(self, is_manual: bool) -> float | None:
        """Return the sum of the manual or of the automatic questions, or None if it is unknown."""
        if not self.question_scores:
            return None
        scores = [
            question_score.score
            for question_score in self.question_scores
            if question_score.question.is_manual == is_manual
        ]
        if not scores and self.status == "unreadable":
            return None
        return sum_if_known(scores)

    @property
    def earned(self) -> float | None:
        """The points before any late penalty. None until every question has a score."""
        if not self.question_scores:
            return None
        return sum_if_known([question_score.score for question_score in self.question_scores])

    @property
    def penalty(self) -> float | None:
        """The points lost to lateness, or None if that is not known yet."""
        if self.share_lost == 0:
            return 0
        earned = self.earned
        if earned is None or self.share_lost is None:
            return None
        return earned * self.share_lost

    @property
    def total(self) -> float | None:
        """The points after the late penalty, or None if either is not known yet."""
        earned = self.earned
        penalty = self.penalty
        if earned is None or penalty is None:
            return None
        return earned - penalty

    @property
    def is_incidental(self) -> bool:
        """Whether this is only a blank copy, which came along with other chapters."""
        if not self.attempts or self.earned != 0:
            return False
        return all(
            attempt.summary and attempt.summary.is_blank and self.chapter not in attempt.chapters
            for attempt in self.attempts
        )

    @property
    def unmarked_count(self) -> int:
        """How many answers are waiting for a person to mark them."""
        if self.status == "unreadable":
            return 0
        unmarked = [
            question_score
            for question_score in self.question_scores
            if question_score.question.is_manual and question_score.score is None
        ]
        return len(unmarked)

    @property
    def notes(self) -> list[str]:
        """All that the instructor is told about this grade, the most pressing first."""
        notes = []
        if self.attempt and self.attempt.unreadable_reason:
            notes.append(f"{self.attempt.file}: {self.attempt.unreadable_reason}")
        notes += [flag.text for flag in self.flags]
        notes += self.repairs
        notes += [remark.text for remark in self.remarks]
        return notes

    @property
    def public_notes(self) -> list[str]:
        """The notes that the student may see. That includes every repair to their own file."""
        public = set(self.repairs)
        public |= {flag.text for flag in self.flags if flag.is_public}
        public |= {remark.text for remark in self.remarks if remark.is_public}
        return [note for note in self.notes if note in public]

    @property
    def fixes(self) -> list[str]:
        """What the instructor can do about the notes, with no repeats."""
        fixes = self.next_steps + [flag.fix for flag in self.flags]
        return [fix for fix in dict.fromkeys(fixes) if fix]


@dataclass(frozen=True)
class ClassGrades:
    """The grades of everybody who has handed anything in."""

    grades: list[Grade]
    removed: set[Person]  # Those whom the instructor has taken out of the gradebook altogether.
    problems: list[str]  # Lines in course.toml that could not be followed.


def sum_if_known(scores: list[float | None]) -> float | None:
    """Return the sum of some scores, or None if any of them is None."""
    if None in scores:
        return None
    return sum(score for score in scores if score)


def answers_to_mark(grades: list[Grade]) -> int:
    """Count the answers that wait for a mark. One that a group's members share counts once."""
    unmarked_by_attempt: dict[str, int] = defaultdict(int)
    for grade in grades:
        if grade.attempt:
            so_far = unmarked_by_attempt[grade.attempt.id]
            unmarked_by_attempt[grade.attempt.id] = max(so_far, grade.unmarked_count)
    return sum(unmarked_by_attempt.values())


def group_by_person(grades: list[Grade]) -> dict[Person, dict[str, Grade]]:
    """Return each person's grades, by chapter."""
    by_person: dict[Person, dict[str, Grade]] = defaultdict(dict)
    for grade in grades:
        by_person[grade.person][grade.chapter] = grade
    return by_person
