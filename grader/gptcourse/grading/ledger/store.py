"""Loading and saving the ledger, which is the course's folder records/.

Each record is a file of its own, and is replaced in one step, so a run that is killed leaves
every record whole. paths.py shows the layout of the folder.
"""

import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gptcourse.files import write_if_absent, write_whole
from gptcourse.grading.ledger.file_format import (
    DAMAGE,
    Version,
    checksum_of,
    decode_record,
    decode_state,
    encode_record,
    encode_state,
    parse_file,
)
from gptcourse.grading.ledger.older_formats import format_1_record_name
from gptcourse.grading.ledger.paths import (
    DAMAGED_FILENAME,
    NOTEBOOK_FILENAME,
    RECORD_FILENAME,
    notebook_name,
    record_name,
)
from gptcourse.grading.ledger.records import Attempt, CourseState, Record
from gptcourse.notebook.cells import Notebook
from gptref import CourseError

RECORDS = "records"
STATE_FILE = "course.json"
FILE_MANAGERS_FILES = {"Thumbs.db", "desktop.ini"}


def load_state(course: Path) -> CourseState:
    """Return the course's state, which is empty if it has never been saved."""
    path = course / RECORDS / STATE_FILE
    if not path.exists():
        return CourseState()
    try:
        return decode_state(path.read_bytes(), path)
    except CourseError:
        raise
    except DAMAGE:
        raise CourseError(
            f"{path} is damaged. Delete it, and run this again. No mark is in it, and the "
            "gradebook's copy will take its place."
        ) from None


def save_state(course: Path, state: CourseState) -> bytes:
    """Save the course's state as its next revision, and return the bytes that were written."""
    state.revision += 1
    content = encode_state(state)
    write_whole(course / RECORDS / STATE_FILE, content)
    return content


class Ledger:
    """All the records of a course, in memory. Whoever changes a record must call `save`."""

    def __init__(self, course: Path) -> None:
        self.folder = course / RECORDS
        # By the submitter's ref and the chapter.
        self.records: dict[tuple[str, str], Record] = {}
        # The version of each saved record, by its `record_name`.
        self.versions: dict[str, Version] = {}
        # The `notebook_name` of each notebook that is kept.
        self.notebooks: set[str] = set()
        # The JSON of records in format 1, which migrations/format_1.py has still to convert.
        self.older: dict[Path, dict[str, Any]] = {}
        # Records that cannot be read.
        self.damaged: list[Path] = []
        # Files and folders that do not belong where they are, such as a syncing program's copies.
        self.strays: list[Path] = []
        self.warnings: list[str] = []
        self.clock = 0

        for path in _list_folder(self.folder):
            if path.is_dir():
                self._load_folder(path)
            elif path.name != STATE_FILE:
                self.strays.append(path)

    def warn(self, text: str) -> None:
        """Add a warning for the instructor, unless it has been given already."""
        if text not in self.warnings:
            self.warnings.append(text)

    def tick(self) -> int:
        """Advance the ledger's clock, and return a time that is later than any in the ledger.

        The clock is only a counter, because the machine's own clock may go backwards.
        """
        self.clock += 1
        return self.clock

    def attempts(self) -> Iterator[Attempt]:
        """Yield the attempts of every record."""
        for record in self.records.values():
            yield from record.attempts

    def record_of(self, attempt: Attempt) -> Record:
        """Return the record that an attempt belongs in. If there is none, an empty one is begun."""
        key = (attempt.submitter.ref, attempt.chapter)
        if key not in self.records:
            self.records[key] = Record(attempt.submitter.ref, attempt.chapter, uuid.uuid4().hex)
        return self.records[key]

    def version_of(self, record: Record) -> Version | None:
        """Return the version in a record's file, or None if the record has never been saved."""
        return self.versions.get(record_name(record.submitter, record.chapter))

    def save(self, record: Record, merged_with: Version | None = None) -> None:
        """Write a record's file.

        `merged_with` is the version of another copy, all of whose facts this record has taken in.
        """
        history = [record.creation_id]
        for replaced in (self.version_of(record), merged_with):
            if replaced:
                history += [*replaced.earlier, replaced.checksum]
        earlier = list(dict.fromkeys(history))
        content = encode_record(record, earlier)
        self.put(record, Version(checksum_of(content), earlier), content)

    def put(self, record: Record, version: Version, content: bytes) -> None:
        """Make `content` a record's file. It must be the bytes of that record and version.

        A damaged file in its place is set aside, and not written over.
        """
        path = self.folder / record_name(record.submitter, record.chapter)
        if path in self.damaged:
            set_aside = path.with_suffix(".damaged")
            if not set_aside.exists():
                path.rename(set_aside)
            self.damaged.remove(path)
        write_whole(path, content)
        self._remember(record, version)

    def keep_notebook(self, attempt: Attempt, content: bytes) -> None:
        """Keep a copy of an attempt's notebook, so that it can be run again and shown."""
        name = notebook_name(attempt)
        write_if_absent(self.folder / name, content)
        self.notebooks.add(name)

    def notebook(self, attempt: Attempt) -> Notebook | None:
        """Return the copy of an attempt's notebook, or None if it is missing or damaged."""
        try:
            return json.loads((self.folder / notebook_name(attempt)).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _load_folder(self, folder: Path) -> None:
        """Load the records in one submitter's folder, and note what does not belong there."""
        strays = []
        has_own_record = False
        for path in _list_folder(folder):
            if NOTEBOOK_FILENAME.fullmatch(path.name):
                self.notebooks.add(f"{folder.name}/{path.name}")
            elif DAMAGED_FILENAME.fullmatch(path.name):
                continue
            elif self._load_record(path):
                has_own_record = True
            else:
                strays.append(path)

        has_stray_record = any(RECORD_FILENAME.fullmatch(path.name) for path in strays)
        if has_stray_record and not has_own_record:
            self.strays.append(folder)  # It is a copy of another folder, so report it as a whole.
        else:
            self.strays += strays

    def _load_record(self, path: Path) -> bool:
        """Load a record, or note that it is damaged.

        Return False, and load nothing, if the file is no record, or is one that belongs elsewhere.
        """
        if not RECORD_FILENAME.fullmatch(path.name) or not path.is_file():
            return False
        name = f"{path.parent.name}/{path.name}"
        content = path.read_bytes()
        try:
            stored = parse_file(content, path)
            if stored["format"] == 1:
                if name != format_1_record_name(stored):
                    return False
                self.older[path] = stored
            else:
                if name != record_name(stored["sender"], stored["chapter"]):
                    return False
                record, version = decode_record(stored, content)
                self._remember(record, version)
        except CourseError:
            raise
        except DAMAGE:
            self.damaged.append(path)
        return True

    def _remember(self, record: Record, version: Version) -> None:
        """Keep a record in memory, and move the clock up to the latest time in it."""
        times = [entry.clock for entry in record.entries]
        times += [attempt.first_seen for attempt in record.attempts]
        self.clock = max([self.clock, *times])
        self.records[record.submitter, record.chapter] = record
        self.versions[record_name(record.submitter, record.chapter)] = version


def _list_folder(folder: Path) -> list[Path]:
    """Return what a folder holds, by name, without hidden files and a file manager's own."""
    if not folder.is_dir():
        return []
    return [
        path
        for path in sorted(folder.iterdir(), key=lambda path: path.name)
        if not path.name.startswith(".") and path.name not in FILE_MANAGERS_FILES
    ]
