"""The score on each question of a chapter: the automatic score, and any mark by hand."""

from dataclasses import dataclass, field

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.config import Credit
from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring import credit
from gptcourse.grading.scoring.grade import Notes, QuestionScore
from gptcourse.grading.scoring.history import History
from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptcourse.grading.scoring.manual_marks import find_manual_mark, list_marks


@dataclass(frozen=True)
class ChapterScores:
    scores: list[QuestionScore]  # In the layout's order.
    notes: Notes


@dataclass(frozen=True)
class AutomaticScore:
    """What an answer earns with no marker. The defaults stand for no score."""

    score: float | None = None
    partial_credit_share: float = 0
    is_credit_in_doubt: bool = False
    notes: Notes = field(default_factory=Notes)


def score_questions(
    history: History, layout: ChapterLayout | None, policy: Credit, disputed: set[str]
) -> ChapterScores:
    """Score the attempt that counts on each question.

    `disputed` names the questions that have two marks, either of which may be the later.
    """
    questions = list(layout.questions.values()) if layout else []
    scores = []
    notes = Notes()
    for question in questions:
        automatic = _score_automatically(history, question, policy)
        manual = find_manual_mark(history, question)
        scores.append(
            QuestionScore(
                question,
                auto_score=automatic.score,
                manual_score=manual.score,
                extra_credit=manual.extra_credit,
                partial_credit_share=automatic.partial_credit_share,
                is_credit_in_doubt=automatic.is_credit_in_doubt,
                is_stale=manual.is_stale or question.name in disputed,
                marked_text=manual.marked_text,
            )
        )
        notes += automatic.notes + manual.notes
    return ChapterScores(scores, notes)


def _score_automatically(history: History, question: Question, policy: Credit) -> AutomaticScore:
    """Score a test by its verdict. A written answer scores 0 if it is blank, and else must wait."""
    attempt = history.attempt
    if attempt.summary and question.is_manual:
        needs_marking = question.is_task or question.name in attempt.summary.written_answers
        return AutomaticScore(score=None if needs_marking else 0)

    verdict = attempt.result.verdicts.get(question.name) if attempt.result else None
    if verdict is None:
        return AutomaticScore()

    flags = []
    gave_too_much = (verdict.points or 0) > question.points > 0
    if gave_too_much and not list_marks(history, question):
        text = (
            f"the test {question.name} gave {format_number(verdict.points)} of "
            f"{format_number(question.points)} points"
        )
        fix = "fix the test or its points, or mark it by hand"
        flags.append(Flag(text, fix, needs_a_fix=True))
    return AutomaticScore(
        score=credit.earned(verdict, question.points, policy),
        partial_credit_share=0 if verdict.passed else credit.share(verdict, policy),
        is_credit_in_doubt=credit.is_in_doubt(verdict, policy),
        notes=Notes(flags),
    )
