"""Keeping the facts, in records/: a file for each sender and chapter, each written in one step."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gptcourse.files import write_if_absent, write_whole
from gptcourse.grading.facts import Attempt, Memory, Record
from gptcourse.grading.masters import digest
from gptcourse.stamps import Notebook
from gptref import CourseError

FORMAT = 2
RECORDS = "records"
MEMORY = "course.json"
NO_CHAPTER = "unknown"
DAMAGE = (ValueError, KeyError, TypeError, AttributeError)


def has_records(course: Path) -> bool:
    return any(course.glob(f"{RECORDS}/*/*.json"))


def load_memory(course: Path) -> Memory:
    path = course / RECORDS / MEMORY
    try:
        return _restorer(Memory)(_load(path)) if path.exists() else Memory()
    except CourseError:
        raise
    except DAMAGE:
        raise CourseError(
            f"{path} is damaged. Restore it from a backup, or delete it: no mark is lost, but "
            "`grade` forgets which chapters were handed out and which LMS cells it filled."
        ) from None


def save_memory(course: Path, memory: Memory) -> None:
    _save(course / RECORDS / MEMORY, memory)


class Ledger:
    def __init__(self, course: Path) -> None:
        self.folder = course / RECORDS
        self.records: dict[tuple[str, str], Record] = {}
        self.older: dict[Path, dict[str, Any]] = {}  # In format 1, and still to be migrated.
        self.damaged: list[Path] = []
        for path in sorted(self.folder.glob("*/*.json")):
            try:
                stored = _load(path)
                if stored["format"] < FORMAT:
                    self.older[path] = stored
                else:
                    record = _restorer(Record)(stored)
                    self.records[record.sender, record.chapter] = record
            except CourseError:
                raise
            except DAMAGE:
                self.damaged.append(path)
        entries = [entry.clock for each in self.records.values() for entry in each.entries]
        self.clock = max([0, *entries, *(attempt.seen for attempt in self.attempts())])

    def tick(self) -> int:
        """A time later than any in the ledger. The machine's clock may go backwards."""
        self.clock += 1
        return self.clock

    def attempts(self) -> Iterator[Attempt]:
        return (attempt for record in self.records.values() for attempt in record.attempts)

    def record(self, sender: str, chapter: str) -> Record:
        """A sender's record of a chapter, which is begun if there is none."""
        if (sender, chapter) not in self.records:
            self.records[sender, chapter] = Record(sender, chapter, uuid.uuid4().hex)
        return self.records[sender, chapter]

    def record_of(self, attempt: Attempt) -> Record:
        return self.record(attempt.sender.ref, attempt.chapter)

    def save(self, record: Record) -> None:
        path = self._folder_of(record.sender) / f"{record.chapter or NO_CHAPTER}.json"
        if path in self.damaged and not path.with_suffix(".damaged").exists():
            path.rename(path.with_suffix(".damaged"))
        _save(path, record)

    def keep_notebook(self, attempt: Attempt, content: bytes) -> None:
        write_if_absent(self._notebook_path(attempt), content)

    def notebook(self, attempt: Attempt) -> Notebook | None:
        """The cells of an attempt, without their outputs. None if the copy is gone."""
        try:
            return json.loads(self._notebook_path(attempt).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _notebook_path(self, attempt: Attempt) -> Path:
        return self._folder_of(attempt.sender.ref) / f"{attempt.content}.cells"

    def _folder_of(self, sender: str) -> Path:
        # The digest parts names that a file system would take for the same.
        readable = re.sub(r"[^A-Za-z0-9]+", "-", sender)[:30].strip("-")
        return self.folder / f"{readable}-{digest(sender)[:8]}"


def _load(path: Path) -> dict[str, Any]:
    stored = json.loads(path.read_bytes())
    if stored["format"] > FORMAT:
        raise CourseError(f"{path} is from a newer gptcourse: update this one.")
    return stored


def _save(path: Path, facts: Record | Memory) -> None:
    write_whole(path, json.dumps({"format": FORMAT, **vars(facts)}, default=vars).encode())


@cache
def _restorer(kind: Any) -> Callable[[Any], Any]:
    """The function that makes a value of this type from its JSON."""
    arguments = get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind):
        parts = {name: _restorer(each) for name, each in get_type_hints(kind).items()}
        return lambda data: kind(**{k: parts[k](v) for k, v in data.items() if k != "format"})
    if isinstance(kind, UnionType):
        inner = _restorer(arguments[0])
        return lambda data: None if data is None else inner(data)
    if get_origin(kind) is list:
        item = _restorer(arguments[0])
        return lambda data: list(map(item, data))
    if get_origin(kind) is dict:
        key, value = arguments[0], _restorer(arguments[1])
        return lambda data: {key(k): value(v) for k, v in data.items()}
    return lambda data: data
