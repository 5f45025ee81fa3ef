"""The bytes of the ledger's files.

Each file is one JSON object: the fields of a `Record` or of the `CourseState`, and the number of
the format under "format". A record's file also has its history under "earlier": see `Version`.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gptcourse.grading.ledger.older_formats import upgrade_format_2_record
from gptcourse.grading.ledger.records import CourseState, Record
from gptcourse.grading.ledger.serialization import from_stored, to_stored
from gptref import CourseError

FORMAT = 3
CHECKSUM_LENGTH = 16
# What reading a damaged file can raise. CourseError is a ValueError too, so catch that first.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError)


@dataclass
class Version:
    """Which version of a record a file holds. This tells an older copy from a newer one."""

    checksum: str
    """Of the file's bytes."""
    earlier: list[str]
    """The record's `creation_id`, and the checksums of all the versions that this has replaced.

    It is empty in a file of format 2.
    """


def checksum_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:CHECKSUM_LENGTH]


def parse_file(content: bytes, origin: Path | str) -> dict[str, Any]:
    """Return the JSON in a file. Raises CourseError, naming `origin`, if its format is too new."""
    stored = json.loads(content)
    if stored["format"] > FORMAT:
        raise CourseError(f"{origin} is from a newer gptcourse: update this one.")
    return stored


def encode_state(state: CourseState) -> bytes:
    return json.dumps({"format": FORMAT, **to_stored(state)}).encode()


def decode_state(content: bytes, origin: Path | str) -> CourseState:
    stored = parse_file(content, origin)
    del stored["format"]
    return from_stored(CourseState, stored)


def encode_record(record: Record, earlier: list[str]) -> bytes:
    return json.dumps({"format": FORMAT, **to_stored(record), "earlier": earlier}).encode()


def decode_record(stored: dict[str, Any], content: bytes) -> tuple[Record, Version]:
    """Return the record in a file of format 2 or later. `stored` is what `parse_file` returned."""
    fields = dict(stored)
    file_format = fields.pop("format")
    earlier = fields.pop("earlier", [])
    record = from_stored(Record, fields)
    if file_format == 2:
        upgrade_format_2_record(record)
    return record, Version(checksum_of(content), earlier)
