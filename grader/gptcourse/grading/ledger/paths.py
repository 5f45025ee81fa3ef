"""Where the ledger's files are, below the course's folder records/.

course.json                                     the `CourseState`
canvas-106-1a2b3c4d/02_layernorm.json           a `Record`, in its submitter's folder
canvas-106-1a2b3c4d/9f8e7d6c5b4a3210.cells      the notebook of an attempt, without outputs
canvas-106-1a2b3c4d/02_layernorm.damaged        a damaged record that has been replaced
"""

import re
from functools import cache

from gptcourse.grading.ledger.records import Attempt
from gptcourse.hashing import digest

RECORD_FILENAME = re.compile(r"\w+\.json")
NOTEBOOK_FILENAME = re.compile(r"\w+\.cells")
DAMAGED_FILENAME = re.compile(r"\w+\.damaged")
LONGEST_READABLE_PART = 30
DIGEST_LENGTH = 8


def record_name(submitter: str, chapter: str) -> str:
    """Return the path of a record's file, below records/."""
    return f"{_folder_name(submitter)}/{record_filename(chapter)}"


def record_filename(chapter: str) -> str:
    """Return the name of a record's file. Files of no known chapter have a record too."""
    return f"{chapter or 'unknown'}.json"


def notebook_name(attempt: Attempt) -> str:
    """Return the path of the copy of an attempt's notebook, below records/."""
    return f"{_folder_name(attempt.submitter.ref)}/{attempt.content_id}.cells"


@cache
def _folder_name(submitter: str) -> str:
    """Return the folder for a submitter's ref: "canvas:106" -> "canvas-106-" and a digest.

    The digest keeps apart refs that a file system would take for the same, such as "Bo" and "bo".
    """
    readable = re.sub(r"[^A-Za-z0-9]+", "-", submitter)[:LONGEST_READABLE_PART].strip("-")
    return f"{readable}-{digest(submitter)[:DIGEST_LENGTH]}"
