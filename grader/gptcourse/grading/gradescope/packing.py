"""Writing the autograders' zips in a course folder, and keeping them up to date."""

import zipfile
from pathlib import Path

from gptcourse.files import write_if_changed
from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.gradescope.archive import (
    CREDIT_FILE,
    WARNING,
    extract_credit_table,
    make_archive,
)
from gptcourse.grading.gradescope.plan import PLAN_FILE, Plan, decode_assignment, make_plan
from gptcourse.grading.nbgrader_config import grading_seed

ZIPS_FOLDER = "gradescope-private"


def write_autograders(
    course: Course, name: str | None, chapters: list[str], is_wanted: bool
) -> list[str]:
    """Refresh every zip that the course has, and return what the instructor should do next.

    If `is_wanted`, also write one for these chapters. `name` is their assignment's, if any.
    """
    assignment = Assignment(name or _name_by_chapters(chapters), chapters)
    path = course.folder / ZIPS_FOLDER / f"{assignment.filename} autograder.zip"
    advice = []
    for existing in _find_zips(course.folder):
        if not (is_wanted and existing == path):
            advice += _refresh_zip(course, existing)
    if is_wanted:
        advice += _write_zip(course, path, assignment)
    return advice


def find_zips_with_old_credit(course_folder: Path) -> list[Path]:
    """Return the zips that were written before the last change to [credit] in course.toml."""
    outdated = []
    for path in _find_zips(course_folder):
        try:
            with zipfile.ZipFile(path) as archive:
                credit_table = archive.read(CREDIT_FILE)
        except (zipfile.BadZipFile, KeyError):
            continue  # It is damaged, or is not one of ours.
        if credit_table != extract_credit_table(course_folder):
            outdated.append(path)
    return outdated


def _find_zips(course_folder: Path) -> list[Path]:
    return sorted(course_folder.glob(f"{ZIPS_FOLDER}/*autograder.zip"))


def _name_by_chapters(chapters: list[str]) -> str:
    """Return a name for chapters that are no assignment, such as "chapters 02,03"."""
    noun = "chapters" if len(chapters) > 1 else "chapter"
    numbers = ",".join(chapter[:2] for chapter in chapters)
    return f"{noun} {numbers}"


def _write_zip(course: Course, path: Path, assignment: Assignment) -> list[str]:
    """Write the zip that the instructor has asked for, and return what to do with it."""
    plan = _plan_assignment(course, assignment)
    existed = path.exists()
    has_changed = write_if_changed(path, make_archive(course.folder, plan))
    if existed and has_changed:
        return [_advise_new_upload(path, plan), WARNING]
    return [*_advise_first_upload(path, plan), WARNING]


def _refresh_zip(course: Course, path: Path) -> list[str]:
    """Write an earlier zip again, and return what to do about it, if anything."""
    assignment = _read_assignment(course, path)
    if assignment is None:
        return [f"{path} cannot be brought up to date: delete it, and add --gradescope."]
    plan = _plan_assignment(course, assignment)
    if write_if_changed(path, make_archive(course.folder, plan)):
        return [_advise_new_upload(path, plan)]
    return []


def _read_assignment(course: Course, path: Path) -> Assignment | None:
    """Return the assignment that a zip is for, with the chapters that course.toml gives it now.

    The result is None if the zip is damaged, or the course lacks one of those chapters.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            stored = decode_assignment(archive.read(PLAN_FILE))
        assignment = course.settings.find(stored.name) or stored
    except Exception:  # Damage shows as whatever error the decoder that meets it has.
        return None
    if any(chapter not in course.masters for chapter in assignment.chapters):
        return None
    return assignment


def _plan_assignment(course: Course, assignment: Assignment) -> Plan:
    return make_plan(assignment, grading_seed(course.folder), course.masters, course.layouts)


def _advise_first_upload(path: Path, plan: Plan) -> list[str]:
    points = f"{format_number(plan.points(is_manual=False))} autograder points"
    if manual_points := plan.points(is_manual=True):
        points += f", and {format_number(manual_points)} more by manual grading if you mark there"
    return [
        f"In Gradescope, make a programming assignment with {points}.",
        f"Upload {path} under Configure Autograder. In its settings, allow 3 GB and 20 minutes.",
    ]


def _advise_new_upload(path: Path, plan: Plan) -> str:
    points = format_number(plan.points(is_manual=False))
    return (
        f"{path} has changed: upload it to Gradescope again, with {points} autograder points, and "
        "regrade all submissions there."
    )
