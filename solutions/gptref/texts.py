"""Text to train on, which needs no download."""

import random
from datetime import date
from pydoc_data.topics import topics

MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "mon tue wed thu fri sat sun"
STYLES = (
    "{day} {month} {year}",
    "{month} {day}, {year}",
    "{weekday} {day} {month:.3} {year}",
    "{month:.3} {day} {year}",
    "{day}/{number}/{year}",
)


def sample_text() -> str:
    """Return a text to train on, which needs no download: the pages of Python's own `help()`.

    Each paragraph comes once, since one that came twice could be both trained on and held out.
    """
    paragraphs = (paragraph for page in topics.values() for paragraph in page.split("\n\n"))
    return "\n\n".join(dict.fromkeys(paragraphs))


def date_pairs(count: int, seed: int = 0) -> list[tuple[str, str]]:
    """Return `count` different dates, each as a person might write it and as YYYY-MM-DD.

    An example is ("sep 27 1984", "1984-09-27"). The years run from 1900 to 2099.
    """
    chance = random.Random(seed)
    days = chance.sample(range(date(1900, 1, 1).toordinal(), date(2100, 1, 1).toordinal()), count)
    pairs = []
    for day in map(date.fromordinal, days):
        written = chance.choice(STYLES).format(
            day=day.day,
            number=day.month,
            month=MONTHS.split()[day.month - 1],
            weekday=WEEKDAYS.split()[day.weekday()],
            year=day.year,
        )
        pairs.append((written, day.isoformat()))
    return pairs
