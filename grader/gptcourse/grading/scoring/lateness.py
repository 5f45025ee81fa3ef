"""When an attempt came, and whether that was late."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from gptcourse.grading.common.times import days_begun, later_by, to_utc
from gptcourse.grading.config import SETTINGS, Settings, line_to_add
from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.scoring.attempts import Choice, came_together
from gptcourse.grading.scoring.moodle_times import Dating

WIDEST_OFFSET = timedelta(hours=14)  # No time zone is further than this from UTC.
NO_ZONE = Flag(
    "its late penalty depends on the time zone, and the course has not declared one",
    f'put a line such as `time_zone = "America/New_York"` at the top of {SETTINGS}. If you '
    "gave --due with no --assignment, give it again after that",
    holds_grade=True,
    needs_a_fix=True,
)


@dataclass
class Lateness:
    time: datetime | None = None  # When it was handed in, if that is known.
    due: datetime | None = None  # With any extension.
    is_late: bool = False
    days: int | None = 0  # Begun. None if it was late by nobody knows how much.
    is_settled: bool = True  # If not, a late policy cannot say yet what it costs.
    flags: list[Flag] = field(default_factory=list)

    def hold(self, flag: Flag) -> None:
        self.is_settled = False
        self.flags.append(flag)


class Clock:
    def __init__(self, attempts: list[Attempt], datings: dict[str, Dating], settings: Settings):
        self.settings, self.datings = settings, datings
        self.declared = dict(settings.handed_in)
        by_submitter = defaultdict(list)
        for attempt in attempts:
            by_submitter[attempt.submitter.ref].append(attempt)
        # A time that is declared for one file is that of the others that came with it.
        for attempt in attempts:
            if time := settings.handed_in.get(attempt.handle):
                for other in by_submitter[attempt.submitter.ref]:
                    if other.time == attempt.time and came_together(other, attempt):
                        self.declared.setdefault(other.handle, time)

    def lateness(self, choice: Choice, due: datetime | None, extension: timedelta) -> Lateness:
        attempt, zone = choice.attempt, self.settings.zone
        has_policy = bool(self.settings.late.share_per_day)
        found = Lateness(due=due and later_by(due, extension, zone))
        time, doubt = self.declared.get(attempt.handle) or attempt.time, ""
        if not time:
            time, doubt = self._by_worksheets(choice, found.due)
        if doubt:
            fix = f"download both the submissions and the worksheet again, or {_give_time(attempt)}"
            found.flags.append(Flag(doubt, fix, holds_grade=has_policy))
        found.time = to_utc(time, zone) if time else None
        if found.time and found.due:
            if found.time - found.due > self.settings.late.grace:
                found.is_late, found.days = True, days_begun(found.due, found.time, zone)
            if has_policy and not self.settings.has_zone and _needs_the_zone(time, found):
                found.hold(NO_ZONE)
        elif attempt.late or _follows_a_late_one(choice):
            found.is_late, found.days = True, None
            fix = _give_time(attempt) if due else f"set a due date, and {_give_time(attempt)}"
            if has_policy:
                text = "it is late, but the LMS does not say by how much"
                found.hold(Flag(text, fix, holds_grade=True, needs_a_fix=True))
            elif extension:
                text = "the LMS calls it late, but it may be within its extension"
                found.flags.append(Flag(text, fix))
        elif has_policy and due and _needs_a_time(attempt):
            fix = _give_time(attempt)
            if attempt.submitter.source == "moodle":
                fix = f"give Moodle's grading worksheet, which has the times, or {fix}"
            text = "nothing says when it was handed in, so its late penalty is not known"
            found.hold(Flag(text, fix, holds_grade=True, needs_a_fix=True))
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
        if bounds and to_utc(bounds[0], self.settings.zone) <= due:
            return bounds[0], latest.doubt
        return "", "no worksheet that you have given is from the time of this hand-in"


def _give_time(attempt: Attempt) -> str:
    return line_to_add("handed_in", attempt.handle, "YYYY-MM-DDTHH:MM:00") + ", with its time"


def _needs_a_time(attempt: Attempt) -> bool:
    """Canvas gives no times, but it does mark every file that is late. A blank loses nothing."""
    has_work = attempt.summary is not None and not attempt.summary.is_blank
    return has_work and attempt.submitter.source != "canvas"


def _needs_the_zone(time: str | datetime, lateness: Lateness) -> bool:
    """Whether it is late in UTC, or may be late in the zone that the instructor meant."""
    assert lateness.time and lateness.due
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    is_on_another_clock = parsed.tzinfo is not None  # One with no offset is on the due date's.
    is_close = lateness.due - lateness.time < WIDEST_OFFSET
    return lateness.is_late or (is_on_another_clock and is_close)


def _follows_a_late_one(choice: Choice) -> bool:
    """Mended work that comes with next week's hand-in, in good time for that, is still late."""
    attempt = choice.attempt
    is_declared = any(attempt.downloads.values())
    return not is_declared and any(a.late and a.upload < attempt.upload for a in choice.earlier)
