"""Writing the zips that students receive. Which files may go into them is decided in public/."""

import io
import zipfile
from pathlib import Path

from gptcourse.files import write_if_changed
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.public.files import (
    ChapterFiles,
    handout_contents,
    sort_files,
    update_release_folder,
    withdraw_private_files,
)

HANDOUT = "handout.zip"  # Every chapter that has been released.
HANDOUTS = "handouts"  # A folder, with a zip for each assignment.


def write_handouts(course: Course) -> list[ChapterFiles]:
    """Write a zip of all that has been released, and one for each fully released assignment.

    It also brings nbgrader's release/ folder into line. Returns each chapter's files.
    """
    files_by_chapter = {
        chapter: sort_files(course.folder, chapter, course.settings)
        for chapter in course.handed_out
    }
    all_files = list(files_by_chapter.values())

    # Every zip is planned before any is written, since planning refuses a clash of names.
    zips = {course.folder / HANDOUT: handout_contents(all_files)}
    for assignment in course.settings.declared:
        if all(chapter in files_by_chapter for chapter in assignment.chapters):
            assigned_files = [files_by_chapter[chapter] for chapter in assignment.chapters]
            zips[assignment_zip(course, assignment)] = handout_contents(assigned_files)

    for files in all_files:
        update_release_folder(course.folder, files)
    for chapter in course.masters:
        if chapter not in files_by_chapter:  # It has been graded, but not handed out.
            withdraw_private_files(course.folder, chapter)
    for path, contents in zips.items():
        write_if_changed(path, _make_zip(contents))
    return all_files


def assignment_zip(course: Course, assignment: Assignment) -> Path:
    """Return the path of an assignment's handout."""
    return course.folder / HANDOUTS / f"{assignment.filename}.zip"


def _make_zip(contents: dict[str, Path]) -> bytes:
    """Return a zip of some files, which are given by the names that they are to have in it."""
    buffer = io.BytesIO()
    # Without strict timestamps, a file that is dated before 1980 is no error.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in contents.items():
            archive.write(path, name)
    return buffer.getvalue()
