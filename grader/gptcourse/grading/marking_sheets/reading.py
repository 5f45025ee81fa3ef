"""`mark --read`: entering the marks and comments of some sheets into the ledger.

A row that is refused never holds up another, and reading a sheet twice changes nothing.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import Entry
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.marking_sheets.answers import Answer, RowId
from gptcourse.grading.marking_sheets.formats import LocatedRow
from gptcourse.grading.marking_sheets.parsing import Marking, RowParser, RowRefused
from gptcourse.grading.scoring.history import find_entries
from gptcourse.notebook.cells import without_whitespace

OVERWRITE_ADVICE = "If the sheet is right, add --overwrite"


@dataclass
class Tally:
    """What became of the rows."""

    taken: int = 0
    unchanged: int = 0  # They say what the ledger says already.
    blank: int = 0
    refusals: list[str] = field(default_factory=list)  # A sentence for each, in the rows' order.

    def describe(self) -> str:
        """Return a line such as "Rows of the sheets: 3 taken, 1 refused, 2 left blank"."""
        counts = [f"{self.taken} taken", f"{len(self.refusals)} refused"]
        if self.unchanged:
            counts.append(f"{self.unchanged} taken before")
        if self.blank:
            counts.append(f"{self.blank} left blank")
        return f"Rows of the sheets: {', '.join(counts)}."


def enter_rows(
    rows: list[LocatedRow], answers: list[Answer], ledger: Ledger, overwrite: bool
) -> Tally:
    """Enter every sound row into the ledger. With `overwrite`, it replaces what is there."""
    parser = RowParser(answers)
    tally = Tally()
    # Both of these know a row by its index in `rows`.
    reasons: dict[int, str] = {}
    markings_by_answer: dict[RowId, dict[int, Marking]] = defaultdict(dict)

    for index, row in enumerate(rows):
        try:
            if row.cells["mark"].strip() or row.cells["comment"].strip():
                marking = parser.parse(row.cells)
                markings_by_answer[marking.answer.row_id][index] = marking
            elif row.cells["id"].strip():
                parser.check_blank(row.cells)
                tally.blank += 1
        except RowRefused as refusal:
            reasons[index] = str(refusal)

    clock = ledger.tick()
    for markings in markings_by_answer.values():
        locations = [rows[index].location for index in markings]
        try:
            marking = _merge(list(markings.values()), locations)
            if _enter(marking, ledger, clock, overwrite):
                tally.taken += 1
            else:
                tally.unchanged += 1
        except RowRefused as refusal:
            for index in markings:
                reasons[index] = str(refusal)

    tally.refusals = [f"{rows[index].location}: {reasons[index]}." for index in sorted(reasons)]
    return tally


def _merge(markings: list[Marking], locations: list[str]) -> Marking:
    """Return one marking from all the rows about one answer. Raises RowRefused if they differ."""
    with_mark = [marking for marking in markings if marking.mark is not None]
    comments = [marking.comment for marking in markings if marking.comment]
    rows = " and ".join(locations)
    if len({marking.scaled_mark for marking in with_mark}) > 1:
        raise RowRefused(f"one answer has different marks, in {rows}. Blank all but one")
    if len({without_whitespace(comment) for comment in comments}) > 1:
        raise RowRefused(f"one answer has different comments, in {rows}. Blank all but one")
    merged = with_mark[0] if with_mark else markings[0]
    return replace(merged, comment=comments[-1] if comments else "")


def _enter(marking: Marking, ledger: Ledger, clock: int, overwrite: bool) -> bool:
    """Store whatever is new in a marking, and return whether anything was.

    Raises RowRefused, and stores nothing, if it would replace work that its marker has not seen.
    """
    answer = marking.answer
    entries = []
    if _has_new_mark(marking):
        if answer.mark is not None and not overwrite:
            mark = format_number(answer.mark)
            raise RowRefused(f"it is marked {mark} already. {OVERWRITE_ADVICE}")
        entries += _make_mark_entries(marking, ledger, clock)
    if _has_new_comment(marking):
        keeps_old_text = without_whitespace(answer.comment) in without_whitespace(marking.comment)
        if not (keeps_old_text or marking.has_seen_comment or overwrite):
            comment = answer.comment[:40]
            raise RowRefused(f"it has another comment already, {comment!r}. {OVERWRITE_ADVICE}")
        entries += _make_comment_entries(marking, ledger, clock)
    if not entries:
        return False
    record = ledger.record_of(answer.attempt)
    record.entries += entries
    ledger.save(record)
    return True


def _has_new_mark(marking: Marking) -> bool:
    if marking.scaled_mark is None:
        return False
    return format_number(marking.scaled_mark) != format_number(marking.answer.mark)


def _has_new_comment(marking: Marking) -> bool:
    if without_whitespace(marking.comment) == without_whitespace(marking.answer.comment):
        return False
    # An empty cell clears a comment only if the marker had it there, and deleted it.
    return bool(marking.comment) or marking.has_seen_comment


def _make_mark_entries(marking: Marking, ledger: Ledger, clock: int) -> list[Entry]:
    """Return the entries that give a mark to an answer, and to each copy that is marked alike."""
    answer = marking.answer
    alike = [copy for copy in marking.copies if copy.mark == answer.mark]
    return [
        Entry(
            kind="mark",
            clock=clock,
            attempt_id=answer.attempt.id,
            student_refs=sorted(copy.grade.person.refs),
            cell=answer.cell,
            value=marking.mark,
            extra=copy.score.extra_credit,  # A sheet has no column for it, so it stays as it is.
            answer_id=answer.attempt.answer_id(answer.cell),
            points=marking.out_of,
        )
        for copy in _choose_copies_to_enter("mark", alike, ledger)
    ]


def _make_comment_entries(marking: Marking, ledger: Ledger, clock: int) -> list[Entry]:
    """Return the entries that put a comment on an answer, and on each copy that had the same."""
    answer = marking.answer
    alike = [copy for copy in marking.copies if copy.comment == answer.comment]
    return [
        Entry(
            kind="comment",
            clock=clock,
            attempt_id=answer.attempt.id,
            student_refs=sorted(copy.grade.person.refs),
            cell=answer.cell,
            text=marking.comment,
        )
        for copy in _choose_copies_to_enter("comment", alike, ledger)
    ]


def _choose_copies_to_enter(kind: str, copies: list[Answer], ledger: Ledger) -> list[Answer]:
    """Return the copies of a group's answer that need an entry, for the change to reach all.

    An entry on one member's copy counts for every member who has none of their own. So each who has
    one needs a new one, and if nobody has, one for the first member is enough.
    """
    with_own_entry = [copy for copy in copies if _has_own_entry(kind, copy, ledger)]
    return with_own_entry or [copies[0]]


def _has_own_entry(kind: str, answer: Answer, ledger: Ledger) -> bool:
    grade = answer.grade
    for entry in find_entries(ledger.records, grade.person, grade.chapter, grade.attempts):
        is_on_their_copy = not grade.person.refs.isdisjoint(entry.student_refs)
        if entry.kind == kind and entry.cell == answer.cell and is_on_their_copy:
            return True
    return False
