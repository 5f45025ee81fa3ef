"""Writing the zips that students receive."""

import io
import zipfile

from gptcourse.files import write_if_changed
from gptcourse.grading.course import Course
from gptcourse.grading.public.files import (
    ChapterFiles,
    handout_contents,
    sort_files,
    update_release_folder,
    withdraw_private_files,
)

HANDOUT, HANDOUTS = "handout.zip", "handouts"


def write_handouts(course: Course) -> list[ChapterFiles]:
    """A zip for each assignment, and one of all that has been released. Returns their files."""
    files = {c: sort_files(course.folder, c, course.settings) for c in course.handed_out}
    # This one is made first, since it refuses any clash of names before a zip has been written.
    zips = {course.folder / HANDOUT: handout_contents(list(files.values()))}
    for assignment in course.settings.declared:
        if {*assignment.chapters} <= files.keys():
            path = course.folder / HANDOUTS / f"{assignment.filename}.zip"
            zips[path] = handout_contents([files[chapter] for chapter in assignment.chapters])
    for each in files.values():
        update_release_folder(course.folder, each)
    for chapter in course.masters.keys() - files.keys():  # Graded, but not handed out.
        withdraw_private_files(course.folder, chapter)
    for path, contents in zips.items():
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, file in contents.items():
                archive.write(file, name)
        write_if_changed(path, buffer.getvalue())
    return list(files.values())
