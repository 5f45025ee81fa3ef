"""Noticing a resubmission that may really be part of another week's work.

Students often send last week's chapter along with this week's. If the download was graded with no
--assignment, that cannot be told from a resubmission, so it replaces the earlier attempt.
"""

from datetime import datetime, timedelta

from gptcourse.grading.config import Settings
from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.scoring.attempts import (
    Choice,
    came_together,
    have_same_outcome,
    how_to_ignore,
)
from gptcourse.grading.scoring.grade import Lateness
from gptcourse.grading.scoring.history import History
from gptcourse.grading.scoring.lateness import KnownTimes, assess_lateness


def flag_replacement(
    history: History,
    lateness: Lateness,
    due: datetime | None,
    extension: timedelta,
    known_times: KnownTimes,
    settings: Settings,
) -> Flag | None:
    """Return a flag if a later download that named no assignment has changed the grade."""
    choice = history.choice
    attempt = choice.attempt
    if not choice.earlier or _any_named_assignment(choice.copies):
        return None
    previous = choice.earlier[-1]
    if any(came_together(previous, copy) for copy in choice.copies):
        return None
    was_late = assess_lateness(Choice(previous), due, extension, known_times, settings).is_late
    if was_late == lateness.is_late and have_same_outcome(previous, attempt, settings):
        return None

    download = min(attempt.downloads, default=attempt.handle)
    came_with_other_chapters = not attempt.chapters
    return Flag(
        f"the grade has changed: {attempt.file} replaced an earlier submission",
        f"if that download was another week's, {how_to_ignore(download)}, which sets all of it "
        "aside, and grade it again with --assignment",
        holds_grade=came_with_other_chapters or _any_named_assignment(choice.earlier),
    )


def _any_named_assignment(attempts: list[Attempt]) -> bool:
    """Return whether any of these came in a download that was graded with --assignment."""
    return any(name for attempt in attempts for name in attempt.downloads.values())
