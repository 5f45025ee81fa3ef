"""`gptcourse release`: adding chapters and assignments to a course, and zipping them."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.grading.common.times import format_local_time, to_utc
from gptcourse.grading.config import (
    EARLIEST_YEAR,
    LATEST_YEAR,
    SETTINGS,
    Assignment,
    declare_machines_zone,
    read_due,
    read_settings,
    save_settings,
    toml_string,
    with_assignment,
)
from gptcourse.grading.course import Course, open_course
from gptcourse.grading.grades import refresh
from gptcourse.grading.gradescope.packing import write_autograders
from gptcourse.grading.handouts import HANDOUT, HANDOUTS, write_handouts
from gptcourse.grading.public.files import ChapterFiles
from gptcourse.notebook.cells import substance
from gptcourse.notebook.locations import chapter_names
from gptcourse.wording import list_some
from gptref import CourseError

MOST_FILES = 30  # Of one chapter, in the summary.


def release_chapters(
    folder: Path,
    selection: str | None,
    name: str | None = None,
    due: str | None = None,
    gradescope: bool = False,
) -> list[str]:
    """Release chapters, and return what was done. No source is replaced.

    With no chapters and no assignment named, it refreshes what has been released.
    """
    settings, time = read_settings(folder), _due(due)
    known = settings.find(name) if name is not None else None
    if selection is None and not known and (name is not None or time):
        raise CourseError("Say which chapters that is for, as in --chapters 02,03.")
    chapters = known.chapters if known and selection is None else chapter_names(selection)
    if name is not None:
        name = known.name if known else name.strip()
        with_assignment(folder, name, chapters, time)  # To refuse it before anything is written.
    with open_course(folder, settings) as course:
        before = course.handed_out
        course.remember_points()  # Before any edit changes them.
        if selection is None and name is None:
            chapters = _chapters_to_refresh(course)
        dropped = _dropped_chapters(course, known, chapters)
        updated = _regenerate_edited(
            course, [c for c in course.masters if c in {*before, *chapters}]
        )
        course.state.has_released = True
        if time and name is None:
            course.state.typed_due_dates |= dict.fromkeys(chapters, time.isoformat())
        course.save()
        if name is not None:
            save_settings(folder, with_assignment(folder, name, chapters, time))
        needs_a_zone = not settings.has_zone and (time or (known and known.due))
        new_zone = declare_machines_zone(folder) if needs_a_zone else ""
        course.settings = read_settings(folder)
        course.load(handing_out=chapters)
        if time:
            for chapter in chapters:
                moment = to_utc(time, course.settings.zone)
                course.gradebook.set_due(course.layouts[chapter], moment)
        course.remember_points()
        if updated:
            refresh(course)
        files = write_handouts(course)
        summary = [_what_was_added(chapters, before, course.handed_out)]
        summary += [f"Your edits to {chapter} are now in the handouts." for chapter in updated]
        handout: Path | str = folder / HANDOUT
        if selection is None and course.settings.declared:
            handout = f"each assignment's zip from {folder / HANDOUTS}"
        if name:
            handout = folder / HANDOUTS / f"{course.settings.named(name).filename}.zip"
            no_longer = f", and no longer {', '.join(dropped)}" if dropped else ""
            summary.append(f"{toml_string(name)} is {', '.join(chapters)}{no_longer}.")
        if name or time:
            summary += _when_it_is_due(course, chapters[0], new_zone)
        summary += _which_files_go_out(files)
        summary.append(f"Hand out {handout}, and keep the rest of the folder private.")
        summary += write_autograders(course, name, chapters, gradescope)
    return summary


def _due(text: str | None) -> datetime | None:
    try:
        return None if text is None else read_due(text)
    except ValueError:
        raise CourseError(
            f"--due {text!r} is not a time between {EARLIEST_YEAR} and {LATEST_YEAR}. "
            'Write it as "2026-03-01 23:59".'
        ) from None


def _chapters_to_refresh(course: Course) -> list[str]:
    """Those that have gone out. A new course that declares no assignments gets every chapter."""
    if course.handed_out:
        return course.handed_out
    if course.settings.declared:
        first = course.settings.declared[0].name
        raise CourseError(
            f"Nothing has been released yet. Say what is to go out, as in --assignment "
            f"{toml_string(first)}."
        )
    return chapter_names()


def _dropped_chapters(course: Course, known: Assignment | None, chapters: list[str]) -> list[str]:
    """The chapters that an assignment is about to lose. It may not lose one that is graded."""
    if known is None:
        return []
    dropped = [chapter for chapter in known.chapters if chapter not in chapters]
    if graded := sorted({attempt.chapter for attempt in course.ledger.attempts()} & {*dropped}):
        raise CourseError(
            f"{toml_string(known.name)} has been graded with {', '.join(graded)} in it. Choose "
            f"another name, or if you do mean to change it, edit its chapters in {SETTINGS}."
        )
    return dropped


def _what_was_added(chapters: list[str], before: list[str], after: list[str]) -> str:
    added = [chapter for chapter in after if chapter not in before]
    there = len([chapter for chapter in chapters if chapter not in added])
    count = "1 chapter" if len(added) == 1 else f"{len(added)} chapters"
    listed = f" ({', '.join(added)})" if added else ""
    if not added:
        return "No new chapter was released. The handouts are up to date."
    return f"Released {count}{listed}." + (f" {there} had been released before." if there else "")


def _when_it_is_due(course: Course, chapter: str, new_zone: str) -> Iterator[str]:
    settings = course.settings
    if due := course.layouts[chapter].due:
        yield f"Due {format_local_time(due, settings.zone).replace('T', ' ')}, {settings.zone}."
    if new_zone:
        yield (
            f"{SETTINGS} had no time zone, so this machine's was written there: `time_zone = "
            f"{toml_string(new_zone)}`. If your class is in another, change it, and release again."
        )
    elif due and not settings.has_zone:
        yield f"This machine's time zone is not known. Please set time_zone in {SETTINGS}."


def _which_files_go_out(chapters: list[ChapterFiles]) -> Iterator[str]:
    for each in chapters:
        if each.public:
            yield f"Going out with {each.chapter}: {list_some(list(each.public), MOST_FILES)}."
        if each.private:
            names = list_some(list(each.private), MOST_FILES)
            yield f"Staying private beside {each.chapter}: {names}."
    if any(each.private for each in chapters):
        yield (
            "A file goes out only if the students' notebook names it, or if it is listed under "
            f"[files] in {SETTINGS}."
        )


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
