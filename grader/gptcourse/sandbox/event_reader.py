"""The grader's end of a kernel's event file.

The student's code can write to that file, so this is a trust boundary. Every event that gets
through has the types that `protocol.py` declares, finite numbers, and text that can be encoded as
UTF-8. Otherwise it could make a `Result` that the ledger stores but cannot load again.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import IO, get_args

from pydantic import TypeAdapter

from gptcheck import picturing
from gptcourse.sandbox.job import Verdict
from gptcourse.sandbox.protocol import Event, VerdictReached

MAX_LINE_BYTES = 100_000
EVENT_TYPES = {event_type.__name__: event_type for event_type in get_args(Event)}


class EventReader:
    """Reads the events from a file that a kernel is still writing."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._partial_line = b""

    def read_new_events(self) -> Iterator[Event]:
        """Yield the valid events that have been written since the last call."""
        while chunk := self._file.readline(MAX_LINE_BYTES):
            # An overlong line loses its start, so it cannot fill the grader's memory.
            line = (self._partial_line + chunk)[-MAX_LINE_BYTES:]
            if not line.endswith(b"\n"):
                self._partial_line = line
                continue
            self._partial_line = b""
            if event := parse_event(line):
                yield event


def parse_event(line: bytes) -> Event | None:
    """Return the event on a line, or None if the line is not a valid event."""
    try:
        message = json.loads(line)
        adapter = _build_adapter(message["kind"])
        # Encoding the fields again refuses NaN and infinity. It also turns each lone surrogate
        # into "?": an honest student can print one, so that must not cost the whole event.
        fields = json.dumps(message["fields"], ensure_ascii=False, allow_nan=False)
        event = adapter.validate_json(fields.encode("utf-8", "replace"), strict=True)
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    if isinstance(event, VerdictReached):
        if not _is_usable(event.verdict):
            return None
        # Only `hidden_tests.py` may write a private message.
        event.verdict = replace(event.verdict, private_message="")
    return event


@cache
def _build_adapter(kind: str) -> TypeAdapter[Event]:
    """Return the validator of one kind of event. Raises KeyError if there is no such kind."""
    return TypeAdapter(EVENT_TYPES[kind])


def _is_usable(verdict: Verdict) -> bool:
    """Return whether a verdict's points can be added up, and its exhibits can be shown."""
    for points in (verdict.points, verdict.points_with_right_helpers):
        if points is not None and not 0 <= points < math.inf:
            return False
    try:
        picturing.failure(verdict.message, verdict.exhibits)
    except Exception:  # Exhibits can hold any JSON, so rendering them can fail in any way.
        return False
    return True
