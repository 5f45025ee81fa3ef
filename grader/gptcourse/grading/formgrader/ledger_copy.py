"""Keeping the ledger twice: in records/, and as a compressed copy in the gradebook.

Either may be replaced by an older copy of itself, from a backup or by a syncing program. The rule
is that whatever one of them has and the other lacks is put back, and nothing is taken away.

Each record's file lists the checksums of the versions that it has replaced. If one copy lists the
other, it is the newer, and it wins. If neither does, both have been changed, and they are merged.
"""

import zlib
from dataclasses import replace

from gptcourse.grading.formgrader.gradebook import FileCopy, Gradebook
from gptcourse.grading.ledger.conflicts import make_conflict, subject, values_differ
from gptcourse.grading.ledger.file_format import DAMAGE, decode_record, decode_state, parse_file
from gptcourse.grading.ledger.paths import notebook_name
from gptcourse.grading.ledger.records import VALUE_KINDS, CourseState, Entry, Record
from gptcourse.grading.ledger.store import Ledger
from gptref import CourseError

# The name of the copy of records/course.json. Its revision stands in the place of a checksum.
STATE_COPY = "course"
# A notebook is named after its content, so it never changes, and needs no checksum.
NO_CHECKSUM = ""
ORIGIN = "The gradebook"  # For messages about a copy.


def restore_from_gradebook(ledger: Ledger, gradebook: Gradebook) -> None:
    """Put back into records/ whatever only the gradebook has, and warn if there was any."""
    checksums = gradebook.read_checksums()
    restored = []
    for name, checksum in sorted(checksums.items()):
        is_record = name.endswith(".json")
        if not is_record or _has_version(ledger, name, checksum):
            continue
        if _restore_record(ledger, _read_copy(name, gradebook)):
            restored.append(name)

    for attempt in ledger.attempts():
        name = notebook_name(attempt)
        is_lost = name in checksums and name not in ledger.notebooks
        if is_lost and (content := _read_copy(name, gradebook)):
            ledger.keep_notebook(attempt, content)

    if restored:
        first, *others = restored
        more = f", and {len(others)} more" if others else ""
        ledger.warn(
            "Restored from the gradebook what was out of date, damaged or missing in the ledger: "
            f"{ledger.folder / first}{more}."
        )


def copy_to_gradebook(ledger: Ledger, gradebook: Gradebook) -> None:
    """Copy into the gradebook each record and notebook of which it has no current copy.

    This writes over the copies, so call it only after `restore_from_gradebook`.
    """
    in_ledger = {name: version.checksum for name, version in ledger.versions.items()}
    for name in map(notebook_name, ledger.attempts()):
        if name in ledger.notebooks:
            in_ledger[name] = NO_CHECKSUM

    in_gradebook = gradebook.read_checksums()
    copies = []
    for name, checksum in in_ledger.items():
        if in_gradebook.get(name) != checksum:
            copies.append(_make_copy(name, checksum, (ledger.folder / name).read_bytes()))
    gradebook.store_copies(copies)


def newest_state(in_records: CourseState, gradebook: Gradebook) -> CourseState:
    """Return the course's state from records/, or the gradebook's copy if that is newer."""
    revision = int(gradebook.read_checksums().get(STATE_COPY, 0))
    if revision > in_records.revision and (content := _read_copy(STATE_COPY, gradebook)):
        return decode_state(content, ORIGIN)
    return in_records


def copy_state(content: bytes, revision: int, gradebook: Gradebook) -> None:
    """Copy the bytes of records/course.json into the gradebook."""
    gradebook.store_copies([_make_copy(STATE_COPY, str(revision), content)])


def _make_copy(name: str, checksum: str, content: bytes) -> FileCopy:
    # Most of a notebook is figures, in which zlib's slow search for repeats finds none.
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return FileCopy(name, checksum, compressor.compress(content) + compressor.flush())


def _read_copy(name: str, gradebook: Gradebook) -> bytes:
    """Return the bytes of a file from the gradebook's copy, or b"" if the copy is damaged."""
    try:
        return zlib.decompress(gradebook.read_copy(name))
    except zlib.error:
        return b""


def _has_version(ledger: Ledger, name: str, checksum: str) -> bool:
    """Return whether the ledger has this version of a record, or one that has replaced it."""
    version = ledger.versions.get(name)
    return version is not None and (checksum == version.checksum or checksum in version.earlier)


def _restore_record(ledger: Ledger, content: bytes) -> bool:
    """Take the gradebook's copy of a record into the ledger. Return whether it added anything."""
    try:
        copy, copy_version = decode_record(parse_file(content, ORIGIN), content)
    except CourseError:
        raise
    except DAMAGE:
        return False

    record = ledger.records.get((copy.submitter, copy.chapter))
    version = ledger.version_of(copy)
    if not record or not version or version.checksum in copy_version.earlier:
        ledger.put(copy, copy_version, content)
        return True

    # Neither was made from the other, so they are merged, and the one that has been saved more
    # often is preferred. A file with no history is of format 2, and so can only be a backup.
    if not version.earlier or len(copy_version.earlier) > len(version.earlier):
        merged = _merge_records(preferred=copy, other=record)
    else:
        merged = _merge_records(preferred=record, other=copy)
    ledger.save(merged, merged_with=copy_version)
    return merged != record


def _merge_records(preferred: Record, other: Record) -> Record:
    """Return a record with every attempt and every entry of two copies.

    An attempt that both have is taken from `preferred`. Where each has given its own value to one
    thing, a conflict is added: each has had its own clock, so neither value is known to be later.
    """
    known_ids = {attempt.id for attempt in preferred.attempts}
    new_attempts = [attempt for attempt in other.attempts if attempt.id not in known_ids]
    only_in_preferred = [entry for entry in preferred.entries if entry not in other.entries]
    only_in_other = [entry for entry in other.entries if entry not in preferred.entries]
    entries = preferred.entries + only_in_other

    clock = max((entry.clock for entry in entries), default=0) + 1
    rivals = _find_latest_values(only_in_other)
    for key, entry in _find_latest_values(only_in_preferred).items():
        if key in rivals and values_differ(entry, rivals[key]):
            entries.append(make_conflict(entry, rivals[key], clock))
    return replace(preferred, attempts=preferred.attempts + new_attempts, entries=entries)


def _find_latest_values(entries: list[Entry]) -> dict[tuple[str, str, str], Entry]:
    """Return the latest mark, comment or extension for each subject, answer and student's ref.

    A student can gain refs from run to run, so an entry is listed under each of its refs.
    """
    latest = {}
    for entry in sorted(entries, key=lambda entry: entry.clock):
        if entry.kind in VALUE_KINDS:
            for ref in entry.student_refs:
                latest[subject(entry), entry.answer_id, ref] = entry
    return latest
