"""Reading, showing and comparing times.

A time with no offset is by the course's clock. It is stored so, and gets its zone only when it is
compared, so that correcting the zone in course.toml corrects every such time.
"""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

LONGEST_TIME = 80  # In characters.
TIME_OF_DAY = re.compile(r"\d[:h.]\d\d")
LEADING_YEAR = re.compile(r"\s*\d{4}\D")


def to_utc(time: str | datetime, zone: tzinfo) -> datetime:
    """Return a time in UTC. One that has no offset is taken to be in `zone`."""
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    if time.tzinfo is None:
        time = time.replace(tzinfo=zone)
    return time.astimezone(UTC)


def format_local_time(time: datetime, zone: tzinfo) -> str:
    """Return a time as the clocks in `zone` show it, with no offset: "2026-03-01T23:59:00"."""
    return time.astimezone(zone).replace(tzinfo=None).isoformat()


def later_by(time: datetime, length: timedelta, zone: tzinfo) -> datetime:
    """Return `time` plus `length` in UTC, with whole days counted on the calendar of `zone`.

    A day after 23:59 is 23:59 again, even if the clocks have changed in between.
    """
    if length.days == 0:
        return time + length
    whole_days = timedelta(days=length.days)
    on_the_clock = time.astimezone(zone) + whole_days
    # On the night of a change, a time can have two meanings. The student gets the later one.
    latest = max(on_the_clock.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    return latest + (length - whole_days)


def days_begun(due: datetime, time: datetime, zone: tzinfo) -> int:
    """Return how many calendar days late a time is. Any part of a day counts as a whole one."""
    days = max(1, (time - due).days - 1)  # Never too many, whatever the clocks have done.
    while time > later_by(due, timedelta(days=days), zone):
        days += 1
    return days


@cache
def read_time(text: str) -> str:
    """Return a date and time in any language in ISO form, or "" unless it has one clear meaning.

    "1. März 2026, 10:15" -> "2026-03-01T10:15:00", but "01/03/2026 10:15" -> "".
    """
    if len(text) > LONGEST_TIME or not TIME_OF_DAY.search(text):
        return ""
    import dateparser  # It takes a moment to load.

    date_orders = ["YMD"] if LEADING_YEAR.match(text) else ["DMY", "MDY"]
    meanings = set()
    for order in date_orders:
        parsed = dateparser.parse(
            text,
            settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"], "DATE_ORDER": order},
        )
        if parsed:
            meanings.add(parsed)
    if len(meanings) != 1:
        return ""
    return meanings.pop().isoformat()
