"""Putting an attempt into the ledger, which may have seen the same file before."""

from gptcourse.grading.ledger.records import Attempt, Record
from gptcourse.grading.ledger.store import Ledger


def attempts_by_same_submitter(attempt: Attempt, ledger: Ledger) -> list[Attempt]:
    """Return the attempts that the ledger has from the same submitter, at the same chapter."""
    record = ledger.records.get((attempt.submitter.ref, attempt.chapter))
    return record.attempts if record else []


def carry_over_history(attempt: Attempt, ledger: Ledger) -> None:
    """If the ledger has this attempt from an earlier download, copy over what it knows of it."""
    for stored in attempts_by_same_submitter(attempt, ledger):
        if stored.id != attempt.id:
            continue
        attempt.first_seen = stored.first_seen
        # Downloading a file again can only make its times later.
        attempt.modified = min(stored.modified, attempt.modified)
        attempt.saved = min(stored.saved, attempt.saved)
        attempt.downloads = stored.downloads | attempt.downloads
        attempt.chapters = stored.chapters or attempt.chapters
        attempt.limits = stored.limits
        attempt.members = attempt.members or stored.members
        attempt.group = stored.group
        attempt.is_in_a_members_name = stored.is_in_a_members_name
        if not stored.flags:
            attempt.flags = []  # What an earlier download has settled stays settled.


def store_attempt(attempt: Attempt, ledger: Ledger, provisional: Attempt | None) -> None:
    """Add an attempt to its record, or replace it there, and save whatever has changed.

    `provisional` is a stored attempt with the same file name, whose submitter was only guessed. If
    it is this file under another submitter, it is removed, and its marks move to this attempt.
    """
    record = ledger.record_of(attempt)
    has_changed = attempt not in record.attempts or bool(record.removed_refs)
    others = [stored for stored in record.attempts if stored.id != attempt.id]
    record.attempts = [*others, attempt]
    record.removed_refs = []  # A student who was removed, and is in a download again, is back.

    if provisional and provisional.id != attempt.id and _is_the_same_file(provisional, attempt):
        old_record = ledger.record_of(provisional)
        _move_entries(provisional, old_record, attempt, record)
        old_record.attempts = [kept for kept in old_record.attempts if kept is not provisional]
        ledger.save(record)  # First, so that a killed run cannot lose the marks.
        if old_record is not record:
            ledger.save(old_record)
    elif has_changed:
        ledger.save(record)


def _move_entries(old: Attempt, old_record: Record, new: Attempt, new_record: Record) -> None:
    """Move the marks, comments and other entries that were made on one attempt to another."""
    moved = [entry for entry in old_record.entries if entry.attempt_id == old.id]
    old_record.entries = [entry for entry in old_record.entries if entry.attempt_id != old.id]
    for entry in moved:
        entry.attempt_id = new.id
        entry.student_refs = [new.submitter.ref]
    new_record.entries += moved


def _is_the_same_file(stored: Attempt, new: Attempt) -> bool:
    """Return whether two attempts with the same file name are the same file.

    Canvas and Blackboard never use a name twice. A file in a folder can be replaced under its
    name, so there the answers have to agree.
    """
    has_unique_name = bool(stored.upload) or stored.submitter.source == "blackboard"
    if stored.summary and new.summary and not has_unique_name:
        return stored.summary.answer_ids == new.summary.answer_ids
    return bool(stored.unreadable_reason) == bool(new.unreadable_reason)
