"""The flags for what the Status column of Moodle's grading worksheet says of a submission."""

from datetime import timedelta

from gptcourse.grading.config import SETTINGS, Settings, toml_string
from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring.attempts import how_to_ignore
from gptcourse.grading.scoring.grade import Lateness
from gptcourse.grading.scoring.history import History
from gptcourse.grading.scoring.late_penalty import has_late_penalty
from gptcourse.grading.scoring.moodle_times import find_worksheet_rows
from gptcourse.grading.students.people import People


def flag_moodle_status(
    history: History,
    lateness: Lateness,
    extension: timedelta,
    statuses: dict[str, str],
    people: People,
    settings: Settings,
) -> list[Flag]:
    """Return flags for a draft, and for late work that may have an extension in Moodle alone.

    `statuses` has, by a worksheet's row, any of the words "draft", "extension" and "unknown".
    """
    attempt = history.attempt
    if attempt.submitter.source != "moodle" or not history.was_run:
        return []
    status = " ".join(statuses.get(row, "") for row in find_worksheet_rows([attempt], people))

    flags = []
    if "draft" in status:
        text = "Moodle says that it is a draft, which the student has not submitted"
        fix = f"if it is not to count, {how_to_ignore(attempt.handle)}"
        flags.append(Flag(text, fix, holds_grade=True))
    if lateness.is_late and not extension:
        if "extension" in status:
            text = "Moodle says that an extension was granted, and the course does not have it"
            flags.append(_ask_for_extension(text, history, settings))
        elif "unknown" in status:
            text = "its status in Moodle could not be read, and may be that of an extension"
            flags.append(_ask_for_extension(text, history, settings))
    return flags


def _ask_for_extension(text: str, history: History, settings: Settings) -> Flag:
    """Return a flag with this text, whose fix is to declare the extension in course.toml."""
    assignment = settings.assignment_of(history.chapter).name
    fix = (
        f"give its days under [assignments.{toml_string(assignment)}] in {SETTINGS}, as in "
        f"`extensions = {{ {toml_string(history.person.label)} = 2 }}`"
    )
    return Flag(text, fix, holds_grade=has_late_penalty(settings))
