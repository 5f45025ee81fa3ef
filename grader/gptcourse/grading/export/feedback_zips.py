"""An assignment's feedback as one zip, named file by file as an LMS's bulk upload wants it."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field

from gptcourse.files import write_if_changed
from gptcourse.grading import lms
from gptcourse.grading.config import Assignment
from gptcourse.grading.export.feedback import Feedback
from gptcourse.grading.lms.system import Address, System
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.scoring.totals import Total, assignment_total
from gptcourse.grading.students.people import Person
from gptcourse.wording import list_some

RETURNS = "returns"


@dataclass
class Returned:
    """What went into one zip."""

    assignment: str
    filename: str
    count: int
    left_out: dict[str, list[str]]  # Students, by reason.
    advice: list[str] = field(default_factory=list)  # Sentences about uploading it.

    def __str__(self) -> str:
        lacking = "".join(
            f" Left out, as {why}: {list_some(who)}." for why, who in self.left_out.items()
        )
        if not self.count:
            return f"No feedback on {self.assignment} is ready to upload.{lacking}"
        pages = f"{self.count} page{'s' * (self.count != 1)} of feedback"
        return " ".join([f"{RETURNS}/{self.filename}: {pages}.{lacking}", *self.advice])


def write_returns(feedback: Feedback, assignments: list[Assignment]) -> Iterator[Returned]:
    people, written = group_by_person(feedback.grades), set()
    folder = feedback.course.folder / RETURNS
    for assignment in assignments:
        for system in (each for each in lms.SYSTEMS if each.feedback_address):
            pages, left_out, advice = _pages(feedback, people, assignment, system)
            path = folder / f"{assignment.filename} for {system.name}.zip"
            if pages:
                write_if_changed(path, _zipped(pages))
                written.add(path)
            if pages or left_out:
                yield Returned(assignment.name, path.name, len(pages), left_out, advice)
    for system in lms.SYSTEMS:
        for stale in {*folder.glob(f"* for {system.name}.zip")} - written:
            if not any(map(stale.samefile, written)):
                stale.unlink()


def _pages(
    feedback: Feedback,
    people: dict[Person, dict[str, Grade]],
    assignment: Assignment,
    system: System,
) -> tuple[dict[str, str], dict[str, list[str]], list[str]]:
    """The pages by their paths in the zip, the students who are left out, and any advice."""
    assert system.feedback_address
    addressed: dict[str, list[Person]] = {}  # By path.
    advice_by_path: dict[str, str] = {}
    reasons: dict[Person, str] = {}  # Why each is left out.
    is_in_use = False
    for person, own in people.items():
        grades = [own[chapter] for chapter in assignment.chapters if chapter in own]
        attempts = [attempt for each in grades for attempt in each.attempts]
        total = assignment_total(own, assignment.chapters)
        if not (total and attempts):
            continue
        address = Address()
        if theirs := [each for each in attempts if each.submitter.source == system.name.lower()]:
            is_in_use = True
            address = system.feedback_address(person, theirs, feedback.course.state.lms_rows)
        if not address.path:
            reasons[person] = f"{system.name}'s id for their hand-in is not known"
            continue
        addressed.setdefault(address.path, []).append(person)
        if reason := address.objection or _why_not_ready(grades, total):
            reasons[person] = reason
        elif address.advice:
            advice_by_path[address.path] = address.advice
    if not is_in_use:
        return {}, {}, []

    pages = {}
    for path, group in addressed.items():
        # The LMS shows one file to all of a group, so it must be right for every member.
        title = " and ".join(each.name or each.label for each in group)
        ready = [each for each in group if each not in reasons]
        versions = {feedback.page(people[each], assignment, title) for each in ready}
        if len(ready) < len(group):
            reasons |= dict.fromkeys(ready, "they would share a page with a member who is left out")
        elif len(versions) > 1:
            reason = "their group would share one page, and their marks differ"
            reasons |= dict.fromkeys(group, reason)
        else:
            pages[path] = versions.pop()

    left_out: dict[str, list[str]] = {}
    for person, reason in reasons.items():
        left_out.setdefault(reason, []).append(person.label)
    advice = [system.feedback_advice, *map(advice_by_path.get, pages)] if pages else []
    return pages, left_out, list(dict.fromkeys(filter(None, advice)))


def _why_not_ready(grades: list[Grade], total: Total) -> str:
    if any(each.unmarked_count for each in grades):
        return "they are not marked yet"
    # An unreadable hand-in has no grade either, but its page tells the student why.
    if total.obstacle and not any(each.status == "unreadable" for each in grades):
        return "their grade is not settled"
    return ""


def _zipped(pages: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, page in sorted(pages.items()):
            entry = zipfile.ZipInfo(name)  # With no time, the same pages make the same zip.
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, page.encode(errors="replace"), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
