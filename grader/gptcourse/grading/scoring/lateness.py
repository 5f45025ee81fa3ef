"""When an attempt came, and how late that was. What it costs is in late_penalty.py.

The time comes from the first of these that has it: [handed_in] in course.toml, the download, and
Moodle's worksheets. Canvas gives no time at all, and only says whether a file is late.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo

from gptcourse.grading.common.times import days_begun, later_by, to_utc
from gptcourse.grading.config import SETTINGS, Settings, line_to_add
from gptcourse.grading.ledger.records import Attempt, CourseState, Flag
from gptcourse.grading.scoring.attempts import Choice, came_together, has_work
from gptcourse.grading.scoring.grade import Lateness
from gptcourse.grading.scoring.history import Records
from gptcourse.grading.scoring.late_penalty import has_late_penalty
from gptcourse.grading.scoring.moodle_times import WorksheetTime, find_worksheet_times
from gptcourse.grading.students.people import People

WIDEST_OFFSET = timedelta(hours=14)  # No time zone is further than this from UTC.
NO_ZONE = Flag(
    "its late penalty depends on the time zone, and the course has not declared one",
    f'put a line such as `time_zone = "America/New_York"` at the top of {SETTINGS}. If you '
    "gave --due with no --assignment, give it again after that",
    holds_grade=True,
    needs_a_fix=True,
)


@dataclass(frozen=True)
class KnownTimes:
    """The times of attempts that are known from elsewhere than their downloads."""

    declared: dict[str, datetime]  # From course.toml, by the attempt's handle.
    from_worksheets: dict[str, WorksheetTime]  # By the attempt's id.


def collect_known_times(
    records: Records, people: People, settings: Settings, state: CourseState
) -> KnownTimes:
    """Return what course.toml and Moodle's worksheets say of when each attempt came."""
    attempts = [attempt for record in records.values() for attempt in record.attempts]
    return KnownTimes(
        declared=_spread_declared_times(attempts, settings),
        from_worksheets=find_worksheet_times(
            attempts, people, state.worksheet_times, settings.zone
        ),
    )


def assess_lateness(
    choice: Choice,
    due: datetime | None,
    extension: timedelta,
    known_times: KnownTimes,
    settings: Settings,
) -> Lateness:
    """Return how late the chosen attempt was, with a flag for anything that leaves it unclear."""
    attempt = choice.attempt
    deadline = later_by(due, extension, settings.zone) if due else None

    flags = []
    time = known_times.declared.get(attempt.handle) or attempt.time
    if not time:
        from_worksheet = _find_time_of_work(choice, deadline, known_times, settings.zone)
        time = from_worksheet.time
        if from_worksheet.doubt:
            fix = (
                "download both the submissions and the worksheet again, or "
                f"{_how_to_declare_time(attempt)}"
            )
            flags.append(Flag(from_worksheet.doubt, fix, holds_grade=has_late_penalty(settings)))

    if time and deadline:
        lateness = _compare_with_deadline(time, deadline, settings)
    elif attempt.late or _follows_late_attempt(choice):
        lateness = _assess_by_lms_label(attempt, deadline, extension, settings)
    elif deadline:
        lateness = _assess_without_time(attempt, settings)
    else:
        lateness = Lateness()
    return replace(
        lateness,
        time=to_utc(time, settings.zone) if time else None,
        due=deadline,
        flags=flags + lateness.flags,
    )


def _compare_with_deadline(
    time: str | datetime, deadline: datetime, settings: Settings
) -> Lateness:
    """Assess an attempt whose time and deadline are both known."""
    handed_in = to_utc(time, settings.zone)
    is_late = handed_in - deadline > settings.late.grace
    days = days_begun(deadline, handed_in, settings.zone) if is_late else 0

    if has_late_penalty(settings) and not settings.has_zone:
        # The due date was read as UTC, but the instructor may have meant another zone. A time with
        # no offset would move along with the due date, so it cannot become late.
        may_be_late = _has_offset(time) and deadline - handed_in < WIDEST_OFFSET
        if is_late or may_be_late:
            return Lateness(is_late=is_late, days=days, is_settled=False, flags=[NO_ZONE])
    return Lateness(is_late=is_late, days=days)


