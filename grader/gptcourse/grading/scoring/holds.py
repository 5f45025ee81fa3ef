"""Holding a grade back where the ledger and the gradebook disagree, and only a person can choose.

The reason is an entry in the ledger, so the grade stays held from run to run until it is settled.
"""

from dataclasses import replace

from gptcourse.grading.ledger.conflicts import subject
from gptcourse.grading.ledger.records import CONFLICT, LOST, Entry, Flag
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.history import find_entries


def hold_doubtful_grades(grades: list[Grade], ledger: Ledger) -> None:
    chapters = {
        record.chapter
        for record in ledger.records.values()
        if any(entry.kind in (CONFLICT, LOST) for entry in record.entries)
    }
    for grade in grades:
        if grade.chapter not in chapters:
            continue
        entries = find_entries(ledger.records, grade.person, grade.chapter, grade.attempts)
        for entry in entries:
            if entry.kind == CONFLICT:
                _hold_for_conflict(grade, entry, entries)
            elif entry.kind == LOST:
                _hold_for_lost_attempt(grade, entry)


def _hold_for_conflict(grade: Grade, conflict: Entry, entries: list[Entry]) -> None:
    for entry in entries:
        if subject(entry) == conflict.cell and entry.clock > conflict.clock:
            return
    fix = "enter the right one in formgrader, or there press Ctrl+Shift+F to keep the one on show"
    if _hold(grade, Flag(conflict.text, fix)):
        for line in grade.question_scores:
            if conflict.cell == f"mark {line.question.name}":
                line.is_stale = True  # So that formgrader and the sheets ask for a mark.


def _hold_for_lost_attempt(grade: Grade, lost: Entry) -> None:
    if all(attempt.id != lost.attempt_id for attempt in grade.attempts):
        student, chapter = grade.person.label, grade.chapter
        fix = f"grade again the download that has the newest {chapter} of {student}"
        _hold(grade, Flag(lost.text, fix))


def _hold(grade: Grade, flag: Flag) -> bool:
    """Returns False if a person has taken the flag off."""
    flag = replace(flag, holds_grade=True)
    if grade.is_dismissed(flag):
        return False
    if flag not in grade.flags:
        grade.flags.append(flag)
    return True
