"""Keeping the ledger twice: in records/, and as a copy in the gradebook.

Either may be replaced by an older copy of itself, from a backup or by a syncing program. The rule
is that whatever one of them has and the other lacks is put back, and nothing is taken away.
"""

import zlib
from dataclasses import replace

from gptcourse.grading.formgrader.gradebook import Gradebook
from gptcourse.grading.ledger.conflicts import conflict_between, describe_value, subject
from gptcourse.grading.ledger.records import CourseState, Entry, Record
from gptcourse.grading.ledger.store import DAMAGE, Ledger, notebook_name, read_copy, read_state
from gptref import CourseError

FASTEST_COMPRESSION = 1
COPY_OF_STATE = "course"  # The name of the gradebook's copy of records/course.json.


def restore_from_gradebook(ledger: Ledger, gradebook: Gradebook) -> None:
    """Put back into records/ whatever only the gradebook has."""
    checksums = gradebook.checksums()
    restored = []
    for name, checksum in sorted(checksums.items()):
        if not name.endswith(".json"):
            continue
        version = ledger.versions.get(name)
        if version and (checksum == version.checksum or checksum in version.earlier):
            continue
        if _restore_record(ledger, _copy_of(name, gradebook)):
            restored.append(name)
    for attempt in ledger.attempts():
        name = notebook_name(attempt)
        is_lost = name in checksums and name not in ledger.notebooks
        if is_lost and (content := _copy_of(name, gradebook)):
            ledger.keep_notebook(attempt, content)
    if restored:
        others = f", and {len(restored) - 1} more" if len(restored) > 1 else ""
        ledger.warn(
            "Restored from the gradebook what was out of date, damaged or missing in the ledger: "
            f"{ledger.folder / restored[0]}{others}."
        )


def copy_to_gradebook(ledger: Ledger, gradebook: Gradebook) -> None:
    """Call this only after `restore_from_gradebook`, since it writes over the copies."""
    checksums = gradebook.checksums()
    wanted = {name: version.checksum for name, version in ledger.versions.items()}
    for attempt in ledger.attempts():
        if notebook_name(attempt) in ledger.notebooks:
            wanted[notebook_name(attempt)] = ""  # A notebook is named for its content.
    copies = []
    for name, checksum in wanted.items():
        if checksums.get(name) != checksum:
            content = (ledger.folder / name).read_bytes()
            copies.append((name, checksum, zlib.compress(content, FASTEST_COMPRESSION)))
    gradebook.keep_copies(copies)


def newest_state(in_records: CourseState, gradebook: Gradebook) -> CourseState:
    """What is known of the course as a whole, such as its groups, from the later of the two."""
    revision = int(gradebook.checksums().get(COPY_OF_STATE, 0))
    if revision > in_records.revision and (content := _copy_of(COPY_OF_STATE, gradebook)):
        return read_state(content, "The gradebook")
    return in_records


def copy_state(content: bytes, revision: int, gradebook: Gradebook) -> None:
    compressed = zlib.compress(content, FASTEST_COMPRESSION)
    gradebook.keep_copies([(COPY_OF_STATE, str(revision), compressed)])


def _copy_of(name: str, gradebook: Gradebook) -> bytes:
    """Empty if the copy is damaged."""
    try:
        return zlib.decompress(gradebook.copy_of(name))
    except zlib.error:
        return b""


def _restore_record(ledger: Ledger, content: bytes) -> bool:
    """Returns whether the gradebook's copy of a record had anything to add."""
    try:
        copy, copys_version = read_copy(content)
    except CourseError:
        raise
    except DAMAGE:
        return False
    record = ledger.records.get((copy.submitter, copy.chapter))
    version = ledger.version_of(copy)
    if not record or not version or version.checksum in copys_version.earlier:
        ledger.restore(content)
        return True
    # Neither is known to be made from the other, so both count. Of an attempt that is in both, the
    # one that has been saved more often is kept. A file of an earlier release can only be a backup.
    if not version.earlier or len(copys_version.earlier) > len(version.earlier):
        merged = _merged(copy, record)
    else:
        merged = _merged(record, copy)
    ledger.save(merged, merged_with=copys_version)
    return merged != record


def _merged(first: Record, second: Record) -> Record:
    """Every attempt and every entry of two copies of a record."""
    known = {attempt.id for attempt in first.attempts}
    attempts = first.attempts + [each for each in second.attempts if each.id not in known]
    only_in_first = [entry for entry in first.entries if entry not in second.entries]
    only_in_second = [entry for entry in second.entries if entry not in first.entries]
    entries = first.entries + only_in_second
    # Each copy has had a clock of its own, so the clocks cannot say which value is the later.
    clock = 1 + max((entry.clock for entry in entries), default=0)
    rivals = _latest_values(only_in_second)
    for key, entry in _latest_values(only_in_first).items():
        if key in rivals and describe_value(entry) != describe_value(rivals[key]):
            entries.append(conflict_between(entry, rivals[key], clock))
    return replace(first, attempts=attempts, entries=entries)


def _latest_values(entries: list[Entry]) -> dict[tuple[str, ...], Entry]:
    """The latest entry on each thing. A student's refs can grow, so it is listed under each."""
    latest: dict[tuple[str, ...], Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.clock):
        if entry.kind in ("mark", "comment", "extension"):
            for ref in entry.student_refs:
                latest[subject(entry), entry.answer_id, ref] = entry
    return latest
