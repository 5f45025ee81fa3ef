"""Whether an attempt was late, and what that costs."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from gptcourse.grading.choosing import Choice
from gptcourse.grading.facts import Attempt, Flag
from gptcourse.settings import Settings, line_to_add
from gptcourse.times import instant


@dataclass
class Lateness:
    time: datetime | None = None  # When it was handed in, if that is known.
    is_late: bool = False
    days: int | None = 0  # Begun. None if it was late by nobody knows how much.
    flags: list[Flag] = field(default_factory=list)


def time_of(attempt: Attempt, settings: Settings) -> datetime | None:
    time = (
        settings.handed_in.get(attempt.id) or attempt.time or min(attempt.listed_times, default="")
    )
    return instant(time, settings.zone) if time else None


def lateness(
    choice: Choice, due: datetime | None, extension: timedelta, settings: Settings
) -> Lateness:
    attempt = choice.attempt
    found = Lateness(time_of(attempt, settings))
    fix = line_to_add("handed_in", attempt.id, "2026-03-02T10:00:00") + ", with the true time"
    if found.time and due:
        over = found.time - due - extension
        if over > settings.grace:
            found.is_late, found.days = True, math.ceil(over / timedelta(days=1))
    elif attempt.late or _follows_a_late_one(choice):
        found.is_late, found.days = True, None
        if settings.share_per_day:
            text = "it is late, but the LMS does not say by how much"
            found.flags.append(Flag(text, fix if due else f"set a due date, and {fix}", holds=True))
        elif extension:
            found.flags.append(
                Flag("the LMS calls it late, but it may be within its extension", fix)
            )
    newest = choice.copies[0] if choice.copies else attempt
    if len(newest.listed_times) > 1 and newest.listed_times[-1] not in _settled(choice):
        text = f"Moodle says that it was changed at {newest.listed_times[-1]}"
        found.flags.append(Flag(text, "download the submissions again, and grade them"))
    return found


def _follows_a_late_one(choice: Choice) -> bool:
    """Mended work that comes with next week's hand-in, in good time for that, is still late."""
    attempt = choice.attempt
    is_declared = any(attempt.downloads.values())
    return not is_declared and any(a.late and a.upload < attempt.upload for a in choice.earlier)


def _settled(choice: Choice) -> list[str]:
    """Times after which the work was downloaded again, and was the same."""
    return [copy.listed_times[-1] for copy in choice.copies[1:] if copy.listed_times]
