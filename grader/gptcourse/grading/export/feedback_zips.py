"""The folder returns/: an assignment's feedback as one zip, for an LMS's bulk upload.

The LMS tells from a file's path in the zip whose it is. Each system in lms/ that has such an upload
gives that path through its `feedback_address`.
"""

import io
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from gptcourse.files import write_if_changed
from gptcourse.grading import lms
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.export.feedback import FeedbackPages
from gptcourse.grading.lms.system import Address, System
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.totals import Total, assignment_total
from gptcourse.grading.students.people import Person

ZIPS_FOLDER = "returns"
READABLE_BY_ALL = 0o644 << 16  # A zip keeps a file's mode in the upper half of its attributes.


@dataclass(frozen=True)
class FeedbackZip:
    """What went into the zip of one assignment for one LMS. With no pages, there is no file."""

    assignment: str
    filename: str
    page_count: int
    left_out: dict[str, list[str]]  # The students' labels, by the reason.
    advice: list[str]  # Sentences about uploading it.


@dataclass
class _Recipients:
    """Who should get a page of one zip, and who cannot."""

    # The members of a group have one path between them.
    by_path: dict[str, list[Person]] = field(default_factory=lambda: defaultdict(list))
    advice_by_path: dict[str, str] = field(default_factory=dict)
    left_out: dict[Person, str] = field(default_factory=dict)  # With the reason.
    is_system_used: bool = False  # Somebody submitted the assignment through this LMS.


def write_feedback_zips(
    course: Course, pages: FeedbackPages, assignments: list[Assignment]
) -> list[FeedbackZip]:
    """Write a zip for each assignment and each LMS that it came through, and delete other zips."""
    folder = course.folder / ZIPS_FOLDER
    systems = [system for system in lms.SYSTEMS if system.feedback_address]
    zips = []
    for assignment in assignments:
        for system in systems:
            recipients = _find_recipients(course, pages, assignment, system)
            if recipients.is_system_used:
                zips.append(_write_zip(folder, pages, assignment, system, recipients))
    written = {folder / feedback_zip.filename for feedback_zip in zips if feedback_zip.page_count}
    _remove_outdated_zips(folder, written)
    return zips


def _find_recipients(
    course: Course, pages: FeedbackPages, assignment: Assignment, system: System
) -> _Recipients:
    """Return the path of each person who has submitted an assignment, or why they are left out."""
    assert system.feedback_address
    source = system.name.lower()
    recipients = _Recipients()
    for person, by_chapter in pages.grades.items():
        grades = [by_chapter[chapter] for chapter in assignment.chapters if chapter in by_chapter]
        attempts = [attempt for grade in grades for attempt in grade.attempts]
        total = assignment_total(by_chapter, assignment.chapters)
        if total is None or not attempts:
            continue

        address = Address()
        through_system = [attempt for attempt in attempts if attempt.submitter.source == source]
        if through_system:
            recipients.is_system_used = True
            address = system.feedback_address(person, through_system, course.state.lms_rows)
        if not address.path:
            recipients.left_out[person] = f"{system.name}'s id for their submission is not known"
            continue

        recipients.by_path[address.path].append(person)
        if reason := address.objection or _explain_not_ready(grades, total):
            recipients.left_out[person] = reason
        elif address.advice:
            recipients.advice_by_path[address.path] = address.advice
    return recipients


def _explain_not_ready(grades: list[Grade], total: Total) -> str:
    """Return why a person's feedback must wait, or "" if it can go."""
    if any(grade.unmarked_count for grade in grades):
        return "they are not marked yet"
    # An unreadable submission has no grade either, but its page tells the student why.
    if total.obstacle and not any(grade.status == "unreadable" for grade in grades):
        return "their grade is not settled"
    return ""


def _write_zip(
    folder: Path,
    pages: FeedbackPages,
    assignment: Assignment,
    system: System,
    recipients: _Recipients,
) -> FeedbackZip:
    """Write the zip of the pages that are ready, if any is, and return what became of everybody."""
    contents = {}
    reasons = dict(recipients.left_out)
    for path, members in recipients.by_path.items():
        # The LMS shows one file to all of a group, so it must be right for every member.
        ready = [member for member in members if member not in reasons]
        if len(ready) < len(members):
            for member in ready:
                reasons[member] = "they would share a page with a member who is left out"
            continue
        addressee = " and ".join(member.name or member.label for member in members)
        versions = {pages.render_assignment(member, assignment, addressee) for member in members}
        if len(versions) > 1:
            for member in members:
                reasons[member] = "their group would share one page, and their marks differ"
            continue
        contents[path] = versions.pop()

    filename = f"{assignment.filename} for {system.name}.zip"
    advice: list[str] = []
    if contents:
        write_if_changed(folder / filename, _make_zip(contents))
        about_pages = [recipients.advice_by_path.get(path, "") for path in contents]
        for sentence in [system.feedback_advice, *about_pages]:
            if sentence and sentence not in advice:
                advice.append(sentence)

    left_out = defaultdict(list)
    for person, reason in reasons.items():
        left_out[reason].append(person.label)
    return FeedbackZip(assignment.name, filename, len(contents), dict(left_out), advice)


def _make_zip(pages_by_path: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, page in sorted(pages_by_path.items()):
            entry = zipfile.ZipInfo(path)  # With no time, the same pages make the same zip.
            entry.external_attr = READABLE_BY_ALL
            archive.writestr(entry, page.encode(errors="replace"), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _remove_outdated_zips(folder: Path, written: set[Path]) -> None:
    """Delete the zips of earlier runs that this run has not written, so that none is uploaded."""
    for system in lms.SYSTEMS:
        for path in set(folder.glob(f"* for {system.name}.zip")) - written:
            # On Windows and macOS, a name that differs only in case is the file just written.
            if not any(path.samefile(current) for current in written):
                path.unlink()
