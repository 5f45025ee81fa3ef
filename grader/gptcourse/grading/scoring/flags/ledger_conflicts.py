"""Holding a grade where the ledger and the gradebook disagree, and only a person can choose.

That happens when one of them has been replaced by an older copy. The disagreement is stored as an
entry in the ledger, so the grade stays held from run to run until it is settled.
"""

from gptcourse.grading.ledger.conflicts import subject
from gptcourse.grading.ledger.records import CONFLICT, LOST, Entry, Flag
from gptcourse.grading.scoring.flags.dismissal import Dismissals
from gptcourse.grading.scoring.grade import Notes
from gptcourse.grading.scoring.history import History

MARK_CONFLICT_PREFIX = (
    "mark "  # The `cell` of a conflict between marks is this, and then a grade id.
)


def note_ledger_conflicts(history: History, dismissals: Dismissals) -> Notes:
    """Return a flag for each open conflict between two values, and for each lost attempt."""
    flags = []
    for entry in history.entries:
        if _is_open_conflict(entry, history):
            flags.append(_flag_conflict(entry))
        elif _is_attempt_still_lost(entry, history):
            flags.append(_flag_lost_attempt(entry, history))
    return Notes([flag for flag in dict.fromkeys(flags) if not dismissals.covers(flag)])


def find_disputed_marks(history: History, dismissals: Dismissals) -> set[str]:
    """Return the questions with an open conflict, for which formgrader and the sheets ask again."""
    disputed = set()
    for entry in history.entries:
        if not _is_open_conflict(entry, history) or dismissals.covers(_flag_conflict(entry)):
            continue
        if entry.cell.startswith(MARK_CONFLICT_PREFIX):
            disputed.add(entry.cell.removeprefix(MARK_CONFLICT_PREFIX))
    return disputed


def _is_open_conflict(entry: Entry, history: History) -> bool:
    """Return whether an entry is a conflict, and nobody has entered that value again since."""
    if entry.kind != CONFLICT:
        return False
    return not any(
        subject(other) == entry.cell and other.clock > entry.clock for other in history.entries
    )


def _is_attempt_still_lost(entry: Entry, history: History) -> bool:
    """Return whether an entry records a lost attempt, which has not been graded again since."""
    if entry.kind != LOST:
        return False
    return all(attempt.id != entry.attempt_id for attempt in history.attempts)


def _flag_conflict(conflict: Entry) -> Flag:
    fix = "enter the right one in formgrader, or there press Ctrl+Shift+F to keep the one on show"
    return Flag(conflict.text, fix, holds_grade=True)


def _flag_lost_attempt(lost: Entry, history: History) -> Flag:
    student = history.person.label
    fix = f"grade again the download that has the newest {history.chapter} of {student}"
    return Flag(lost.text, fix, holds_grade=True)
