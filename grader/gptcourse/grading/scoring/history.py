"""Gathering what the ledger holds on one person's chapter."""

from collections.abc import Mapping

from gptcourse.grading.ledger.records import Attempt, Entry, Record
from gptcourse.grading.students.people import Person

Records = Mapping[tuple[str, str], Record]  # The ledger's, by submitter's ref and chapter.


def find_entries(
    records: Records, person: Person, chapter: str, attempts: list[Attempt]
) -> list[Entry]:
    """Return what markers have entered on a person's attempts at a chapter, oldest first.

    That includes what was entered on a group-mate's copy of one of those attempts.
    """
    attempt_ids = {attempt.id for attempt in attempts}
    submitter_refs = person.refs | {attempt.submitter.ref for attempt in attempts}
    entries = []
    for ref in sorted(submitter_refs):
        record = records.get((ref, chapter))
        if record is None:
            continue
        for entry in record.entries:
            if entry.attempt_id in attempt_ids or is_on_copy_of(entry, person):
                entries.append(entry)
    return sorted(entries, key=lambda entry: (entry.clock, entry.student_refs))


def is_on_copy_of(entry: Entry, person: Person) -> bool:
    """Return whether an entry was made on this person's own copy, and not on a group-mate's."""
    return not person.refs.isdisjoint(entry.student_refs)
