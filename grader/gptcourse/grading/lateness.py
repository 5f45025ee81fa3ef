"""When an attempt came, and whether that was late."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from gptcourse.grading.choosing import Choice, came_together
from gptcourse.grading.facts import Attempt, Flag
from gptcourse.grading.settings import Settings, line_to_add
from gptcourse.grading.times import instant
from gptcourse.grading.worksheet_times import Dating


@dataclass
class Lateness:
    time: datetime | None = None  # When it was handed in, if that is known.
    due: datetime | None = None  # With any extension.
    is_late: bool = False
    days: int | None = 0  # Begun. None if it was late by nobody knows how much.
    flags: list[Flag] = field(default_factory=list)


class Clock:
    def __init__(self, attempts: list[Attempt], datings: dict[str, Dating], settings: Settings):
        self.settings, self.datings = settings, datings
        self.declared = dict(settings.handed_in)
        by_sender = defaultdict(list)
        for attempt in attempts:
            by_sender[attempt.sender.ref].append(attempt)
        # A time that is declared for one file is that of the others that came with it.
        for attempt in attempts:
            if time := settings.handed_in.get(attempt.handle):
                for other in by_sender[attempt.sender.ref]:
                    if other.time == attempt.time and came_together(other, attempt):
                        self.declared.setdefault(other.handle, time)

    def lateness(self, choice: Choice, due: datetime | None, extension: timedelta) -> Lateness:
        attempt, has_policy = choice.attempt, bool(self.settings.share_per_day)
        found = Lateness(due=due and due + extension)
        fix = line_to_add("handed_in", attempt.handle, "YYYY-MM-DDTHH:MM:00") + ", with its time"
        time = self.declared.get(attempt.handle) or attempt.time
        if not time:
            time, doubt = self._by_worksheets(choice, found.due)
            again = f"download both the submissions and the worksheet again, or {fix}"
            found.flags += [Flag(doubt, again, holds=has_policy)] if doubt else []
        found.time = instant(time, self.settings.zone) if time else None
        if found.time and found.due:
            if (over := found.time - found.due) > self.settings.grace:
                found.is_late, found.days = True, math.ceil(over / timedelta(days=1))
        elif attempt.late or _follows_a_late_one(choice):
            found.is_late, found.days = True, None
            if has_policy:
                text = "it is late, but the LMS does not say by how much"
                found.flags.append(Flag(text, fix if due else f"set a due date, and {fix}", True))
            elif extension:
                text = "the LMS calls it late, but it may be within its extension"
                found.flags.append(Flag(text, fix))
        return found

    def _by_worksheets(self, choice: Choice, due: datetime | None) -> tuple[str, str]:
        """The time of the work's first copy, and any doubt about it or about the latest."""
        copies = [
            copy for copy in choice.copies[::-1] or [choice.attempt] if copy.id in self.datings
        ]
        if not copies:
            return "", ""
        first, latest = self.datings[copies[0].id], self.datings[copies[-1].id]
        if first.time or not due:
            return first.time, latest.doubt
        # It came no later than a later copy did.
        bounds = [time for copy in copies if (time := self.datings[copy.id].time)]
        if bounds and instant(bounds[0], self.settings.zone) <= due:
            return bounds[0], latest.doubt
        return "", "no worksheet that you have given is from the time of this hand-in"


def _follows_a_late_one(choice: Choice) -> bool:
    """Mended work that comes with next week's hand-in, in good time for that, is still late."""
    attempt = choice.attempt
    is_declared = any(attempt.downloads.values())
    return not is_declared and any(a.late and a.upload < attempt.upload for a in choice.earlier)
