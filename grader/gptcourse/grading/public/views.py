"""What a page for students may say.

The templates of those pages never see a `Grade` or a `Verdict`. They see only the views below,
into which the public facts are copied, and `render` refuses to hand them anything else.
"""

from dataclasses import dataclass, field, fields

from markupsafe import Markup

from gptcheck import picturing
from gptcourse.grading.common.html_pages import PAGES
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.scoring import credit
from gptcourse.grading.scoring.grade import Grade, QuestionScore
from gptcourse.notebook.master import Master
from gptcourse.sandbox.job import PASSES, WITHHELD, Verdict


@dataclass(frozen=True)
class View:
    """Facts that students may be shown."""


@dataclass(frozen=True)
class CellView(View):
    """One graded cell of the student's own notebook."""

    name: str
    score: float | None
    points: float
    outcome: str  # "pass", "fail", or "" for part marks and for no mark yet.
    remark: str = ""
    question: str = ""  # In Markdown, as this student was asked it.
    answer: str | None = None  # What they wrote, if a person marks it.
    is_code: bool = False
    diagnosis: Markup = Markup()
    comments: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ChapterView(View):
    """One student's result on one chapter."""

    chapter: str
    is_late: bool
    unreadable: str = ""  # Which file could not be graded, and why.
    automatic: float | None = None
    automatic_maximum: float = 0
    written: float | None = None
    written_maximum: float = 0
    days_late: int | None = 0
    penalty: float | None = 0
    total: float | None = None
    cells: list[CellView] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AssignmentView(View):
    """One student's total on one assignment."""

    name: str
    total: float | None
    maximum: float
    is_settled: bool
    lacking: list[str]  # The chapters that they did not hand in.


@dataclass(frozen=True)
class MistakeView(View):
    """A common mistake. Its example is the catalogue's own, and never a student's code."""

    cause: str
    students: int
    exercises: list[str]
    explanation: str
    example: str
    question: str


@dataclass(frozen=True)
class ClassView(View):
    """How the whole class did on one chapter."""

    chapter: str
    graded: int
    out_of: float
    scores: list[tuple[float, int]]  # Each score, with the number of students who have it.
    passes: list[tuple[str, int]]  # Each exercise, with the number who passed it.
    mistakes: list[MistakeView]


def render(template: str, **values: object) -> Markup:
    """A page for students, or a part of one."""
    for value in values.values():
        _require_public(value)
    return Markup(PAGES.get_template(template).render(values))


def _require_public(value: object) -> None:
    if isinstance(value, View):
        for each in fields(value):
            _require_public(getattr(value, each.name))
    elif isinstance(value, list | tuple):
        for item in value:
            _require_public(item)
    elif not isinstance(value, str | int | float | None):
        raise TypeError(f"A {type(value).__name__} is not known to be public.")


def public_verdict(attempt: Attempt, test: str, master: Master | None) -> Verdict:
    """What a student may read of the verdict of one test.

    The sandbox withholds a hidden test's error where it arises. That is of no help if the test has
    been hidden since it ran, or if it ran under a release that did not withhold anything.
    """
    assert attempt.result and attempt.summary
    verdict = attempt.result.verdicts[test]
    if master is not None:
        ran_as_it_is_now = (
            bool(attempt.checker_version) and attempt.summary.master_version == master.version
        )
        if ran_as_it_is_now or test not in master.hidden_tests:
            return Verdict(verdict.passed, verdict.message, exhibits=verdict.exhibits)
    return Verdict(verdict.passed, PASSES if verdict.passed else WITHHELD)


def chapter_view(grade: Grade, master: Master | None, policy: credit.Credit) -> ChapterView:
    attempt, layout, lateness = grade.attempt, grade.layout, grade.lateness
    assert attempt
    if attempt.unreadable_reason or not layout:
        filename = attempt.file.rpartition("/")[2]
        reason = f"{filename} could not be graded: {attempt.unreadable_reason}."
        return ChapterView(grade.chapter, lateness.is_late, unreadable=reason)
    return ChapterView(
        grade.chapter,
        lateness.is_late,
        automatic=grade.score(is_manual=False),
        automatic_maximum=layout.maximum(is_manual=False),
        written=grade.score(is_manual=True),
        written_maximum=layout.maximum(is_manual=True),
        days_late=lateness.days,
        penalty=grade.penalty,
        total=grade.total,
        cells=_cell_views(grade, master, policy),
        notes=grade.public_notes,
    )


def _cell_views(grade: Grade, master: Master | None, policy: credit.Credit) -> list[CellView]:
    """In the notebook's order. A comment on an answer is shown with the test that follows it."""
    lines = {line.question.name: line for line in grade.question_scores}
    views = []
    comments: list[str] = []
    for name in master.graded if master else lines:
        if comment := grade.comments.get(name):
            comments.append(comment)
        if line := lines.get(name):
            if line.question.is_manual:
                views.append(_marked_cell(grade, line, master, comments))
            else:
                views.append(_tested_cell(grade, line, master, comments, policy))
            comments = []
    return views


def _marked_cell(
    grade: Grade, line: QuestionScore, master: Master | None, comments: list[str]
) -> CellView:
    name, reading = line.question.name, grade.attempt and grade.attempt.summary
    assert reading
    if name in reading.reworded:
        question = reading.old_questions.get(name, "")
    else:
        question = master.question(name) if master else ""
    return CellView(
        name,
        line.score,
        line.question.points,
        _outcome(line, has_passed=None),
        question=question,
        answer=None if line.question.is_task else reading.written_answers.get(name, ""),
        is_code=master is not None and name in master.answers,
        comments=comments,
    )


def _tested_cell(
    grade: Grade,
    line: QuestionScore,
    master: Master | None,
    comments: list[str],
    policy: credit.Credit,
) -> CellView:
    name, attempt = line.question.name, grade.attempt
    assert attempt
    verdict = attempt.result.verdicts.get(name) if attempt.result else None
    remark, diagnosis = "", Markup()
    if line.manual_score is not None:
        remark = "set by your instructor"
    elif 0 < line.partial_credit_share < 1:
        remark = "part marks for this mistake"
    if verdict and line.manual_score is None:
        comments = [*comments, *credit.comments(verdict, policy)]
    if verdict and not verdict.passed:
        is_forgiven = verdict.is_right_in_itself and line.partial_credit_share == 1
        if not is_forgiven:
            shown = public_verdict(attempt, name, master)
            diagnosis = Markup(picturing.failure(shown.message, shown.exhibits))
    outcome = _outcome(line, verdict.passed if verdict else None)
    return CellView(
        name,
        line.score,
        line.question.points,
        outcome,
        remark,
        diagnosis=diagnosis,
        comments=comments,
    )


def _outcome(line: QuestionScore, has_passed: bool | None) -> str:
    if line.score is None:
        return ""
    if line.question.points == 0:  # A score of 0 out of 0 says nothing, so the verdict must.
        if has_passed is None:
            return ""
        return "pass" if has_passed else "fail"
    if line.score >= line.question.points:
        return "pass"
    return "" if line.score > 0 else "fail"
