"""Recording two values for one mark, comment or extension, when either may be the later.

That happens when the ledger or the gradebook is replaced by an older copy of itself, and marking
goes on. scoring/holds.py then holds the grade back until a person has chosen.
"""

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import COMMENT, CONFLICT, EXTENSION, Entry

SECONDS_IN_A_DAY = 24 * 60 * 60


def subject(entry: Entry) -> str:
    """Return what an entry gives a value to, such as "mark written-batch_norm"."""
    return f"{entry.kind} {entry.cell}"


def describe_value(entry: Entry) -> str:
    """Return the value of a mark, comment or extension in words, such as "2 of 3 plus 1 extra"."""
    if entry.kind == COMMENT:
        return f'"{entry.text}"' if entry.text else "none"
    if entry.kind == EXTENSION:
        return f"{format_number(entry.value / SECONDS_IN_A_DAY)} days" if entry.value else "none"

    if entry.value is None:
        words = "none"
    else:
        words = f"{format_number(entry.value)} of {format_number(entry.points)}"
    if entry.extra:
        words += f" plus {format_number(entry.extra)} extra"
    return words


def values_differ(first: Entry, second: Entry) -> bool:
    """Return whether two entries on one subject have values that a person could tell apart."""
    return describe_value(first) != describe_value(second)


def make_conflict(first: Entry, second: Entry, clock: int) -> Entry:
    """Return the entry that records a conflict. It quotes both values, so neither is lost."""
    what = f"the {first.kind} on {first.cell}" if first.cell else f"the {first.kind}"
    text = (
        f"{what} is either {describe_value(first)} or {describe_value(second)}, "
        "and either may be the later"
    )
    return Entry(
        CONFLICT, clock, first.attempt_id, first.student_refs, cell=subject(first), text=text
    )
