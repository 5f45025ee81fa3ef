"""Finding the values that a gradebook of format 2 displayed, and that the ledger would not."""

from dataclasses import dataclass

from gptcourse.grading.formgrader.displayed import UNKNOWN_ANSWER, UNMARKED, DisplayedState
from gptcourse.grading.ledger.records import COMMENT, EXTENSION, MARK, VALUE_KINDS, Entry, Record
from gptcourse.grading.scoring.manual_marks import scale_mark


@dataclass
class Difference:
    """A mark, comment or extension on which the gradebook and the ledger disagree."""

    displayed: Entry
    """What the gradebook displayed, in the form of an entry."""
    later_entries: list[Entry] | None
    """The ledger's entries since it last had that value, oldest first. None if it never had it."""
    latest: Entry | None
    """The entry that the ledger would display, if it has any."""


def find_differences(displayed: DisplayedState, records: list[Record]) -> list[Difference]:
    """Compare a submission's displayed values with the entries in its records."""
    entries = [entry for record in records for entry in record.entries]
    entries.sort(key=lambda entry: (entry.clock, entry.student_refs))
    displayed_subjects = _list_subjects(displayed)
    entered_subjects = {(entry.kind, entry.cell) for entry in entries if entry.kind in VALUE_KINDS}

    differences = []
    for kind, cell in sorted(displayed_subjects | entered_subjects):
        displayed_entry = _make_displayed_entry(displayed, kind, cell)
        on_subject = [entry for entry in entries if entry.kind == kind and entry.cell == cell]
        history = _order_by_precedence(displayed, on_subject)

        # An empty value is what the ledger had before its first entry.
        later_entries = None if (kind, cell) in displayed_subjects else history
        for index, entry in enumerate(history):
            if _would_display(entry, displayed_entry):
                later_entries = history[index + 1 :]
        is_up_to_date = later_entries == []
        if not is_up_to_date:
            latest = history[-1] if history else None
            differences.append(Difference(displayed_entry, later_entries, latest))
    return differences


def _list_subjects(displayed: DisplayedState) -> set[tuple[str, str]]:
    """Return the kind and the cell of each displayed value that is not empty."""
    subjects = {(MARK, cell) for cell in displayed.values.marks}
    subjects |= {(COMMENT, cell) for cell in displayed.values.comments}
    if displayed.values.extension:
        subjects.add((EXTENSION, ""))
    return subjects


def _make_displayed_entry(displayed: DisplayedState, kind: str, cell: str) -> Entry:
    """Return one displayed value as an entry, whose clock is still to be set."""
    entry = Entry(kind, 0, displayed.attempt_id, displayed.student_refs, cell)
    if kind == COMMENT:
        entry.text = displayed.values.comments.get(cell, "")
    elif kind == EXTENSION:
        entry.value = displayed.values.extension
    else:
        mark = displayed.values.marks.get(cell, UNMARKED)
        entry.value = mark.score
        entry.extra = mark.extra_credit
        entry.points = displayed.points.get(cell, 0)
        # A score that awaits review belongs to an earlier answer, and we do not know which.
        is_for_another_answer = mark.is_waiting and mark.score is not None
        if is_for_another_answer:
            entry.answer_id = UNKNOWN_ANSWER
        else:
            entry.answer_id = displayed.answer_ids.get(cell, "")
    return entry


def _order_by_precedence(displayed: DisplayedState, entries: list[Entry]) -> list[Entry]:
    """Of the entries on one subject, return those that have counted for this student.

    Each overrides those before it. A mark for the displayed answer overrides any for another.
    """
    if not entries or entries[0].kind != MARK:
        return _select_for_student(displayed, entries)
    answer_id = displayed.answer_ids.get(entries[0].cell, "")
    for_other_answers = [entry for entry in entries if entry.answer_id != answer_id]
    for_this_answer = [entry for entry in entries if entry.answer_id == answer_id]
    history = _select_for_student(displayed, for_other_answers)
    return history + _select_for_student(displayed, for_this_answer)


def _select_for_student(displayed: DisplayedState, entries: list[Entry]) -> list[Entry]:
    """Return the entries that have counted for this student, oldest first.

    A group's member follows whoever was marked first, until they have an entry of their own.
    """
    if not entries:
        return []
    leader_refs = set(entries[0].student_refs)
    leader_entries = [entry for entry in entries if leader_refs.intersection(entry.student_refs)]
    own_entries = [entry for entry in entries if displayed.is_own_entry(entry)]
    if not own_entries:
        return leader_entries
    followed = [entry for entry in leader_entries if entry.clock < own_entries[0].clock]
    return followed + own_entries


def _would_display(entry: Entry, displayed: Entry) -> bool:
    """Return whether an entry in the ledger would have been displayed as `displayed` was."""
    if entry.kind != MARK:
        return entry.text == displayed.text and (entry.value or None) == displayed.value

    is_same_score = scale_mark(entry, displayed.points) == displayed.value
    is_same_extra_credit = (entry.extra or None) == displayed.extra
    if not (is_same_score and is_same_extra_credit):
        return False
    if displayed.value is None or displayed.answer_id == UNKNOWN_ANSWER:
        return True
    # The displayed mark was not waiting for a look, so this one must not need one.
    return entry.other_points is None and entry.answer_id == displayed.answer_id
