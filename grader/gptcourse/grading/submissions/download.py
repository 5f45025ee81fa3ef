"""Reading a download, or a folder, into attempts: who handed in which chapter, and when."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from gptcourse.grading import lms
from gptcourse.grading.lms import folders
from gptcourse.grading.lms.system import Known, Origin, Origins
from gptcourse.grading.submissions.copies import (
    drop_spare_copies,
    refuse_a_class_in_one_folder,
)
from gptcourse.grading.submissions.expectations import Expectations
from gptcourse.grading.submissions.jobs import attach_jobs
from gptcourse.grading.submissions.reading import read_file
from gptcourse.grading.submissions.selection import find_scope, select_files
from gptcourse.grading.submissions.side_files import attach_side_files
from gptcourse.grading.submissions.submitted_file import NotGraded, SubmittedFile
from gptcourse.hashing import digest
from gptcourse.notebook import archives
from gptcourse.notebook.archives import File, Unreadable
from gptcourse.notebook.opening import CLUTTER
from gptref import CourseError

WHAT_TO_GIVE = "Give the LMS's own download, or a folder with a sub-folder for each student."
ID_LENGTH = 8  # Of a download's id and an attempt's. Instructors copy them into course.toml.


@dataclass
class Download:
    """What a download holds. An unreadable file may be in both of its lists of files."""

    system: str  # The name of the LMS that it comes from.
    id: str = ""
    files_to_grade: list[SubmittedFile] = field(default_factory=list)
    not_graded: NotGraded = field(default_factory=list)
    off_topic: list[str] = field(default_factory=list)  # Who handed in only other chapters.


def read_download(
    source: Path, files: list[File], known: Known, expected: Expectations
) -> Download:
    """Sort a download's files into those to grade, and those that are not graded, with the reason.

    Nothing is written and no student's code runs. `source` is only named in error messages.
    """
    # Work out which LMS named the files, and so whose each one is.
    files = folders.without_our_timestamps(files)
    system, origins = lms.recognise([file for file in files if not file.is_clutter], known)
    download = Download(system.name)

    # Open each file, and tell which chapter it is.
    bundles = _read_bundles(files, origins, expected, download.not_graded)
    if not bundles:
        raise CourseError(f"Found no student's work in {source}. {WHAT_TO_GIVE}")

    # Give each notebook the files that came with it, and then make its job.
    for bundle in bundles:
        attach_side_files(bundle, expected, download.not_graded)
        attach_jobs(bundle)

    # Set aside the backups and solved notebooks that came along.
    bundles = [drop_spare_copies(bundle, download.not_graded) for bundle in bundles]
    all_files = [submitted for bundle in bundles for submitted in bundle]
    refuse_a_class_in_one_folder(source, all_files, known)

    # Work out which chapters the download is for, and keep only those.
    scope = find_scope(source, all_files, expected)
    for bundle in bundles:
        selected = select_files(bundle, scope, expected, download.not_graded)
        notebooks = [submitted for submitted in bundle if submitted.is_notebook]
        if notebooks and not selected:
            download.off_topic.append(notebooks[0].attempt.submitter.label)
        download.files_to_grade += _identify_attempts(selected, download.not_graded)

    _identify_download(download, expected)
    return download


def download_files(source: Path, course: Path) -> list[File]:
    """List the files in a folder or a zip. The course's own folder is skipped if it is inside."""
    try:
        if source.is_dir():
            return list(archives.folder_files(source, leave_out=course.resolve()))
        return archives.zip_files(source, archives.DOWNLOAD)
    except Unreadable as reason:
        raise CourseError(f"Cannot grade {source}: {reason}. {WHAT_TO_GIVE}") from None


def _read_bundles(
    files: list[File], origins: Origins, expected: Expectations, not_graded: NotGraded
) -> list[list[SubmittedFile]]:
    """Read every file that is somebody's. Return a bundle for each submitter: all their files."""
    bundles: dict[str, list[SubmittedFile]] = defaultdict(list)
    for file in files:
        origin = origins.get(file, "whose it is cannot be told from its name")
        if isinstance(origin, Origin):
            bundles[origin.submitter.ref] += read_file(file, origin, expected, not_graded)
        elif file.is_clutter:
            not_graded.append((file.label, CLUTTER))
        else:
            not_graded.append((file.label, origin))
    return list(bundles.values())


def _identify_attempts(files: list[SubmittedFile], not_graded: NotGraded) -> list[SubmittedFile]:
    """Give each attempt an id, and return the files without those that repeat an earlier one.

    The same upload gets the same id in every download, so it is recognised when it comes again.
    """
    files_by_id: dict[str, SubmittedFile] = {}
    for submitted in files:
        attempt = submitted.attempt
        when: tuple[object, ...]
        if attempt.time or attempt.upload:
            when = (attempt.time, attempt.upload, attempt.late)
        else:  # The LMS does not say when it was uploaded, so the file's own time has to do.
            when = (attempt.modified, attempt.late)
        long_id = digest(attempt.submitter.ref, attempt.chapter, attempt.content_id, when)
        attempt.id = long_id[:ID_LENGTH]

        first = files_by_id.setdefault(attempt.id, submitted)
        if first is not submitted and submitted.is_notebook:
            not_graded.append((attempt.file, f"it is the same as {first.attempt.file}"))
    return list(files_by_id.values())


def _identify_download(download: Download, expected: Expectations) -> None:
    """Give the download an id made from its files, and record that id in each of its attempts."""
    assignment_name = expected.assignment.name if expected.assignment else ""
    attempts = [submitted.attempt for submitted in download.files_to_grade]
    contents = sorted((attempt.file, attempt.content_id) for attempt in attempts)
    download.id = digest(assignment_name, contents)[:ID_LENGTH]
    for attempt in attempts:
        attempt.downloads = {download.id: assignment_name}
