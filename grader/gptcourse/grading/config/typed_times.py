"""Parsing a time as a person types it, in course.toml or after --due."""

import re
from datetime import date, datetime, time

# A year outside these is a typing error.
EARLIEST_YEAR = 1990
LATEST_YEAR = 2200
END_OF_DAY = time(23, 59, 59)
TYPED_TIME = re.compile(
    r"""
    (?P<date> \d{4} -? \d\d -? \d\d )
    (?:
        (?: T | [ ]+ ) (?P<hour> \d\d? )
        (?:
            [:.h]? (?P<minute> \d\d )                       # 23:59, 23.59, 23h59 or 2359
            (?: : (?P<second> \d\d (?: \.\d+ )? ) )?
            [ ]? (?P<offset> Z | UTC | [+-] (?: 0\d | 1[0-4] ) (?: :? \d\d )? )?
        )?
    )?
    """,
    re.ASCII | re.VERBOSE,
)


def read_due(value: object) -> datetime:
    """Return the time that a text, or a TOML date or time, stands for. Raises ValueError if none.

    A date alone means the end of that day. The result has an offset only if one was typed.
    """
    if isinstance(value, str):
        value = _parse_time(value)
    if not isinstance(value, date) or not EARLIEST_YEAR <= value.year <= LATEST_YEAR:
        raise ValueError(value)
    if isinstance(value, datetime):
        return value
    return datetime.combine(value, END_OF_DAY)


def _parse_time(text: str) -> date | datetime:
    """Parse a date, with or without a time of day.

    `datetime.fromisoformat` alone would take the 59 of "23.59" for a fraction of a second.
    """
    match = TYPED_TIME.fullmatch(text.strip())
    if not match:
        raise ValueError(text)
    day = date.fromisoformat(match["date"])
    if not match["hour"]:
        return day
    hour = match["hour"].zfill(2)
    minute = match["minute"] or "00"
    second = match["second"] or "00"
    offset = (match["offset"] or "").replace("UTC", "Z")
    return datetime.fromisoformat(f"{day}T{hour}:{minute}:{second}{offset}")
