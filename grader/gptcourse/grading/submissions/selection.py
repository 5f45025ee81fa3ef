"""Deciding which chapters a download is for, and so which of its files become attempts.

Students often hand in more than was set, up to their whole course folder. An old chapter that only
came along must not replace a grade, and an untouched later one must not be graded as a zero.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from gptcourse.grading.config import Assignment, Settings, toml_string
from gptcourse.grading.submissions.expectations import Expectations
from gptcourse.grading.submissions.submitted_file import NotGraded, SubmittedFile
from gptref import CourseError

# The kinds of file that students hand in by mistake in place of their notebook.
LOOKS_LIKE_WORK = re.compile(r"\.(ipynb(\.\w+)?|zip|pdf|html?|py|docx?)$", re.IGNORECASE)
UNKNOWN_CHAPTER = ""


@dataclass(frozen=True)
class Scope:
    """What a whole download is for."""

    assignment: Assignment | None  # As named with --assignment, or as the work itself shows.
    possible_chapters: list[str]  # Those that may have been set.
    has_work: bool  # Whether anybody's notebook is more than blank.

    @property
    def certain_chapters(self) -> list[str]:
        """The chapters that were surely set.

        Of several chapters in no assignment, nothing says which were set and which came along.
        """
        if self.assignment or len(self.possible_chapters) == 1:
            return self.possible_chapters
        return []


def find_scope(source: Path, files: list[SubmittedFile], expected: Expectations) -> Scope:
    """Work out what a download is for, from all of its files. Stop if the instructor must say."""
    notebooks = [submitted for submitted in files if submitted.is_notebook]
    worked = [notebook for notebook in notebooks if not notebook.is_blank]

    assignment = expected.assignment
    if assignment is None:
        assignment = _infer_assignment(source, files, expected.settings)
    elif expected.is_a_class:
        _refuse_another_assignments_download(source, _chapters_of(notebooks), assignment)

    if assignment:
        possible_chapters = assignment.chapters
    elif worked:
        possible_chapters = _chapters_of(worked)
    else:
        possible_chapters = _chapters_of(notebooks)
    return Scope(assignment, possible_chapters, has_work=bool(worked))


def _chapters_of(files: list[SubmittedFile]) -> list[str]:
    return sorted({submitted.attempt.chapter for submitted in files})


def _refuse_another_assignments_download(
    source: Path, chapters: list[str], assignment: Assignment
) -> None:
    """Stop if a download has notebooks, and none of them is of the assignment that was named."""
    if chapters and set(chapters).isdisjoint(assignment.chapters):
        raise CourseError(
            f"{source} holds {', '.join(chapters)}, but nothing of {toml_string(assignment.name)}, "
            f"which is {', '.join(assignment.chapters)}. Is it the right download?"
        )


def _infer_assignment(
    source: Path, files: list[SubmittedFile], settings: Settings
) -> Assignment | None:
    """Return the declared assignment that all the work belongs to. Stop if there are several.

    Returns None if the work belongs to no declared assignment, or if there is no need to know.
    """
    work = [submitted for submitted in files if _is_work_on_a_chapter(submitted)]
    if all(_was_submitted_as_its_chapter(submitted) for submitted in work):
        return None  # Nothing only came along, so the work may well span several assignments.

    assignments: dict[str, Assignment] = {}
    for chapter in _chapters_of(work):
        assignment = settings.assignment_of(chapter)
        assignments[assignment.name] = assignment
    if not any(assignment.is_declared for assignment in assignments.values()):
        return None
    if len(assignments) > 1:
        choices = " or ".join(f"--assignment {toml_string(name)}" for name in assignments)
        raise CourseError(
            f"{source} holds work for {len(assignments)} assignments, so nothing was graded: an "
            f"old chapter that came along could replace a grade. Say which this download is for, "
            f"with {choices}."
        )
    (assignment,) = assignments.values()
    return assignment


def _is_work_on_a_chapter(submitted: SubmittedFile) -> bool:
    """Return whether a file is a worked notebook, or is unreadable but named after a chapter."""
    if submitted.is_notebook:
        return not submitted.is_blank
    return bool(submitted.attempt.chapter and LOOKS_LIKE_WORK.search(submitted.filename))


def _was_submitted_as_its_chapter(submitted: SubmittedFile) -> bool:
    """Return whether a file came through nbgrader's exchange, in the folder for its own chapter.

    The exchange keeps each submission as student/chapter/, with a timestamp.
    """
    attempt = submitted.attempt
    is_from_the_exchange = attempt.submitter.source == "folder" and bool(attempt.time)
    return is_from_the_exchange and submitted.folder.startswith(f"{attempt.chapter}/")


def select_files(
    bundle: list[SubmittedFile], scope: Scope, expected: Expectations, not_graded: NotGraded
) -> list[SubmittedFile]:
    """Return those of one submitter's files that become attempts, and note what each was for."""
    notebooks = [submitted for submitted in bundle if submitted.is_notebook]
    has_worked = any(not notebook.is_blank for notebook in notebooks)

    selected = []
    for notebook in notebooks:
        if reason := _reason_to_leave_out(notebook, has_worked, scope, expected):
            not_graded.append((notebook.attempt.file, reason))
        else:
            selected.append(notebook)

    # An unreadable file becomes an attempt too, so that its submitter is not taken for absent.
    covered = _chapters_of(selected)
    missing_chapters = [chapter for chapter in scope.possible_chapters if chapter not in covered]
    for submitted in bundle:
        if submitted.is_notebook:
            continue
        has_an_attempt = bool(selected)  # That may be an earlier unreadable file.
        chapters = _chapters_meant_by(submitted, has_an_attempt, missing_chapters, scope, expected)
        for chapter in chapters:
            selected.append(replace(submitted, attempt=replace(submitted.attempt, chapter=chapter)))

    for submitted in selected:
        submitted.attempt.chapters = _chapters_handed_in_for(submitted, scope)
    return selected


