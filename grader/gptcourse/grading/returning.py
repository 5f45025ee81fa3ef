"""An assignment's feedback as one zip, named file by file as an LMS's bulk upload wants it."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

from gptcourse.files import write_if_changed
from gptcourse.grading import lms
from gptcourse.grading.feedback import Feedback
from gptcourse.grading.filling import total_of
from gptcourse.grading.lms.system import System
from gptcourse.grading.notices import some
from gptcourse.grading.people import Person
from gptcourse.grading.scores import Standing, by_person
from gptcourse.grading.settings import Assignment

RETURNS = "returns"


@dataclass
class Returned:
    """What went into one zip."""

    assignment: str
    filename: str
    count: int
    left_out: dict[str, list[str]]  # Students, by reason.

    def __str__(self) -> str:
        lacking = "".join(
            f" Left out, as {why}: {some(who)}." for why, who in self.left_out.items()
        )
        pages = f"{self.count} page{'s' * (self.count != 1)} of feedback"
        return f"{RETURNS}/{self.filename}: {pages}.{lacking}"


def write_returns(feedback: Feedback, assignments: list[Assignment]) -> Iterator[Returned]:
    people, written = by_person(feedback.standings), set()
    folder = feedback.course.folder / RETURNS
    for assignment in assignments:
        for system in (each for each in lms.SYSTEMS if each.feedback_name):
            pages, left_out = _pages(feedback, people, assignment, system)
            path = folder / f"{assignment.filename} for {system.name}.zip"
            if pages:
                write_if_changed(path, _zipped(pages))
                written.add(path)
            if pages or left_out:
                yield Returned(assignment.name, path.name, len(pages), left_out)
    for system in lms.SYSTEMS:
        for stale in {*folder.glob(f"* for {system.name}.zip")} - written:
            if not any(map(stale.samefile, written)):
                stale.unlink()


def _pages(
    feedback: Feedback,
    people: dict[Person, dict[str, Standing]],
    assignment: Assignment,
    system: System,
) -> tuple[dict[str, str], dict[str, list[str]]]:
    assert system.feedback_name
    addressed: dict[str, list[Person]] = {}
    left_out: dict[str, list[str]] = {}
    is_in_use = False
    listed = {person for person in people if any(who.sheet for who in person.identities)}
    for person, own in people.items():
        attempts = [
            a for chapter in assignment.chapters if chapter in own for a in own[chapter].attempts
        ]
        total = total_of(own, assignment.chapters)
        if not (total and attempts):
            continue
        theirs = [each for each in attempts if each.sender.source == system.name.lower()]
        is_in_use |= bool(theirs)
        name = system.feedback_name(person, theirs) if theirs else ""
        is_unreadable = any(own[c].status == "unreadable" for c in assignment.chapters if c in own)
        is_waiting = any(own[c].to_mark for c in assignment.chapters if c in own)
        if name and system.trusts_any_id and listed and person not in listed:
            why = "they are on no class list, and may be a group"
        elif not name:
            why = f"{system.name}'s id for their hand-in is not known"
        elif is_waiting or (total.obstacle and not is_unreadable):
            why = "they are not marked yet" if is_waiting else "their grade is not settled"
        else:
            addressed.setdefault(name, []).append(person)
            continue
        left_out.setdefault(why, []).append(person.label)
    pages = {}
    for name, group in addressed.items():  # Canvas shows one file to all of a group.
        title = " and ".join(each.name or each.label for each in group)
        versions = {feedback.page(people[each], assignment, title) for each in group}
        if len(versions) == 1:
            pages[name] = versions.pop()
        else:
            why = "their group would share one page, and their marks differ"
            left_out.setdefault(why, []).extend(each.label for each in group)
    return (pages, left_out) if is_in_use else ({}, {})


def _zipped(pages: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, page in sorted(pages.items()):
            entry = zipfile.ZipInfo(name)  # With no time, the same pages make the same zip.
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, page.encode(errors="replace"), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
