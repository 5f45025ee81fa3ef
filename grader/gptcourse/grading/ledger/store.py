"""Keeping the facts, in records/: a file for each sender and chapter, each written in one step."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gptcourse.files import write_if_absent, write_whole
from gptcourse.grading.common.file_names import student_id
from gptcourse.grading.ledger.records import Attempt, CourseState, Record
from gptcourse.grading.ledger.serialization import from_stored, to_stored
from gptcourse.hashing import digest
from gptcourse.notebook.cells import Notebook
from gptref import CourseError

FORMAT = 3
RECORDS = "records"
STATE_FILE = "course.json"
NO_CHAPTER = "unknown"
DAMAGE = (ValueError, KeyError, TypeError, AttributeError)
RECORD_NAME = re.compile(r"\w+\.json")
OTHER_OWN_NAME = re.compile(r"\w+\.(cells|damaged)")
SYSTEM_FILES = {"Thumbs.db", "desktop.ini"}


@dataclass
class Version:
    """Which version of a record a file holds. By this an older copy is told from a newer one."""

    checksum: str
    # The record's `born`, and the checksums of the versions that this one has replaced.
    # It is empty in a file that an earlier release wrote.
    earlier: list[str]


def load_state(course: Path) -> CourseState:
    path = course / RECORDS / STATE_FILE
    try:
        if not path.exists():
            return CourseState()
        return read_state(path.read_bytes(), path)
    except CourseError:
        raise
    except DAMAGE:
        raise CourseError(
            f"{path} is damaged. Delete it, and run this again. No mark is in it, and the "
            "gradebook's copy will take its place."
        ) from None


def read_state(content: bytes, origin: Path | str) -> CourseState:
    return from_stored(CourseState, _parse(content, origin))


def save_state(course: Path, state: CourseState) -> bytes:
    """Returns what was written."""
    state.revision += 1
    content = _serialize(state)
    write_whole(course / RECORDS / STATE_FILE, content)
    return content


class Ledger:
    def __init__(self, course: Path) -> None:
        self.folder = course / RECORDS
        self.records: dict[tuple[str, str], Record] = {}
        self.older: dict[Path, dict[str, Any]] = {}  # In format 1, and still to be migrated.
        self.damaged: list[Path] = []
        self.strays: list[Path] = []  # Files and folders that do not belong where they are.
        self.warnings: list[str] = []
        self.versions: dict[str, Version] = {}  # By the record's name, as `record_name` gives it.
        self.notebooks: set[str] = set()  # Their names, as `notebook_name` gives them.
        self.clock = 0
        for path in _listing(self.folder):
            if path.is_dir():
                self._read_folder(path)
            elif path.name != STATE_FILE:
                self.strays.append(path)

    def _read_folder(self, folder: Path) -> None:
        strays = []
        has_a_record = False
        for path in _listing(folder):
            if OTHER_OWN_NAME.fullmatch(path.name):
                self.notebooks.add(f"{folder.name}/{path.name}")
            elif RECORD_NAME.fullmatch(path.name) and path.is_file() and self._read_record(path):
                has_a_record = True
            else:
                strays.append(path)
        is_a_copy = not has_a_record and any(RECORD_NAME.fullmatch(path.name) for path in strays)
        if is_a_copy:
            self.strays.append(folder)
        else:
            self.strays += strays

    def _read_record(self, path: Path) -> bool:
        """Returns False, and takes nothing from the file, if it belongs somewhere else."""
        name = f"{path.parent.name}/{path.name}"
        content = path.read_bytes()
        try:
            stored = _parse(content, path)
            chapter = stored["chapter"]
            if stored["format"] == 1:
                if name != f"{student_id(stored['student'])}/{chapter or NO_CHAPTER}.json":
                    return False
                self.older[path] = stored
            else:
                if name != record_name(stored["sender"], chapter):
                    return False
                self._hold(*_record_in(stored, content))
        except CourseError:
            raise
        except DAMAGE:
            self.damaged.append(path)
        return True

    def _hold(self, record: Record, version: Version) -> None:
        times = [entry.clock for entry in record.entries]
        times += [attempt.first_seen for attempt in record.attempts]
        self.clock = max([self.clock, *times])
        self.records[record.submitter, record.chapter] = record
        self.versions[record_name(record.submitter, record.chapter)] = version

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def tick(self) -> int:
        """A time later than any in the ledger. The machine's clock may go backwards."""
        self.clock += 1
        return self.clock

    def attempts(self) -> Iterator[Attempt]:
        return (attempt for record in self.records.values() for attempt in record.attempts)

    def record(self, submitter: str, chapter: str) -> Record:
        """A sender's record of a chapter, which is begun if there is none."""
        if (submitter, chapter) not in self.records:
            self.records[submitter, chapter] = Record(submitter, chapter, uuid.uuid4().hex)
        return self.records[submitter, chapter]

    def record_of(self, attempt: Attempt) -> Record:
        return self.record(attempt.submitter.ref, attempt.chapter)

    def version_of(self, record: Record) -> Version | None:
        """None until the record has been saved."""
        return self.versions.get(record_name(record.submitter, record.chapter))

    def save(self, record: Record, merged_with: Version | None = None) -> None:
        """`merged_with` is another copy of the record, all of whose facts this one now has."""
        name = record_name(record.submitter, record.chapter)
        earlier = [record.creation_id]
        for version in (self.versions.get(name), merged_with):
            if version:
                earlier += [*version.earlier, version.checksum]
        earlier = list(dict.fromkeys(earlier))
        content = _serialize(record, earlier=earlier)
        self._write(name, content)
        self._hold(record, Version(_checksum(content), earlier))

    def restore(self, content: bytes) -> None:
        """Put a copy of a record's file in the record's place."""
        record, version = read_copy(content)
        self._write(record_name(record.submitter, record.chapter), content)
        self._hold(record, version)

    def _write(self, name: str, content: bytes) -> None:
        path = self.folder / name
        if path in self.damaged:
            if not path.with_suffix(".damaged").exists():
                path.rename(path.with_suffix(".damaged"))
            self.damaged.remove(path)
        write_whole(path, content)

    def keep_notebook(self, attempt: Attempt, content: bytes) -> None:
        write_if_absent(self.folder / notebook_name(attempt), content)
        self.notebooks.add(notebook_name(attempt))

    def notebook(self, attempt: Attempt) -> Notebook | None:
        """The cells of an attempt, without their outputs. None if the copy is gone."""
        try:
            return json.loads((self.folder / notebook_name(attempt)).read_bytes())
        except (FileNotFoundError, ValueError):
            return None


