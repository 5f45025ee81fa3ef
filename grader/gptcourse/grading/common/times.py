"""Reading times. One with no offset is by the course's clock, and is placed only when compared."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache


def to_utc(time: str | datetime, zone: tzinfo) -> datetime:
    """A time in UTC. One that has no offset is in `zone`."""
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).astimezone(UTC)


def format_local_time(time: datetime, zone: tzinfo) -> str:
    return time.astimezone(zone).replace(tzinfo=None).isoformat()


def later_by(time: datetime, length: timedelta, zone: tzinfo) -> datetime:
    """A time in UTC, with whole days counted on the calendar of `zone`.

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
    """How many days on the calendar have been begun between a due date and a later time."""
    days = max(1, (time - due).days - 1)  # Never too many, whatever the clocks have done.
    while time > later_by(due, timedelta(days=days), zone):
        days += 1
    return days


@cache
def read_time(text: str) -> str:
    """A date and time in any language, in ISO form. Empty unless there is just one reading."""
    if not re.search(r"\d[:h.]\d\d", text) or len(text) > 80:
        return ""
    import dateparser  # It takes a moment to load.

    year_first = re.match(r"\s*\d{4}\D", text)
    readings = {
        dateparser.parse(
            text,
            settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"], "DATE_ORDER": order},
        )
        for order in (["YMD"] if year_first else ["DMY", "MDY"])
    }
    found = [reading for reading in readings if reading]
    return found[0].isoformat() if len(found) == 1 else ""
