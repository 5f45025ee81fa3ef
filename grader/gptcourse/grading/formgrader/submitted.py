"""Placeholders in the course's folder submitted/.

formgrader's lists count the folders in submitted/, and compare the time in each with the
gradebook's. Work from an LMS never passes through there, so each submission gets a folder with
nothing in it but its time. That is written twice: to nbgrader's own file, and to one of ours, by
which the folder is known to be a placeholder. A folder with anything else in it is left alone.
"""

import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from gptcourse.files import write_if_absent, write_whole
from gptcourse.grading.lms.folders import OUR_TIMESTAMP, TIMESTAMP


def write_placeholder(
    directory: CourseDirectory, student: str, chapter: str, time: datetime | None
) -> None:
    """Create or update a submission's placeholder. `time` is in UTC, with no offset."""
    folder = _submitted_folder(directory, student, chapter)
    timestamp = f"{time} UTC".encode() if time else b""
    if not folder.exists():
        write_whole(folder / OUR_TIMESTAMP, timestamp)
    elif not _is_placeholder(folder):
        return
    elif (folder / OUR_TIMESTAMP).read_bytes() != timestamp:
        (folder / TIMESTAMP).unlink(missing_ok=True)
        write_whole(folder / OUR_TIMESTAMP, timestamp)
    if timestamp:
        write_if_absent(folder / TIMESTAMP, timestamp)


def remove_placeholder(directory: CourseDirectory, student: str, chapter: str) -> None:
    """Delete a submission's placeholder, and the student's folder if that leaves it empty."""
    folder = _submitted_folder(directory, student, chapter)
    if folder.is_dir() and _is_placeholder(folder):
        shutil.rmtree(folder)
    with suppress(OSError):
        folder.parent.rmdir()


def _submitted_folder(directory: CourseDirectory, student: str, chapter: str) -> Path:
    return Path(directory.format_path(directory.submitted_directory, student, chapter))


def _is_placeholder(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    return names - {TIMESTAMP} == {OUR_TIMESTAMP}