def _assess_by_lms_label(
    attempt: Attempt, deadline: datetime | None, extension: timedelta, settings: Settings
) -> Lateness:
    """Assess an attempt that the LMS calls late, but whose time or deadline is not known."""
    fix = _how_to_declare_time(attempt)
    if deadline is None:
        fix = f"set a due date, and {fix}"
    if has_late_penalty(settings):
        text = "it is late, but the LMS does not say by how much"
        flag = Flag(text, fix, holds_grade=True, needs_a_fix=True)
        return Lateness(is_late=True, days=None, is_settled=False, flags=[flag])
    if extension:
        flag = Flag("the LMS calls it late, but it may be within its extension", fix)
        return Lateness(is_late=True, days=None, flags=[flag])
    return Lateness(is_late=True, days=None)


def _assess_without_time(attempt: Attempt, settings: Settings) -> Lateness:
    """Assess an attempt that has a deadline, but no time, and that the LMS does not call late."""
    is_known_to_be_on_time = attempt.submitter.source == "canvas"  # It labels every late file.
    has_something_to_lose = has_late_penalty(settings) and has_work(attempt)
    if is_known_to_be_on_time or not has_something_to_lose:
        return Lateness()
    fix = _how_to_declare_time(attempt)
    if attempt.submitter.source == "moodle":
        fix = f"give Moodle's grading worksheet, which has the times, or {fix}"
    text = "nothing says when it was handed in, so its late penalty is not known"
    return Lateness(is_settled=False, flags=[Flag(text, fix, holds_grade=True, needs_a_fix=True)])


def _follows_late_attempt(choice: Choice) -> bool:
    """Return whether the chosen attempt replaces a late one, and may be from another assignment.

    A corrected chapter that comes along with next week's work is in good time for next week, so the
    LMS does not call it late. It is still late for its own week.
    """
    attempt = choice.attempt
    was_graded_with_assignment = any(attempt.downloads.values())
    if was_graded_with_assignment:
        return False
    return any(earlier.late and earlier.upload < attempt.upload for earlier in choice.earlier)


def _find_time_of_work(
    choice: Choice, deadline: datetime | None, known_times: KnownTimes, zone: tzinfo
) -> WorksheetTime:
    """Return the worksheets' time for the work's first copy, and any doubt about its latest."""
    oldest_first = list(reversed(choice.copies)) or [choice.attempt]
    by_attempt = known_times.from_worksheets
    listed = [by_attempt[copy.id] for copy in oldest_first if copy.id in by_attempt]
    if not listed:
        return WorksheetTime()
    doubt = listed[-1].doubt
    if listed[0].time or deadline is None:
        return WorksheetTime(listed[0].time, doubt)

    # The first copy has no time. But if a later copy was on time, then so was the first.
    later_times = [copy.time for copy in listed if copy.time]
    if later_times and to_utc(later_times[0], zone) <= deadline:
        return WorksheetTime(later_times[0], doubt)
    return WorksheetTime(
        doubt="no worksheet that you have given is from the time of this submission"
    )


def _spread_declared_times(attempts: list[Attempt], settings: Settings) -> dict[str, datetime]:
    """Return the times under [handed_in], each also given to the files that came with its file."""
    by_submitter = defaultdict(list)
    for attempt in attempts:
        by_submitter[attempt.submitter.ref].append(attempt)
    declared = dict(settings.handed_in)
    for attempt in attempts:
        time = settings.handed_in.get(attempt.handle)
        if time is None:
            continue
        for other in by_submitter[attempt.submitter.ref]:
            if other.time == attempt.time and came_together(other, attempt):
                declared.setdefault(other.handle, time)
    return declared


def _has_offset(time: str | datetime) -> bool:
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    return time.tzinfo is not None


def _how_to_declare_time(attempt: Attempt) -> str:
    return line_to_add("handed_in", attempt.handle, "YYYY-MM-DDTHH:MM:00") + ", with its time"
