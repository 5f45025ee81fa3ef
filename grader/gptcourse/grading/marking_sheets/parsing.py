"""Making sense of one row that a marker has sent back: whose answer it is, and what it says.

Markers sort, paste and retype, and the course may have changed since the sheet was written. A row
that could put a mark on the wrong answer is refused.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.names import normalize
from gptcourse.grading.marking_sheets.answers import Answer, RowId
from gptcourse.grading.marking_sheets.formats import OR, Row
from gptcourse.grading.scoring.manual_marks import DECIMALS

NUMBER = re.compile(r"\+?(?P<number>(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?)", re.ASCII)
FORMULA_ERROR = re.compile(r"#[A-Z/0]+[?!]|#N/A|Err:\d+")  # As #NAME? and #DIV/0!.
FORMULA_GUARD = re.compile(r"\A'(?=\s*[=+@-])")  # The quote that `escape_formula` puts first.
OTHER_NUMBER = "No"  # Unicode's category of characters such as ½ and ².


class RowRefused(Exception):
    """A row cannot be taken. The message says why, as a clause with no full stop."""


@dataclass(frozen=True)
class Marking:
    """What a marker has given to one answer."""

    answer: Answer
    copies: list[Answer]  # That answer, and those of the other members if it is a group's.
    mark: float | None
    out_of: float  # The question's points when the sheet was written.
    comment: str
    has_seen_comment: bool  # The sheet showed the present comment, so a change to it is meant.

    @property
    def scaled_mark(self) -> float | None:
        """The mark out of the question's present points."""
        if self.mark is None or self.out_of in (self.answer.points, 0):
            return self.mark
        return round(self.mark / self.out_of * self.answer.points, DECIMALS)


@dataclass(frozen=True)
class _Match:
    """An answer whose version fits a row's id, and the points with which it fits."""

    answer: Answer
    out_of: float


class RowParser:
    """Matches the rows of a sheet with the answers that a course has now."""

    def __init__(self, answers: list[Answer]) -> None:
        # An answer is listed under every name that its student has submitted under, since another
        # of their attempts may have counted when the sheet was written.
        self._answers_by_slot: dict[str, list[Answer]] = defaultdict(list)
        for answer in answers:
            for slot in {answer.make_slot(attempt) for attempt in answer.grade.attempts}:
                self._answers_by_slot[slot].append(answer)

        # What the other cells of any row could hold, to tell a row whose cells have been mixed up.
        self._chapters = {answer.grade.chapter for answer in answers}
        self._students = {answer.student for answer in answers}
        self._beginnings = _collect_beginnings(answers)

    def parse(self, row: Row) -> Marking:
        """Return what a row with a mark or a comment says. Raises RowRefused if it is in doubt."""
        row_id = RowId.parse(row["id"])
        if not row_id.slot:
            raise RowRefused("it has no id")
        candidates = self._answers_by_slot.get(row_id.slot)
        if not candidates:
            raise RowRefused(
                "no answer that counts in this course has that id. It may have been edited, or the "
                "submission set aside"
            )
        match = _match_version(candidates, row_id, _parse_out_of(row))
        answer = match.answer
        if self._shows_another_answer(row, answer, candidates):
            raise RowRefused("its id is of another row's answer, as if one column had been sorted")
        return Marking(
            answer,
            copies=[other for other in candidates if other.attempt is answer.attempt],
            mark=_parse_mark(row["mark"], match.out_of),
            out_of=match.out_of,
            comment=_parse_comment(row["comment"]),
            has_seen_comment=row_id.comment_version == answer.row_id.comment_version,
        )

    def check_blank(self, row: Row) -> None:
        """Raise RowRefused if a row's mark seems to have been typed into `out of`, next door."""
        row_id = RowId.parse(row["id"])
        out_of = _parse_out_of(row)
        for answer in self._answers_by_slot.get(row_id.slot, []):
            was_written_with_these_points = answer.make_version(answer.points) == row_id.version
            if was_written_with_these_points and out_of is not None and out_of != answer.points:
                points = format_number(answer.points)
                raise RowRefused(f"it has no mark, but `out of` is no longer {points}")

    def _shows_another_answer(self, row: Row, answer: Answer, candidates: list[Answer]) -> bool:
        """Return whether a row has the text, the chapter or the student of some other answer.

        A cell that merely differs is no such sign: the marker may have edited or emptied it.
        """
        beginning = _beginning_of(row["answer"])
        if beginning in self._beginnings and beginning != _beginning_of(answer.text):
            return True
        if row["chapter"] in self._chapters and row["chapter"] != answer.grade.chapter:
            return True
        student = _as_typed(row["student"])
        return student in self._students and all(student != other.student for other in candidates)


def _match_version(candidates: list[Answer], row_id: RowId, stated_out_of: float | None) -> _Match:
    """Return the answer that is still as the sheet showed it. Raises RowRefused if none is."""
    matches = []
    for answer in candidates:
        # If the points have changed since the sheet was written, its `out of` has the old ones.
        for out_of in (answer.points, stated_out_of):
            if out_of is not None and answer.make_version(out_of) == row_id.version:
                matches.append(_Match(answer, out_of))
    if not matches:
        raise RowRefused("the answer has changed since the sheet was written. Write a new sheet")
    # If only some members of a group have a mark, the row was written for those who have none.
    unmarked = [match for match in matches if match.answer.mark is None]
    return unmarked[0] if unmarked else matches[0]


def _parse_mark(cell: str, out_of: float) -> float | None:
    """Return the mark in a cell, or None if it is empty. Raises RowRefused if it is no mark."""
    text = _as_typed(cell)
    if not text:
        return None
    mark = _parse_number(text)
    if mark is None or mark > out_of:
        highest = format_number(out_of)
        raise RowRefused(f"the mark {text[:30]!r} is not a number from 0 to {highest}")
    return mark


def _parse_comment(cell: str) -> str:
    """Return the comment in a cell. One that begins with = or - may have become an error."""
    comment = _as_typed(cell)
    if FORMULA_ERROR.fullmatch(comment):
        raise RowRefused(f"the comment is {comment}, as it was taken for a formula. Type it again")
    return comment


def _parse_out_of(row: Row) -> float | None:
    """Return a row's `out of`. We wrote it, so in "1, or 100%" the first reading is right."""
    first_reading, _, _ = row["out of"].partition(OR)
    return _parse_number(first_reading)


def _parse_number(text: str) -> float | None:
    """Return the number in some text, if that is all it holds. A comma is a decimal point."""
    # Normalizing, which is for digits of full width, would turn 1² into 12.
    if any(unicodedata.category(character) == OTHER_NUMBER for character in text):
        return None
    match = NUMBER.fullmatch(unicodedata.normalize("NFKC", text).strip())
    return float(match["number"].replace(",", ".")) if match else None


def _as_typed(cell: str) -> str:
    """Return a cell's text without the quote that kept it from being a formula."""
    return FORMULA_GUARD.sub("", cell.replace("\r\n", "\n")).strip()


def _collect_beginnings(answers: list[Answer]) -> set[str]:
    """Return the beginning of every written answer of these students, in any of their attempts."""
    beginnings = set()
    for answer in answers:
        for attempt in answer.grade.attempts:
            if attempt.summary:
                for text in attempt.summary.written_answers.values():
                    beginnings.add(_beginning_of(text))
    return beginnings - {""}


def _beginning_of(text: str) -> str:
    """Return enough of an answer to know it by, whatever has become of its spaces and quotes."""
    return normalize(text[:2000])[:200]
