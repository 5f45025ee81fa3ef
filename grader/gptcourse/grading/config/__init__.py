"""course.toml, in which an instructor declares assignments, the late policy and partial credit.

- settings.py has a class for each table of the file. A new setting is one new field there.
- validation.py has the types of those fields, and words the message for a wrong value.
- file.py reads, creates and edits the file. Its template shows each setting as a comment.
- typed_times.py parses a time as a person types it.
- snippets.py writes bits of TOML for messages to quote.
"""

from gptcourse.grading.config.file import (
    begin_settings,
    declare_machines_zone,
    read_settings,
    save_settings,
    with_assignment,
)
from gptcourse.grading.config.settings import (
    EARN_NOTHING,
    Allowance,
    Assignment,
    Credit,
    Late,
    Settings,
)
from gptcourse.grading.config.snippets import SETTINGS, line_to_add, toml_string
from gptcourse.grading.config.typed_times import EARLIEST_YEAR, LATEST_YEAR, read_due

__all__ = [
    "EARLIEST_YEAR",
    "EARN_NOTHING",
    "LATEST_YEAR",
    "SETTINGS",
    "Allowance",
    "Assignment",
    "Credit",
    "Late",
    "Settings",
    "begin_settings",
    "declare_machines_zone",
    "line_to_add",
    "read_due",
    "read_settings",
    "save_settings",
    "toml_string",
    "with_assignment",
]
