"""The flags and remarks about a notebook that has been read and run."""

from dataclasses import dataclass

from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring.attempts import has_work
from gptcourse.grading.scoring.flags.dismissal import Dismissals
from gptcourse.grading.scoring.grade import Lateness, Notes, QuestionScore, Remark
from gptcourse.grading.scoring.history import History

REWORDED = Flag(
    "the written answer is to an earlier wording of the question",
    "mark it as asked",
    is_public=True,
)


@dataclass(frozen=True)
class Concern:
    """A flag, before it is known whether a person has dismissed it."""

    flag: Flag
    is_settled_by_marking: bool = False  # A marker has seen the matter, and has given a mark.


def note_submission(
    history: History,
    scores: list[QuestionScore],
    lateness: Lateness,
    replacement: Flag | None,
    dismissals: Dismissals,
) -> Notes:
    """Return the notes on an attempt that has run. A flag that is settled becomes a remark."""
    marked_cells = {mark.cell for mark in history.entries_on_current_work("mark")}
    concerns = [
        *_check_machine_fault(history, scores),
        *[Concern(flag) for flag in _list_earlier_flags(history, lateness)],
        *_check_modules_left_out(history),
        *_check_reworded_questions(history, marked_cells),
        *_check_answer_in_document(history, scores),
        *_check_doubtful_credit(scores),
    ]
    # A flag on the choice of attempt already asks for the same look.
    if replacement and not history.choice.flags:
        concerns.append(Concern(replacement, is_settled_by_marking=bool(marked_cells)))

    flags = []
    remarks = []
    for concern in dict.fromkeys(concerns):
        if concern.is_settled_by_marking or dismissals.covers(concern.flag):
            remarks.append(Remark(concern.flag.text, concern.flag.is_public))
        else:
            flags.append(concern.flag)
    if not has_work(history.attempt):
        remarks.append(Remark("nothing was attempted", is_public=True))
    return Notes(flags, remarks)


def list_repairs(history: History) -> list[str]:
    """Return what had to be put right in order to open, read and run the attempt that counts."""
    attempt = history.attempt
    if attempt.summary is None or attempt.result is None:
        return []
    return list(dict.fromkeys(attempt.notes + attempt.summary.notes + attempt.result.notes))


def _list_earlier_flags(history: History, lateness: Lateness) -> list[Flag]:
    """Return the flags from downloading, choosing, reading, running and dating the attempt."""
    attempt = history.attempt
    assert attempt.summary and attempt.result
    flags = attempt.flags + history.choice.flags
    flags += [Flag(text, is_public=True) for text in attempt.summary.flags + attempt.result.flags]
    flags += [Flag(text) for text in attempt.result.private_flags]
    return flags + lateness.flags


def _check_machine_fault(history: History, scores: list[QuestionScore]) -> list[Concern]:
    """Hold the grade if a fault of the machine or of the checker has left a test with no score."""
    result = history.attempt.result
    assert result
    has_unscored_test = any(
        score.score is None and not score.question.is_manual for score in scores
    )
    if not result.fault or not has_unscored_test:
        return []
    text = f"some tests have no score yet, through no fault of the work: {result.fault}"
    fix = "run `grade` again, or mark them by hand"
    return [Concern(Flag(text, fix, holds_grade=True, needs_a_fix=True))]


def _check_modules_left_out(history: History) -> list[Concern]:
    """Hold the grade if a test fails, and a .py file that came with earlier work is absent."""
    attempt = history.attempt
    assert attempt.result
    earlier_modules = {path for earlier in history.choice.earlier for path in earlier.modules}
    left_out = sorted(earlier_modules - attempt.modules.keys())
    if not left_out or all(verdict.passed for verdict in attempt.result.verdicts.values()):
        return []
    text = f"an earlier submission came with {', '.join(left_out)}, and this one did not"
    fix = "if it still needs that, grade the notebook and the file together, as emailed work"
    return [Concern(Flag(text, fix, holds_grade=True, is_public=True))]


def _check_reworded_questions(history: History, marked_cells: set[str]) -> list[Concern]:
    """Flag answers to an earlier wording of their questions, until all of them are marked."""
    summary = history.attempt.summary
    assert summary
    if not summary.reworded:
        return []
    return [Concern(REWORDED, is_settled_by_marking=marked_cells.issuperset(summary.reworded))]


def _check_answer_in_document(history: History, scores: list[QuestionScore]) -> list[Concern]:
    """Hold the grade if a written answer is blank, and a document came with the notebook."""
    documents = history.attempt.documents
    blank = [score for score in scores if score.question.is_manual and score.auto_score == 0]
    if not documents or not blank:
        return []
    text = f"the notebook has no written answer, but {', '.join(documents)} may"
    flag = Flag(text, "look there, and mark it in formgrader", holds_grade=True)
    are_all_marked = all(score.manual_score is not None for score in blank)
    return [Concern(flag, is_settled_by_marking=are_all_marked)]


def _check_doubtful_credit(scores: list[QuestionScore]) -> list[Concern]:
    """Flag each answer that has partial credit, but may have a mistake that was not diagnosed."""
    concerns = []
    for score in scores:
        if score.is_credit_in_doubt and score.manual_score is None:
            name = score.question.name
            text = f"{name} has part marks for a mistake that may not be its only one"
            fix = "look at it in formgrader, and mark it by hand if need be"
            concerns.append(Concern(Flag(text, fix)))
    return concerns
