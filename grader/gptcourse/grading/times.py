"""Reading times. One with no offset is by the course's clock, and is placed only when compared."""

import re
from datetime import UTC, datetime, tzinfo
from functools import cache


def instant(time: str | datetime, zone: tzinfo) -> datetime:
    """A time in UTC. One that has no offset is in `zone`."""
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).astimezone(UTC)


def by_the_clock(time: datetime, zone: tzinfo) -> str:
    return time.astimezone(zone).replace(tzinfo=None).isoformat()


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
