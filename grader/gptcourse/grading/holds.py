"""Holding a grade back where the ledger and the gradebook disagree, and only a person can choose.

The reason is an entry in the ledger, so the grade stays held from run to run until it is settled.
"""

from dataclasses import replace

from gptcourse.grading.facts import Entry, Flag
from gptcourse.grading.ledger import Ledger
from gptcourse.grading.scores import Standing, entries_on
from gptcourse.grading.sheets import number

CONFLICT = "conflict"  # Two values for one thing, either of which may be the later.
LOST = "lost"  # An attempt that the gradebook showed, and that the ledger does not have.
SECONDS_IN_A_DAY = 24 * 60 * 60


def subject(entry: Entry) -> str:
    """What an entry gives a value to, such as "mark written-batch_norm"."""
    return f"{entry.kind} {entry.cell}"


def in_words(entry: Entry) -> str:
    """An entry's value. Two entries that say the same have the same words."""
    if entry.kind == "comment":
        return f'"{entry.text}"' if entry.text else "none"
    if entry.kind == "extension":
        return f"{number(entry.value / SECONDS_IN_A_DAY)} days" if entry.value else "none"
    words = "none" if entry.value is None else f"{number(entry.value)} of {number(entry.points)}"
    if entry.extra:
        words += f" plus {number(entry.extra)} extra"
    return words


def conflict_between(one: Entry, other: Entry, clock: int) -> Entry:
    """It quotes both values, so the one that does not count is not lost."""
    what = f"the {one.kind} on {one.cell}" if one.cell else f"the {one.kind}"
    text = f"{what} is either {in_words(one)} or {in_words(other)}, and either may be the later"
    return Entry(CONFLICT, clock, one.attempt, one.student, cell=subject(one), text=text)


def hold_doubtful_grades(standings: list[Standing], ledger: Ledger) -> None:
    chapters = {
        record.chapter
        for record in ledger.records.values()
        if any(entry.kind in (CONFLICT, LOST) for entry in record.entries)
    }
    for standing in standings:
        if standing.chapter not in chapters:
            continue
        entries = entries_on(standing, ledger)
        for entry in entries:
            if entry.kind == CONFLICT:
                _hold_for_conflict(standing, entry, entries)
            elif entry.kind == LOST:
                _hold_for_lost_attempt(standing, entry)


def _hold_for_conflict(standing: Standing, conflict: Entry, entries: list[Entry]) -> None:
    for entry in entries:
        if subject(entry) == conflict.cell and entry.clock > conflict.clock:
            return
    fix = "enter the right one in formgrader, or there press Ctrl+Shift+F to keep the one on show"
    if _hold(standing, Flag(conflict.text, fix)):
        for line in standing.lines:
            if conflict.cell == f"mark {line.question.name}":
                line.is_stale = True  # So that formgrader and the sheets ask for a mark.


def _hold_for_lost_attempt(standing: Standing, lost: Entry) -> None:
    if all(attempt.id != lost.attempt for attempt in standing.attempts):
        student, chapter = standing.person.label, standing.chapter
        fix = f"grade again the download that has the newest {chapter} of {student}"
        _hold(standing, Flag(lost.text, fix))


def _hold(standing: Standing, flag: Flag) -> bool:
    """Returns False if a person has taken the flag off."""
    flag = replace(flag, holds=True)
    if standing.looked_at(flag):
        return False
    if flag not in standing.flags:
        standing.flags.append(flag)
    return True
