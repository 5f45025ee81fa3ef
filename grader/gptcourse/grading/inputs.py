"""Reading what `grade` is given, so that bad input is refused before anything is written or run."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gptcourse.grading import lms
from gptcourse.grading.config import Assignment, Settings, read_settings
from gptcourse.grading.course import KEPT_ROSTER, Course, has_records, is_course
from gptcourse.grading.ledger.records import Attempt, Identity
from gptcourse.grading.lms.class_lists import class_list_in, read_class_list
from gptcourse.grading.lms.system import Known, Sheet
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.groups import require_groups
from gptcourse.grading.submissions.download import Download, download_files, read_download
from gptcourse.grading.submissions.expectations import Expectations
from gptcourse.notebook.archives import File
from gptcourse.notebook.locations import chapter_names
from gptref import CourseError


@dataclass(frozen=True)
class Inputs:
    """The files and the names that one run of `grade` was given, read and checked."""

    settings: Settings
    assignment: Assignment | None  # The one that --assignment names.
    regroup: bool
    submissions: Path | None  # The download: a zip or a folder.
    files: list[File]  # In the download.
    roster_file: Path | None  # Only if it was given with this command.
    roster: ClassList | None  # From that file, or else from the copy that the course keeps.
    lms_sheet: Sheet | None  # The LMS's gradebook, which is to be filled in.
    lms_class_list: ClassList | None  # The people in it.

    @property
    def class_lists(self) -> list[ClassList]:
        """The LMS's list and the roster. Where they disagree on a group, the first counts."""
        return [class_list for class_list in (self.lms_class_list, self.roster) if class_list]


def read_inputs(
    folder: Path,
    submissions: Path | None,
    roster_file: Path | None,
    lms_file: Path | None,
    assignment: str | None,
    regroup: bool,
) -> Inputs:
    """Read course.toml and the command's files, and raise CourseError if any cannot be used."""
    if submissions is None and not has_records(folder):
        raise CourseError(f"Nothing has been graded in {folder} yet: give the submissions too.")
    settings = read_settings(folder)
    named_assignment = None if assignment is None else settings.named(assignment)
    roster = _read_roster(folder, roster_file)
    lms_sheet = lms.open_sheet(lms_file) if lms_file else None
    inputs = Inputs(
        settings=settings,
        assignment=named_assignment,
        regroup=regroup,
        submissions=submissions,
        files=download_files(submissions, folder) if submissions else [],
        roster_file=roster_file,
        roster=roster,
        lms_sheet=lms_sheet,
        lms_class_list=class_list_in(lms_sheet) if lms_sheet else None,
    )
    if regroup:
        require_groups(inputs.class_lists, named_assignment)
    return inputs


def read_first_download(folder: Path, inputs: Inputs) -> Download | None:
    """Read the download if the course does not exist yet, and otherwise return None.

    Opening a course creates it, and a download that is refused must not leave one behind.
    """
    if inputs.submissions is None or is_course(folder):
        return None
    known = Known(people=_list_people(inputs), chapters=chapter_names())
    expectations = Expectations(assignment=inputs.assignment, settings=inputs.settings)
    return read_download(inputs.submissions, inputs.files, known, expectations)


def read_later_download(course: Course, inputs: Inputs) -> Download | None:
    """Read the download, if there is one, with the help of all that the course knows already."""
    if inputs.submissions is None:
        return None
    attempts = list(course.ledger.attempts())
    certain = [attempt for attempt in attempts if attempt.downloads and not attempt.is_provisional]
    submitters = [attempt.submitter for attempt in certain]
    known = Known(
        people=submitters + course.state.lms_rows + _list_people(inputs),
        files=[(attempt.submitter, attempt.file) for attempt in certain],
        titles=_list_assignment_titles(course.settings, attempts),
        chapters=chapter_names(),
    )
    has_released = course.state.has_released
    expectations = Expectations(
        masters=course.masters,
        others=course.chapters.read_other_assignments(),
        assignment=inputs.assignment,
        handed_out=course.handed_out if has_released else [],
        has_released=has_released,
        settings=course.settings,
    )
    return read_download(inputs.submissions, inputs.files, known, expectations)


def _read_roster(folder: Path, roster_file: Path | None) -> ClassList | None:
    """Read the roster that was given, or else the copy of the last one, if there is any."""
    if roster_file:
        return read_class_list(roster_file)
    if (folder / KEPT_ROSTER).exists():
        return read_class_list(folder / KEPT_ROSTER)
    return None


def _list_people(inputs: Inputs) -> list[Identity]:
    return [row for class_list in inputs.class_lists for row in class_list.people]


def _list_assignment_titles(settings: Settings, attempts: list[Attempt]) -> list[str]:
    """Return the titles with which Blackboard may begin the name of a file."""
    titles = []
    for assignment in settings.declared:
        titles += [assignment.name, assignment.column]

    # Attempts from a course of format 1 have no download, and their files are TITLE_STUDENT_....
    # That release guessed where the title ended, so trust one only if two files share it.
    counts: Counter[str] = Counter()
    for attempt in attempts:
        if not attempt.downloads:
            path_and_title, _, _ = attempt.file.rpartition(f"_{attempt.submitter.label}_")
            counts[path_and_title] += 1
    for path_and_title, count in counts.items():
        if count > 1:
            titles.append(path_and_title.split("/")[-1])
    return titles
