"""What must be known about formats 1 and 2 while the ledger is loading.

The rest of the code for older formats is in migrations/, which the ledger cannot import.
"""

from typing import Any

from gptcourse.grading.common.file_names import student_id
from gptcourse.grading.ledger.paths import record_filename
from gptcourse.grading.ledger.records import Record


def format_1_record_name(stored: dict[str, Any]) -> str:
    """Return the path below records/ at which format 1 kept a record."""
    return f"{student_id(stored['student'])}/{record_filename(stored['chapter'])}"


def upgrade_format_2_record(record: Record) -> None:
    """Make the flags of a record's results private.

    Format 2 kept suspicions among a result's other flags, so none is known to be fit for a student.
    """
    for attempt in record.attempts:
        if attempt.result:
            attempt.result.private_flags = attempt.result.flags
            attempt.result.flags = []
