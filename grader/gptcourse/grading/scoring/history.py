"""Gathering what the ledger holds on each person's chapter, which the other rules then read.

The ledger keeps an attempt under its submitter, as the download names them. One person may be
several submitters, and a group's submitter is several people.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from gptcourse.grading.config import Settings
from gptcourse.grading.ledger.records import Attempt, Entry, Record
from gptcourse.grading.scoring.attempts import Choice, choose_attempt, is_ignored
from gptcourse.grading.students.people import People, Person

Records = Mapping[tuple[str, str], Record]  # The ledger's, by submitter's ref and chapter.


@dataclass(frozen=True, eq=False)
class History:
    """One person's attempts at one chapter, and what markers have entered on them."""

    person: Person
    chapter: str  # Empty for unreadable files whose chapter is not known.
    attempts: list[Attempt]
    choice: Choice
    entries: list[Entry]  # Oldest first.

    @property
    def attempt(self) -> Attempt:
        """The attempt that counts."""
        return self.choice.attempt

    @property
    def was_run(self) -> bool:
        """Whether the attempt that counts could be read, and has a result."""
        return self.attempt.summary is not None and self.attempt.result is not None

    def entries_of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind]

    def entries_on_current_work(self, kind: str) -> list[Entry]:
        """Return the entries of a kind that were made on the work that counts, in any copy."""
        copy_ids = {copy.id for copy in self.choice.copies}
        return [entry for entry in self.entries_of_kind(kind) if entry.attempt_id in copy_ids]


def collect_histories(records: Records, people: People, settings: Settings) -> list[History]:
    """Return a history for each person and chapter that is to have a grade."""
    histories = []
    for person, by_chapter in _group_attempts(records, people, settings).items():
        for chapter, attempts in by_chapter.items():
            if not chapter and _have_been_replaced(attempts, by_chapter):
                continue
            choice = choose_attempt(attempts, settings)
            entries = find_entries(records, person, chapter, attempts)
            histories.append(History(person, chapter, attempts, choice, entries))
    return histories


def find_removed_people(records: Records, people: People, histories: list[History]) -> set[Person]:
    """Return those who have been taken out of the gradebook, and have no work left to grade."""
    removed = set()
    for record in records.values():
        if not record.removed_refs:
            continue
        for attempt in record.attempts:
            for person in people.credited_with(attempt):
                if _was_removed(person, record):
                    removed.add(person)
    return removed - {history.person for history in histories}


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


def find_latest_entry(entries: list[Entry], person: Person) -> Entry | None:
    """Return the entry that counts for a person, out of some on one thing, oldest first.

    That is the latest on their own copy. A group's member with none follows whichever member's
    copy was marked first, so that a later change for one member does not spread to the others.
    """
    on_own_copy = [entry for entry in entries if is_on_copy_of(entry, person)]
    if on_own_copy:
        return on_own_copy[-1]
    if not entries:
        return None
    first_marked = set(entries[0].student_refs)
    for entry in reversed(entries):
        if first_marked.intersection(entry.student_refs):
            return entry
    return None


def _group_attempts(
    records: Records, people: People, settings: Settings
) -> dict[Person, dict[str, list[Attempt]]]:
    """Return each person's attempts by chapter, but for those that are removed or ignored."""
    grouped: dict[Person, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for record in records.values():
        for attempt in record.attempts:
            if is_ignored(attempt, settings):
                continue
            for person in people.credited_with(attempt):
                if not _was_removed(person, record):
                    grouped[person][attempt.chapter].append(attempt)
    return grouped


def _was_removed(person: Person, record: Record) -> bool:
    """Return whether the instructor has deleted a person's copy of a record in the gradebook."""
    return not person.refs.isdisjoint(record.removed_refs)


def _have_been_replaced(unidentified: list[Attempt], by_chapter: dict[str, list[Attempt]]) -> bool:
    """Return whether a readable notebook has come for each unreadable file of no known chapter.

    It has to be of a chapter that the file's download was for, if that is known.
    """
    readable_chapters = {
        chapter
        for chapter, attempts in by_chapter.items()
        if any(attempt.summary for attempt in attempts)
    }
    if not readable_chapters:
        return False
    for attempt in unidentified:
        if attempt.chapters and readable_chapters.isdisjoint(attempt.chapters):
            return False
    return True