def record_name(submitter: str, chapter: str) -> str:
    """The path of a record's file, below records/."""
    return f"{_folder_name(submitter)}/{chapter or NO_CHAPTER}.json"


def notebook_name(attempt: Attempt) -> str:
    """The path of an attempt's cells, below records/."""
    return f"{_folder_name(attempt.submitter.ref)}/{attempt.content_id}.cells"


def read_copy(content: bytes) -> tuple[Record, Version]:
    """The record in the gradebook's copy of its file."""
    return _record_in(_parse(content, "The gradebook"), content)


@cache
def _folder_name(submitter: str) -> str:
    # The digest parts names that a file system would take for the same.
    readable = re.sub(r"[^A-Za-z0-9]+", "-", submitter)[:30].strip("-")
    return f"{readable}-{digest(submitter)[:8]}"


def _listing(folder: Path) -> list[Path]:
    """What is in a folder, but for hidden files and those that a file manager leaves."""
    if not folder.is_dir():
        return []
    paths = sorted(folder.iterdir(), key=lambda path: path.name)
    return [p for p in paths if not p.name.startswith(".") and p.name not in SYSTEM_FILES]


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _parse(content: bytes, origin: Path | str) -> dict[str, Any]:
    stored = json.loads(content)
    if stored["format"] > FORMAT:
        raise CourseError(f"{origin} is from a newer gptcourse: update this one.")
    return stored


def _record_in(stored: dict[str, Any], content: bytes) -> tuple[Record, Version]:
    version = Version(_checksum(content), stored.pop("earlier", []))
    record = from_stored(Record, stored)
    if stored["format"] == 2:
        _from_format_2(record)
    return record, version


def _from_format_2(record: Record) -> None:
    """Format 2 kept suspicions among a result's other flags, so none is known to be public."""
    for attempt in record.attempts:
        if result := attempt.result:
            result.flags, result.private_flags = [], result.flags


def _serialize(facts: Record | CourseState, **more: Any) -> bytes:
    return json.dumps({"format": FORMAT, **to_stored(facts), **more}).encode()
