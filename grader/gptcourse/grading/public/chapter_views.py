"""Copying the public facts of a grade into the views that a student's feedback is made from."""

from markupsafe import Markup

from gptcheck import picturing
from gptcourse.grading.config import Credit
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.public.views import CellView, ChapterView
from gptcourse.grading.scoring import credit
from gptcourse.grading.scoring.grade import Grade, QuestionScore
from gptcourse.notebook.master import Master
from gptcourse.sandbox.job import PASSES, WITHHELD, Verdict


def public_verdict(attempt: Attempt, test: str, master: Master | None) -> Verdict:
    """Return a copy of one test's verdict, with only what the student may read."""
    assert attempt.result
    verdict = attempt.result.verdicts[test]
    if _is_message_public(attempt, test, master):
        return Verdict(verdict.passed, verdict.message, exhibits=verdict.exhibits)
    return Verdict(verdict.passed, PASSES if verdict.passed else WITHHELD)


def _is_message_public(attempt: Attempt, test: str, master: Master | None) -> bool:
    """Return whether a test's stored message is known to give away nothing of a hidden test."""
    assert attempt.summary
    if master is None:  # Nothing says which tests are hidden.
        return False
    if test not in master.hidden_tests:
        return True
    # The sandbox withholds a hidden test's error where it arises. But it did not if the test has
    # been hidden since it ran, or if it ran under an early release, which recorded no checker.
    return bool(attempt.checker_version) and attempt.summary.master_version == master.version


def make_chapter_view(grade: Grade, master: Master | None, policy: Credit) -> ChapterView:
    """Return what a student may see of their grade on one chapter, which they have submitted."""
    assert grade.attempt
    if grade.attempt.unreadable_reason or not grade.layout:
        filename = grade.attempt.file.rpartition("/")[2]
        reason = f"{filename} could not be graded: {grade.attempt.unreadable_reason}."
        return ChapterView(grade.chapter, grade.lateness.is_late, unreadable=reason)
    return ChapterView(
        grade.chapter,
        grade.lateness.is_late,
        automatic=grade.score(is_manual=False),
        automatic_maximum=grade.layout.maximum(is_manual=False),
        written=grade.score(is_manual=True),
        written_maximum=grade.layout.maximum(is_manual=True),
        days_late=grade.lateness.days,
        penalty=grade.penalty,
        total=grade.total,
        cells=_make_cell_views(grade, master, policy),
        notes=grade.public_notes,
    )


def _make_cell_views(grade: Grade, master: Master | None, policy: Credit) -> list[CellView]:
    """Return a view of each cell that has points, in the notebook's order."""
    scores = {score.question.name: score for score in grade.question_scores}
    names = list(master.graded) if master else list(scores)
    views = []
    # A code answer has no points itself, so a comment on it waits for the test that follows it.
    comments: list[str] = []
    for name in names:
        if comment := grade.comments.get(name):
            comments.append(comment)
        if name not in scores:
            continue
        if scores[name].question.is_manual:
            views.append(_make_manual_view(grade, scores[name], master, comments))
        else:
            views.append(_make_test_view(grade, scores[name], master, comments, policy))
        comments = []
    return views


def _make_manual_view(
    grade: Grade, score: QuestionScore, master: Master | None, comments: list[str]
) -> CellView:
    """Return the view of a cell that a person marks, with its question and the student's answer."""
    assert grade.attempt and grade.attempt.summary
    summary = grade.attempt.summary
    name = score.question.name
    question = ""
    if name in summary.reworded:  # The student was asked an earlier wording.
        question = summary.old_questions.get(name, "")
    elif master:
        question = master.question(name)
    # A task is about the whole notebook, and has no answer of its own.
    answer = None if score.question.is_task else summary.written_answers.get(name, "")
    return CellView(
        name,
        score.score,
        score.question.points,
        outcome=_find_outcome(score, verdict=None),
        question=question,
        answer=answer,
        is_code=master is not None and name in master.answers,
        comments=comments,
    )


def _make_test_view(
    grade: Grade, score: QuestionScore, master: Master | None, comments: list[str], policy: Credit
) -> CellView:
    """Return the view of a test, with the diagnosis if it failed."""
    assert grade.attempt
    name = score.question.name
    verdict = grade.attempt.result.verdicts.get(name) if grade.attempt.result else None

    remark = ""
    if score.manual_score is not None:
        remark = "set by your instructor"
    elif 0 < score.partial_credit_share < 1:
        remark = "part marks for this mistake"

    # The comments under [credit] explain the automatic score, so they do not fit a mark by hand.
    if verdict and score.manual_score is None:
        comments = [*comments, *credit.comments(verdict, policy)]

    diagnosis = Markup()
    if verdict and not verdict.passed:
        # An answer that fails only through a helper, and keeps its marks, needs no diagnosis.
        is_forgiven = verdict.is_right_in_itself and score.partial_credit_share == 1
        if not is_forgiven:
            public = public_verdict(grade.attempt, name, master)
            diagnosis = Markup(picturing.failure(public.message, public.exhibits))

    return CellView(
        name,
        score.score,
        score.question.points,
        outcome=_find_outcome(score, verdict),
        remark=remark,
        diagnosis=diagnosis,
        comments=comments,
    )


def _find_outcome(score: QuestionScore, verdict: Verdict | None) -> str:
    """Return "pass" for full marks, "fail" for none, and "" for part marks or no mark yet."""
    if score.score is None:
        return ""
    if score.question.points == 0:  # A score of 0 out of 0 says nothing, so the verdict must.
        if verdict is None:
            return ""
        return "pass" if verdict.passed else "fail"
    if score.score >= score.question.points:
        return "pass"
    return "" if score.score > 0 else "fail"
