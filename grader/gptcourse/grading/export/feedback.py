"""The folder feedback/, which has these files for each student who has submitted work:

    STUDENT.html                   every chapter of the term
    STUDENT/ASSIGNMENT.html        one assignment, with its total
    STUDENT/CHAPTER/CHAPTER.html   one chapter, where `nbgrader release_feedback` looks for it

What a page may say is decided in public/views.py.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from gptcourse.files import write_if_changed
from gptcourse.grading.common.file_names import student_id, usable_filename
from gptcourse.grading.common.html_pages import GENERATOR
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.lms.folders import SECRET, TIMESTAMP
from gptcourse.grading.public.chapter_views import make_chapter_view
from gptcourse.grading.public.views import AssignmentView, render
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.scoring.totals import assignment_total
from gptcourse.grading.students.people import Person
from gptcourse.hashing import digest

FEEDBACK_FOLDER = "feedback"


class _PageKey(NamedTuple):
    """All that sets one page apart from another, within a run."""

    person: Person
    chapters: tuple[str, ...]
    addressee: str
    assignment: str | None


class FeedbackPages:
    """Renders the feedback pages of a class. Each page, and each chapter of one, is rendered once.

    A chapter appears on three pages, and an assignment's page also goes into a zip.
    """

    def __init__(self, course: Course, grades: list[Grade]) -> None:
        self.course = course
        self.grades = group_by_person(grades)  # By person, and then by chapter.
        self._pages: dict[_PageKey, str] = {}
        self._sections: dict[tuple[Person, str], Markup] = {}

    def render_chapters(self, grades: list[Grade]) -> str:
        """Return a page of some of one person's chapters, with no total."""
        return self._render_page(grades, addressee="", assignment=None)

    def render_assignment(self, person: Person, assignment: Assignment, addressee: str = "") -> str:
        """Return a person's page on one assignment. `addressee` replaces their name on it."""
        by_chapter = self.grades[person]
        layouts = self.course.layouts
        total = assignment_total(by_chapter, assignment.chapters)
        maxima = [
            layouts[chapter].maximum() for chapter in assignment.chapters if chapter in layouts
        ]
        view = AssignmentView(
            assignment.name,
            total=total.value if total else None,
            maximum=sum(maxima),
            is_settled=total is None or not total.obstacle,
            lacking=total.lacking if total else [],
        )
        grades = [by_chapter[chapter] for chapter in assignment.chapters if chapter in by_chapter]
        submitted = [grade for grade in grades if grade.attempt]
        return self._render_page(submitted, addressee, view)

    def _render_page(
        self, grades: list[Grade], addressee: str, assignment: AssignmentView | None
    ) -> str:
        person = grades[0].person
        addressee = addressee or person.name or person.label
        chapters = tuple(grade.chapter for grade in grades)
        key = _PageKey(person, chapters, addressee, assignment.name if assignment else None)
        if key not in self._pages:
            sections = [self._render_section(grade) for grade in grades]
            self._pages[key] = render(
                "feedback.html", student=addressee, assignment=assignment, sections=sections
            )
        return self._pages[key]

    def _render_section(self, grade: Grade) -> Markup:
        key = (grade.person, grade.chapter)
        if key not in self._sections:
            master = self.course.masters.get(grade.chapter)
            view = make_chapter_view(grade, master, self.course.settings.credit)
            self._sections[key] = render("chapter.html", view=view)
        return self._sections[key]


def write_feedback(course: Course, pages: FeedbackPages) -> None:
    """Bring feedback/ up to date. A file that is right already is left untouched."""
    folder = course.folder / FEEDBACK_FOLDER
    files: dict[Path, str] = {}
    for person, by_chapter in pages.grades.items():
        submitted = [grade for grade in by_chapter.values() if grade.attempt]
        if submitted:
            for name, text in _make_files(course, pages, person, submitted).items():
                files[folder / name] = text
    # Remove first: on Windows and macOS, the old Ann.html and the new ann.html are one file.
    _remove_outdated_pages(folder, current=set(files))
    for path, text in files.items():
        write_if_changed(path, text.encode(errors="replace"))


def remove_term_pages(course_folder: Path, labels: Iterable[str]) -> None:
    """Delete STUDENT.html for labels that no grade has any more, so that it is not sent.

    This also reaches an earlier release's pages, which `_remove_outdated_pages` cannot recognize.
    """
    for label in labels:
        name = usable_filename(student_id(label))
        (course_folder / FEEDBACK_FOLDER / f"{name}.html").unlink(missing_ok=True)


def _make_files(
    course: Course, pages: FeedbackPages, person: Person, grades: list[Grade]
) -> dict[str, str]:
    """Return the text of each of one person's files, by its path within feedback/."""
    files = {f"{person.id}.html": pages.render_chapters(grades)}
    for grade in grades:
        if not grade.chapter:  # An unreadable file, of no known chapter.
            continue
        assignment = course.settings.assignment_of(grade.chapter)
        page = pages.render_assignment(person, assignment)
        files[f"{person.id}/{assignment.filename}.html"] = page

        # nbgrader sends every page that it finds in its layout, and needs all three files.
        if _is_ready_to_return(grade):
            assert grade.attempt
            folder = f"{person.id}/{grade.chapter}"
            # A student finds their page by the secret. Work that came by another way than
            # nbgrader's exchange has none, so it gets one that is the same in every run.
            stand_in = digest(course.ledger.record_of(grade.attempt).creation_id)
            files[f"{folder}/{SECRET}"] = grade.attempt.secret or stand_in
            files[f"{folder}/{TIMESTAMP}"] = grade.attempt.time
            files[f"{folder}/{grade.chapter}.html"] = pages.render_chapters([grade])
    return files


def _is_ready_to_return(grade: Grade) -> bool:
    """Return whether a grade is marked and settled, or is of a file that could not be read."""
    if grade.status == "unreadable":  # The student must hear so at once, to submit it again.
        return True
    return grade.total is not None and not any(flag.holds_grade for flag in grade.flags)


def _remove_outdated_pages(folder: Path, current: set[Path]) -> None:
    """Delete our pages on work that no longer counts, or is another's, so that none is sent.

    A page that is not ours, such as one that stock nbgrader wrote, is left alone.
    """
    nbgrader_pages = set(folder.glob("*/*/*.html"))
    pages = {*folder.glob("*.html"), *folder.glob("*/*.html"), *nbgrader_pages}
    for path in pages - current:
        if not path.is_file() or GENERATOR.encode() not in path.read_bytes():
            continue
        path.unlink()
        if path in nbgrader_pages:
            path.with_name(SECRET).unlink(missing_ok=True)
            path.with_name(TIMESTAMP).unlink(missing_ok=True)
        _remove_empty_parents(path, top=folder)


def _remove_empty_parents(path: Path, top: Path) -> None:
    for parent in path.parents:
        if parent == top:
            return
        with suppress(OSError):  # It is not empty.
            parent.rmdir()
