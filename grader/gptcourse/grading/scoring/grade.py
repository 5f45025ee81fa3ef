"""One person's grade on one chapter."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.scoring.lateness import Lateness
from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptcourse.grading.students.people import Person


@dataclass
class QuestionScore:
    """One graded cell of one student's chapter."""

    question: Question
    auto_score: float | None = None
    manual_score: float | None = None
    extra_credit: float | None = None
    partial_credit_share: float = 0  # The share that course.toml gives a failing answer.
    is_credit_in_doubt: bool = False
    is_stale: bool = False  # The mark by hand was given to another answer, or out of other points.
    marked_text: str = ""  # That other answer, if it was a written one.

    @property
    def score(self) -> float | None:
        score = self.auto_score if self.manual_score is None else self.manual_score
        return None if score is None else score + (self.extra_credit or 0)


@dataclass
class Grade:
    """One person's result on one chapter."""

    person: Person
    chapter: str
    layout: ChapterLayout | None = None
    attempt: Attempt | None = None
    attempts: list[Attempt] = field(default_factory=list)  # All of theirs, counting or not.
    question_scores: list[QuestionScore] = field(default_factory=list)
    comments: dict[str, str] = field(default_factory=dict)
    last_marked_at: int = 0  # The ledger's clock at the latest mark by hand.
    extension: float | None = None  # nbgrader's own, in seconds.
    lateness: Lateness = field(default_factory=Lateness)
    share_lost: float | None = 0
    flags: list[Flag] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # Worth telling, but changing no status.
    next_steps: list[str] = field(default_factory=list)  # For a hand-in that is unreadable.
    is_dismissed: Callable[[Flag], bool] = lambda _: False  # Whether a person has taken a flag off.
    is_suspected: bool = False  # Of being a copy.
    public_remarks: set[str] = field(default_factory=set)  # Those that the student is shown.

    def remark(self, text: str, is_public: bool) -> None:
        self.remarks.append(text)
        if is_public:
            self.public_remarks.add(text)

    def suspect(self, flag: Flag) -> None:
        """Flag it for the instructor alone."""
        self.is_suspected = True
        if flag.text not in self.notes:
            if self.is_dismissed(flag):
                self.remarks.append(flag.text)
            else:
                self.flags.append(flag)

    @property
    def status(self) -> str:
        if self.attempt is None or self.attempt.unreadable_reason:
            return "unreadable" if self.attempt else "missing"
        return "flagged" if self.flags else "repaired" if self.repairs else "graded"

    def score(self, is_manual: bool) -> float | None:
        scores = [
            line.score for line in self.question_scores if line.question.is_manual == is_manual
        ]
        is_known = (
            self.question_scores and None not in scores and (scores or self.status != "unreadable")
        )
        return sum(filter(None, scores)) if is_known else None

    @property
    def earned(self) -> float | None:
        scores = [line.score for line in self.question_scores]
        return sum(filter(None, scores)) if scores and None not in scores else None

    @property
    def penalty(self) -> float | None:
        if self.share_lost == 0:
            return 0
        earned = self.earned
        return None if earned is None or self.share_lost is None else earned * self.share_lost

    @property
    def total(self) -> float | None:
        earned, penalty = self.earned, self.penalty
        return None if earned is None or penalty is None else earned - penalty

    @property
    def is_incidental(self) -> bool:
        """Whether it is only a blank copy, which came along with other chapters."""
        return (
            bool(self.attempts)
            and self.earned == 0
            and all(
                each.summary and each.summary.is_blank and self.chapter not in each.chapters
                for each in self.attempts
            )
        )

    @property
    def unmarked_count(self) -> int:
        waiting = sum(
            line.question.is_manual and line.score is None for line in self.question_scores
        )
        return 0 if self.status == "unreadable" else waiting

    @property
    def notes(self) -> list[str]:
        attempt = self.attempt
        reason = (
            [f"{attempt.file}: {attempt.unreadable_reason}"]
            if attempt and attempt.unreadable_reason
            else []
        )
        return [*reason, *(flag.text for flag in self.flags), *self.repairs, *self.remarks]

    @property
    def public_notes(self) -> list[str]:
        """The notes that are known to be public. The repairs are all about the student's file."""
        public = {flag.text for flag in self.flags if flag.is_public}
        public |= {*self.repairs, *self.public_remarks}
        return [note for note in self.notes if note in public]

    @property
    def fixes(self) -> list[str]:
        fixes = [*self.next_steps, *(flag.fix for flag in self.flags)]
        return list(dict.fromkeys(filter(None, fixes)))


@dataclass
class ClassGrades:
    grades: list[Grade]
    removed: set[Person]  # Taken out of the gradebook altogether.
    problems: list[str]


def answers_to_mark(grades: list[Grade]) -> int:
    """A group's members share their answers, which are marked once."""
    waiting: dict[str, int] = defaultdict(int)
    for each in grades:
        if each.attempt:
            waiting[each.attempt.id] = max(waiting[each.attempt.id], each.unmarked_count)
    return sum(waiting.values())


def group_by_person(grades: list[Grade]) -> dict[Person, dict[str, Grade]]:
    found: dict[Person, dict[str, Grade]] = defaultdict(dict)
    for grade in grades:
        found[grade.person][grade.chapter] = grade
    return found
