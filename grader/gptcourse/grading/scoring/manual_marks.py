"""What the marks and comments that people entered by hand count for.

A mark records the answer that it was given to, and the points that it was given out of. If the
points change, it keeps its share of them. If the answer changes, it is stale: it still shows, but
the grade is held until a person has marked the new answer.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import Entry, Flag
from gptcourse.grading.scoring.credit import DECIMALS
from gptcourse.grading.scoring.grade import Notes, Remark
from gptcourse.grading.scoring.history import History, find_latest_entry
from gptcourse.grading.scoring.layout import Question

MARK_AGAIN = "mark it again, in a new sheet or in formgrader, or there press Resolve"
MARK_TEST_AGAIN = "in formgrader, mark it again, clear the mark, or press Resolve to keep it"


@dataclass(frozen=True)
class ManualMark:
    """What a person has given one answer. The defaults stand for no mark."""

    score: float | None = None  # Out of today's points.
    extra_credit: float | None = None
    is_stale: bool = False
    marked_text: str = ""  # The earlier written answer that a stale mark was given to.
    notes: Notes = field(default_factory=Notes)


def find_manual_mark(history: History, question: Question) -> ManualMark:
    """Return the mark that counts on a question: the latest for today's answer, or else for any."""
    marks = list_marks(history, question)
    answer_id = history.attempt.answer_id(question.name)
    for_this_answer = [mark for mark in marks if mark.answer_id == answer_id]
    mark = find_latest_entry(for_this_answer or marks, history.person)
    if mark is None or (mark.value is None and not mark.extra):
        return ManualMark()

    score = scale_mark(mark, question.points)
    answer = "the written answer" if question.is_manual else f"the answer to {question.name}"
    as_given = f"{answer} was marked {format_number(mark.value)} of {format_number(mark.points)}"
    remarks = []
    if score is not None and not counts_as_given(mark, question.points):
        as_counted = f"{format_number(score)} of {format_number(question.points)}"
        remarks.append(Remark(f"{as_given}, which counts as {as_counted}", is_public=True))

    flags = []
    marked_text = ""
    if not for_this_answer and history.attempt.summary:
        marked_text = _find_marked_text(history, mark)
        text = f"{answer} has changed since it was marked"
        fix = MARK_AGAIN if question.is_manual else MARK_TEST_AGAIN
        flags.append(Flag(text, fix, holds_grade=True, needs_a_fix=True, is_public=True))
    elif mark.other_points is not None:
        text = (
            f"{as_given}, or of {format_number(mark.other_points)}: the points changed at about "
            "that time"
        )
        flags.append(Flag(text, MARK_AGAIN, holds_grade=True, needs_a_fix=True))
    return ManualMark(
        score=score,
        extra_credit=mark.extra,
        is_stale=bool(flags),
        marked_text=marked_text,
        notes=Notes(flags, remarks),
    )


def scale_mark(mark: Entry, points: float) -> float | None:
    """Return what a mark is worth on a question that has `points` today.

    A mark keeps its share of the points: 1 of 2 becomes 2.5 of 5. One that is below 0, or above
    the points that it was given out of, is brought into that range. The result is None if the
    mark has been cleared, or if it was given out of 0 and so says nothing about a share.
    """
    if mark.value is None:
        return None
    if not mark.points:
        return None if points else 0.0
    if counts_as_given(mark, points):
        return mark.value
    share = min(max(mark.value / mark.points, 0), 1)
    return round(share * points, DECIMALS)


def counts_as_given(mark: Entry, points: float) -> bool:
    """Return whether a mark was given out of these very points, and lies within them."""
    return mark.value is not None and mark.points == points and 0 <= mark.value <= points


def list_marks(history: History, question: Question) -> list[Entry]:
    """Return every mark that has been entered on a question, for any answer, oldest first."""
    return [mark for mark in history.entries_of_kind("mark") if mark.cell == question.name]


def find_last_marking_time(history: History) -> int:
    """Return the ledger's clock at the latest mark on any question, or 0 if there is none."""
    return max((mark.clock for mark in history.entries_of_kind("mark")), default=0)


def find_comments(history: History) -> dict[str, str]:
    """Return the latest comment on each cell that has one, by grade id."""
    by_cell = defaultdict(list)
    for entry in history.entries_of_kind("comment"):
        by_cell[entry.cell].append(entry)
    comments = {}
    for cell, entries in by_cell.items():
        latest = find_latest_entry(entries, history.person)
        if latest and latest.text:
            comments[cell] = latest.text
    return comments


def _find_marked_text(history: History, mark: Entry) -> str:
    """Return the written answer that a mark was given to, or "" if no attempt has it."""
    for attempt in history.attempts:
        if attempt.summary and attempt.answer_id(mark.cell) == mark.answer_id:
            return attempt.summary.written_answers.get(mark.cell, "")
    return ""
