"""`gptcourse release`: adding chapters and assignments to a course, and zipping them."""

import io
import zipfile
from datetime import datetime
from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.files import write_if_changed
from gptcourse.grading.autograder.packing import write_autograders
from gptcourse.grading.course import Course, open_course
from gptcourse.grading.deriving import refresh
from gptcourse.grading.settings import (
    SETTINGS,
    quoted,
    read_due,
    read_settings,
    save_settings,
    with_assignment,
)
from gptcourse.grading.times import by_the_clock, instant
from gptcourse.notebooks import chapter_names
from gptcourse.stamps import substance
from gptref import CourseError

HANDOUT, HANDOUTS = "handout.zip", "handouts"


def release(
    folder: Path,
    selection: str | None,
    name: str | None = None,
    due: str | None = None,
    gradescope: bool = False,
) -> list[str]:
    """Release chapters, and return what was done. No source is replaced."""
    settings, time = read_settings(folder), _due(due)
    known = settings.find(name) if name is not None else None
    if selection is None and not known and (name is not None or time):
        raise CourseError("Say which chapters that is for, as in --chapters 02,03.")
    chapters = known.chapters if known and selection is None else chapter_names(selection)
    declared = ""
    if name is not None:
        name = known.name if known else name.strip()
        declared = with_assignment(folder, name, chapters, time)
    with open_course(folder, settings) as course:
        before = course.handed_out
        dropped = (
            [chapter for chapter in known.chapters if chapter not in chapters] if known else []
        )
        if graded := sorted({attempt.chapter for attempt in course.ledger.attempts()} & {*dropped}):
            raise CourseError(
                f"{quoted(name or '')} has been graded with {', '.join(graded)} in it. Choose "
                f"another name, or if you do mean to change it, edit its chapters in {SETTINGS}."
            )
        updated = _regenerate_edited(
            course, [c for c in course.masters if c in {*before, *chapters}]
        )
        course.memory.has_released = True
        course.save()
        if declared:
            save_settings(folder, declared)
            course.settings = read_settings(folder)
        course.load(handing_out=chapters)
        for chapter in chapters if time else ():
            course.gradebook.set_due(course.layouts[chapter], instant(time or "", settings.zone))
        write_handouts(course)
        if updated:
            refresh(course)
        added = [chapter for chapter in course.handed_out if chapter not in before]
        there = len([chapter for chapter in chapters if chapter not in added])
        listed = f" ({', '.join(added)})" if added else ""
        summary = [
            f"Released {len(added)} chapter{'s' * (len(added) != 1)}{listed}; {there} were there."
        ]
        summary += [f"Your edits to {chapter} are now in the handouts." for chapter in updated]
        handout = folder / HANDOUT
        if name:
            assignment = course.settings.named(name)
            handout = folder / HANDOUTS / f"{assignment.filename}.zip"
            no_longer = f", and no longer {', '.join(dropped)}" if dropped else ""
            summary.append(f"{quoted(name)} is {', '.join(chapters)}{no_longer}.")
        if (name or time) and (set_due := course.layouts[chapters[0]].due):
            clock = by_the_clock(set_due, settings.zone).replace("T", " ")
            hint = (
                ""
                if settings.has_zone
                else f". If your zone is another, set time_zone in {SETTINGS}"
            )
            hint += ", and give --due again" * bool(hint and not name)
            summary.append(f"Due {clock}, {settings.zone}{hint}.")
        summary.append(f"Hand out {handout}, and keep the rest of the folder private.")
        summary += write_autograders(course, name, chapters, gradescope)
    return summary


def _due(text: str | None) -> datetime | None:
    try:
        return None if text is None else read_due(text)
    except ValueError:
        raise CourseError(
            f'--due {text!r} is not a time. Write it as "2026-03-01 23:59".'
        ) from None


def _regenerate_edited(course: Course, chapters: list[str]) -> list[str]:
    """Returns the chapters that now differ from what last went out."""
    updated = []
    for chapter in chapters:
        if chapter in course.chapters.fallen_back:
            raise CourseError(course.chapters.fallen_back[chapter])
        master = course.masters[chapter]
        if course.chapters.is_edited(chapter, course.layouts[chapter]):
            course.chapters.generate(chapter)
            cells = read_notebook(course.chapters.released(chapter))["cells"]
            if list(map(substance, cells)) != list(map(substance, master.notebook["cells"])):
                updated.append(chapter)
    return updated


def write_handouts(course: Course) -> None:
    """A zip for each assignment, and one of all that has been released."""
    zips = {course.folder / HANDOUT: course.handed_out}
    for assignment in course.settings.declared:
        if {*assignment.chapters} <= {*course.handed_out}:
            zips[course.folder / HANDOUTS / f"{assignment.filename}.zip"] = assignment.chapters
    for path, chapters in zips.items():
        # Side by side, so that a chapter finds the answers in the earlier ones.
        files = {f"{chapter}.ipynb": course.chapters.released(chapter) for chapter in chapters}
        files |= {
            name: file for chapter in chapters for name, file in course.chapters.data(chapter)
        }
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, file in files.items():
                archive.write(file, name)
        write_if_changed(path, buffer.getvalue())
