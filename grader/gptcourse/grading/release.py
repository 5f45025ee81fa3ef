"""`gptcourse release`: add chapters and assignments to a course, and zip them for students."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.grading.common.times import format_local_time, to_utc
from gptcourse.grading.config import (
    EARLIEST_YEAR,
    LATEST_YEAR,
    SETTINGS,
    Assignment,
    Settings,
    declare_machines_zone,
    read_due,
    read_settings,
    save_settings,
    toml_string,
    with_assignment,
)
from gptcourse.grading.course import Course, open_course
from gptcourse.grading.grades import refresh_gradebook
from gptcourse.grading.gradescope.packing import write_autograders
from gptcourse.grading.handouts import HANDOUT, HANDOUTS, assignment_zip, write_handouts
from gptcourse.grading.public.files import ChapterFiles
from gptcourse.notebook.cells import Notebook, substance
from gptcourse.notebook.locations import chapter_names
from gptcourse.wording import count_of, list_some
from gptref import CourseError

MAX_FILES_LISTED = 30  # Of one chapter, in the summary.


@dataclass(frozen=True)
class Request:
    """What the instructor has asked to release."""

    chapters: list[str]
    name: str | None  # Of the assignment that they are to be.
    existing: Assignment | None  # That assignment, if course.toml has it already.
    due: datetime | None
    is_refresh: bool  # Nothing was named, so whatever has been released is brought up to date.


def release_chapters(
    folder: Path,
    selection: str | None,
    name: str | None = None,
    due: str | None = None,
    gradescope: bool = False,
) -> list[str]:
    """Release chapters, and return a summary of what was done. No source notebook is replaced.

    With no chapters and no assignment named, it refreshes what has been released.
    """
    settings = read_settings(folder)
    request = _read_request(folder, settings, selection, name, due)
    with open_course(folder, settings) as course:
        released_before = course.handed_out
        course.store_original_points()  # Before an edit can change them.
        if request.is_refresh:
            request = replace(request, chapters=_list_chapters_to_refresh(course))
        dropped = _find_dropped_chapters(course, request)
        edited = _regenerate_edited(course, {*released_before, *request.chapters})

        _store_request(course, request)
        new_zone = _declare_zone_if_needed(course, request)
        course.settings = read_settings(folder)
        course.load_chapters(handing_out=request.chapters)
        _set_due_date(course, request)
        course.store_original_points()  # Of the tests that are new.
        if edited:
            refresh_gradebook(course)
        files = write_handouts(course)

        summary = [_describe_release(request.chapters, released_before, course.handed_out)]
        summary += [f"Your edits to {chapter} are now in the handouts." for chapter in edited]
        summary += _describe_assignment(request, dropped)
        summary += _describe_due_date(course, request, new_zone)
        summary += _describe_files(files)
        summary.append(_describe_handout(course, request))
        summary += write_autograders(course, request.name, request.chapters, gradescope)
    return summary


def _read_request(
    folder: Path, settings: Settings, selection: str | None, name: str | None, due: str | None
) -> Request:
    """Check the command's options, before anything is written."""
    due_time = None if due is None else _parse_due(due)
    existing = None if name is None else settings.find(name)
    if selection is not None:
        chapters = chapter_names(selection)
    elif existing:
        chapters = existing.chapters
    elif name is None and due_time is None:
        return Request(chapters=[], name=None, existing=None, due=None, is_refresh=True)
    else:
        raise CourseError("Say which chapters that is for, as in --chapters 02,03.")

    if name is not None:
        name = existing.name if existing else name.strip()
        # This only tries the change, and raises CourseError if course.toml could not take it.
        with_assignment(folder, name, chapters, due_time)
    return Request(chapters, name, existing, due_time, is_refresh=False)


def _parse_due(text: str) -> datetime:
    try:
        return read_due(text)
    except ValueError:
        raise CourseError(
            f"--due {text!r} is not a time between {EARLIEST_YEAR} and {LATEST_YEAR}. "
            'Write it as "2026-03-01 23:59".'
        ) from None


def _list_chapters_to_refresh(course: Course) -> list[str]:
    """Return the chapters that have gone out, or all for a new course with no assignments."""
    if course.handed_out:
        return course.handed_out
    if course.settings.declared:
        first = course.settings.declared[0].name
        raise CourseError(
            f"Nothing has been released yet. Say what is to go out, as in --assignment "
            f"{toml_string(first)}."
        )
    return chapter_names()


def _find_dropped_chapters(course: Course, request: Request) -> list[str]:
    """Return the chapters that an assignment is about to lose. Refuse if any has been graded."""
    existing = request.existing
    if existing is None:
        return []
    dropped = [chapter for chapter in existing.chapters if chapter not in request.chapters]
    graded = {attempt.chapter for attempt in course.ledger.attempts() if attempt.chapter in dropped}
    if graded:
        raise CourseError(
            f"{toml_string(existing.name)} has been graded with {', '.join(sorted(graded))} in it. "
            f"Choose another name, or if you do mean to change it, edit its chapters in {SETTINGS}."
        )
    return dropped


