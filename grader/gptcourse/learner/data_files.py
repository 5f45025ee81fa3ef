"""A handout's data files: updating those that the learner has not changed, and keeping the rest."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from gptcourse.files import copy_whole, replace_keeping_old, write_if_absent, write_whole
from gptref import CourseError

# It lists the digest of each version of each file that has been handed out.
RECORD = Path(".handouts") / "data-files.json"
RECORD_FORMAT = 1
HANDOUT_COPIES = "from-handout"  # Holds the handout's version of each file that was kept.


@dataclass
class Outcome:
    """The names of a handout's data files, by what happened to each."""

    copied: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


def take_data_files(files: dict[str, bytes], folder: Path) -> Outcome:
    """Put a handout's files into a workspace, and return what became of each.

    A file is replaced only if its content is exactly what some handout gave. Anything else may be
    the learner's work, even when there is no record to say so.
    """
    outcome = Outcome()
    if not files:
        return outcome
    handed_out = _read_record(folder)
    for name, content in files.items():
        digests = handed_out.setdefault(name, [])
        digest = _digest(content)
        if digest not in digests:
            digests.append(digest)
    # The record is written first, so that an interruption leaves no file that it does not know.
    record = {"format": RECORD_FORMAT, "files": handed_out}
    write_whole(folder / RECORD, json.dumps(record, indent=1).encode())

    for name, content in files.items():
        path = folder / name
        if write_if_absent(path, content):
            outcome.copied.append(name)
            continue
        digest_on_disk = _digest(path.read_bytes()) if path.is_file() else None
        if digest_on_disk == _digest(content):
            continue
        if digest_on_disk in handed_out[name]:
            _back_up(folder, name)
            write_whole(path, content)
            outcome.updated.append(name)
        else:
            replace_keeping_old(folder / HANDOUT_COPIES / name, content)
            outcome.kept.append(name)
    return outcome


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _back_up(folder: Path, name: str) -> None:
    """Copy a file into backups/. Another chapter may still need it, and its zip may be gone."""
    unnumbered = folder / "backups" / name
    number = 1
    while os.path.lexists(backup := unnumbered.with_stem(f"{unnumbered.stem}-{number}")):
        number += 1
    copy_whole(folder / name, backup)


def _read_record(folder: Path) -> dict[str, list[str]]:
    """Return the digest of every version of each file that has been handed out.

    A missing or damaged record counts as empty, which is safe: every differing file is then kept.
    """
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] <= RECORD_FORMAT:
            return {name: list(digests) for name, digests in record["files"].items()}
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return {}
    raise CourseError(
        f"{folder / RECORD} was written by a newer version of the course. Update this one."
    )