def _reason_to_leave_out(
    notebook: SubmittedFile, has_worked: bool, scope: Scope, expected: Expectations
) -> str:
    """Return why a notebook is not graded, or "" if it is.

    `has_worked` says whether its submitter has any notebook that is not blank.
    """
    chapter = notebook.attempt.chapter
    if scope.assignment:
        if chapter in scope.assignment.chapters:
            return ""
        return f"{chapter} is not part of {scope.assignment.name}"

    if not notebook.is_blank:
        return ""
    # A blank notebook is graded only if its chapter was set.
    if chapter in expected.handed_out:
        return ""
    if not expected.has_released:
        # This course releases nothing, so the rest of the download has to show what was set.
        if chapter in scope.certain_chapters:
            return ""
        others_worked_on_it = scope.has_work and chapter in scope.possible_chapters
        if others_worked_on_it and not has_worked:
            return ""  # Blank copies are all that this student sent.
    return f"it is untouched, and {chapter} has not been released"


def _chapters_meant_by(
    unreadable: SubmittedFile,
    has_an_attempt: bool,
    missing_chapters: list[str],
    scope: Scope,
    expected: Expectations,
) -> list[str]:
    """Return the chapters at which an unreadable file counts as an attempt. There may be none.

    `has_an_attempt` says whether another of its submitter's files has been selected, and
    `missing_chapters` are the possible chapters for which they have no notebook.
    """
    attempt = unreadable.attempt
    named_chapter = attempt.chapter  # As the file's name suggests, if it does.

    if has_an_attempt and not LOOKS_LIKE_WORK.search(attempt.file):
        return []  # Data, a picture or the like, which came with the work.
    if _may_have_been_set(named_chapter, scope, expected):
        return [named_chapter]
    if named_chapter and (has_an_attempt or scope.assignment):
        return []  # It is named after a chapter that was not set, and only came along.

    if not has_an_attempt:
        # It is all that they handed in, so it stands for whatever was set.
        return scope.certain_chapters or [UNKNOWN_CHAPTER]
    if not attempt.is_broken:
        return []  # An export or a script, which came with the work.
    # It is a damaged notebook beside other work: a newer copy, or else a chapter that is missing.
    if len(scope.possible_chapters) == 1:
        return scope.possible_chapters
    return missing_chapters


def _may_have_been_set(chapter: str, scope: Scope, expected: Expectations) -> bool:
    """Return whether students may have been asked to hand in a chapter."""
    if scope.assignment:
        return chapter in scope.assignment.chapters
    if expected.has_released:
        return chapter in expected.handed_out
    return chapter != UNKNOWN_CHAPTER


def _chapters_handed_in_for(submitted: SubmittedFile, scope: Scope) -> list[str]:
    """Return the chapters that were due when a file was handed in, as far as that is known."""
    chapter = submitted.attempt.chapter
    if _was_submitted_as_its_chapter(submitted) and not scope.assignment:
        return [chapter]
    if chapter == UNKNOWN_CHAPTER:
        return scope.possible_chapters
    return scope.certain_chapters