def _regenerate_edited(course: Course, chapters: set[str]) -> list[str]:
    """Generate again those of some chapters whose source has been edited.

    Returns the ones whose students' notebook has changed. An edit to a hidden test does not.
    """
    changed = []
    for chapter, master in course.masters.items():
        if chapter not in chapters:
            continue
        if chapter in course.chapters.fallen_back:
            raise CourseError(course.chapters.fallen_back[chapter])
        if course.chapters.is_edited(chapter, course.layouts[chapter]):
            course.chapters.generate(chapter)
            regenerated = read_notebook(course.chapters.released(chapter))
            if not _have_same_cells(regenerated, master.notebook):
                changed.append(chapter)
    return changed


def _have_same_cells(one: Notebook, other: Notebook) -> bool:
    return [substance(cell) for cell in one["cells"]] == [
        substance(cell) for cell in other["cells"]
    ]


def _store_request(course: Course, request: Request) -> None:
    """Write the assignment into course.toml. A due date with no assignment goes into the state."""
    course.state.has_released = True
    if request.due and request.name is None:
        for chapter in request.chapters:
            course.state.typed_due_dates[chapter] = request.due.isoformat()
    course.save()
    if request.name is not None:
        text = with_assignment(course.folder, request.name, request.chapters, request.due)
        save_settings(course.folder, text)


def _declare_zone_if_needed(course: Course, request: Request) -> str:
    """Write this machine's time zone into course.toml if a due date needs one. Returns it or ""."""
    has_due_date = request.due or (request.existing and request.existing.due)
    if course.settings.has_zone or not has_due_date:
        return ""
    return declare_machines_zone(course.folder)


def _set_due_date(course: Course, request: Request) -> None:
    """Put --due into the gradebook. It replaces even a date that was since set in nbgrader."""
    if request.due is None:
        return
    due = to_utc(request.due, course.settings.zone)
    for chapter in request.chapters:
        course.gradebook.set_due(course.layouts[chapter], due)


def _describe_release(requested: list[str], before: list[str], after: list[str]) -> str:
    added = [chapter for chapter in after if chapter not in before]
    if not added:
        return "No new chapter was released. The handouts are up to date."
    line = f"Released {count_of(len(added), 'chapter')} ({', '.join(added)})."
    already_there = [chapter for chapter in requested if chapter not in added]
    if already_there:
        line += f" {len(already_there)} had been released before."
    return line


def _describe_assignment(request: Request, dropped: list[str]) -> list[str]:
    if request.name is None:
        return []
    no_longer = f", and no longer {', '.join(dropped)}" if dropped else ""
    return [f"{toml_string(request.name)} is {', '.join(request.chapters)}{no_longer}."]


def _describe_due_date(course: Course, request: Request, new_zone: str) -> list[str]:
    if request.name is None and request.due is None:
        return []
    settings = course.settings
    due = course.layouts[request.chapters[0]].due
    lines = []
    if due:
        time = format_local_time(due, settings.zone).replace("T", " ")
        lines.append(f"Due {time}, {settings.zone}.")
    if new_zone:
        lines.append(
            f"{SETTINGS} had no time zone, so this machine's was written there: `time_zone = "
            f"{toml_string(new_zone)}`. If your class is in another, change it, and release again."
        )
    elif due and not settings.has_zone:
        lines.append(f"This machine's time zone is not known. Please set time_zone in {SETTINGS}.")
    return lines


def _describe_files(files_by_chapter: list[ChapterFiles]) -> list[str]:
    """Say which of the files beside each chapter go out with it, and which stay private."""
    lines = []
    for files in files_by_chapter:
        if files.public:
            names = list_some(list(files.public), MAX_FILES_LISTED)
            lines.append(f"Going out with {files.chapter}: {names}.")
        if files.private:
            names = list_some(list(files.private), MAX_FILES_LISTED)
            lines.append(f"Staying private beside {files.chapter}: {names}.")
    if any(files.private for files in files_by_chapter):
        lines.append(
            "A file goes out only if the students' notebook names it, or if it is listed under "
            f"[files] in {SETTINGS}."
        )
    return lines


def _describe_handout(course: Course, request: Request) -> str:
    """Say which zip the students are to be given."""
    if request.name is not None:
        handout = str(assignment_zip(course, course.settings.named(request.name)))
    elif request.is_refresh and course.settings.declared:
        handout = f"each assignment's zip from {course.folder / HANDOUTS}"
    else:
        handout = str(course.folder / HANDOUT)
    return f"Hand out {handout}, and keep the rest of the folder private."
