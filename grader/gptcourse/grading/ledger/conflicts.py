"""Recording two values for one mark, where nothing says which is the later."""

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import CONFLICT, Entry

SECONDS_IN_A_DAY = 24 * 60 * 60


def subject(entry: Entry) -> str:
    """What an entry gives a value to, such as "mark written-batch_norm"."""
    return f"{entry.kind} {entry.cell}"


def describe_value(entry: Entry) -> str:
    """An entry's value. Two entries that say the same have the same words."""
    if entry.kind == "comment":
        return f'"{entry.text}"' if entry.text else "none"
    if entry.kind == "extension":
        return f"{format_number(entry.value / SECONDS_IN_A_DAY)} days" if entry.value else "none"
    words = (
        "none"
        if entry.value is None
        else f"{format_number(entry.value)} of {format_number(entry.points)}"
    )
    if entry.extra:
        words += f" plus {format_number(entry.extra)} extra"
    return words


def conflict_between(one: Entry, other: Entry, clock: int) -> Entry:
    """It quotes both values, so the one that does not count is not lost."""
    what = f"the {one.kind} on {one.cell}" if one.cell else f"the {one.kind}"
    text = f"{what} is either {describe_value(one)} or {describe_value(other)}, and either may be the later"
    return Entry(CONFLICT, clock, one.attempt_id, one.student_refs, cell=subject(one), text=text)
