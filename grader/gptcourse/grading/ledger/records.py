"""What the ledger keeps. Nothing here is a grade: grades are computed from these, every time."""

import hashlib
from dataclasses import dataclass, field
from typing import Annotated, Any

from gptcourse.grading.ledger.serialization import stored_as
from gptcourse.sandbox.job import Limits, Result

# The kinds of `Entry`.
MARK = "mark"
COMMENT = "comment"
EXTENSION = "extension"
LOOKED = "looked"
CONFLICT = "conflict"
LOST = "lost"


@dataclass
class Identity:
    """Somebody, as one download or one spreadsheet names them."""

    source: str  # The system, as "canvas", or the kind of spreadsheet, as "canvas-sheet".
    key: str  # Unique within the source.
    label: str  # What grades.csv would call them.
    name: str = ""
    ids: dict[str, str] = field(default_factory=dict)  # By kind: "canvas", "login", "email", ...
    groups: list[str] = field(default_factory=list)
    sheet: str = ""  # Two rows of one sheet are two people.

    @property
    def ref(self) -> str:
        return f"{self.source}:{self.key}"


@dataclass(frozen=True)
class Flag:
    """Something that a person should look at."""

    text: str
    fix: str = ""  # What would settle it. For the instructor alone.
    holds_grade: Annotated[bool, stored_as("holds")] = (
        False  # Two readings remain, so the grade stays out of the LMS's file.
    )
    needs_a_fix: bool = False  # Only its fix settles it. A look, as under [checked], does not.
    is_public: bool = False  # The student is shown its text.


@dataclass
class NotebookSummary:
    """What a notebook holds, when it is laid over one version of its chapter."""

    master_version: Annotated[str, stored_as("master")]
    work_id: Annotated[str, stored_as("work")]  # The same for two copies of the same work.
    job_id: Annotated[str, stored_as("job")]  # Names the code that is to be run.
    is_blank: bool = False
    answer_ids: Annotated[dict[str, str], stored_as("answers")] = field(
        default_factory=dict
    )  # What each graded cell is a mark of.
    written_answers: Annotated[dict[str, str], stored_as("written")] = field(
        default_factory=dict
    )  # What there is for a person to mark.
    reworded: list[str] = field(default_factory=list)  # Answers to an earlier wording.
    notes: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    pictured: list[str] = field(default_factory=list)  # Written answers that have a picture.
    has_solution_markers: bool = False  # Only the solved notebook comes with those.
    old_questions: Annotated[dict[str, str], stored_as("asked")] = field(
        default_factory=dict
    )  # The wording of each in `reworded`.


@dataclass
class Attempt:
    """One file that somebody handed in, as one chapter."""

    id: str
    submitter: Annotated[Identity, stored_as("sender")]
    chapter: str  # Empty if an unreadable file gives no clue.
    file: str
    content_id: Annotated[str, stored_as("content")] = (
        ""  # Names the ledger's copy of the notebook.
    )
    time: str = ""  # In ISO form. With no offset, it is by the course's clock.
    upload: int = 0  # An LMS's own number, larger for a later upload.
    late: bool = False  # By the LMS's word.
    modified: float = 0  # The file's time.
    saved: float = 0  # Its time inside a student's own zip.
    first_seen: Annotated[int, stored_as("seen")] = 0  # The ledger's clock when it first came.
    # The ids of the downloads that held it, each with the assignment that it was graded as.
    downloads: dict[str, str] = field(default_factory=dict)
    chapters: list[str] = field(default_factory=list)  # That its download was for, if known.
    members: list[Identity] = field(default_factory=list)  # If it is a group's.
    group: str = ""
    is_in_a_members_name: Annotated[bool, stored_as("is_a_members")] = (
        False  # It is in one member's name, and is the group's only if declared so.
    )
    bundle_id: Annotated[str, stored_as("bundle")] = (
        ""  # Names all that its sender had in the download.
    )
    documents: Annotated[list[str], stored_as("beside")] = field(
        default_factory=list
    )  # Documents that came with it.
    secret: str = ""  # By which nbgrader's exchange gets feedback back to its sender.
    unreadable_reason: Annotated[str, stored_as("unreadable")] = ""  # The reason, if it is.
    is_broken: bool = False  # It is unreadable, but was meant as a notebook.
    is_provisional: bool = False  # Reading the same file again may tell better whose it is.
    notes: list[str] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    summary: Annotated[NotebookSummary | None, stored_as("reading")] = None
    result: Result | None = None
    run_ids: Annotated[list[str], stored_as("ran")] = field(
        default_factory=list
    )  # The job, and the checker, that gave the result.
    limits: Limits | None = None  # Those that it ran under. Format 2 did not keep them.
    checker_version: Annotated[str, stored_as("checker")] = (
        ""  # The version of the course's checks that it ran under.
    )
    modules: dict[str, str] = field(default_factory=dict)  # Its own .py files, by path.

    @property
    def handle(self) -> str:
        """Its id for the instructor, which a later download of the same file does not change."""
        if self.time or self.upload:
            return self.id
        parts = [self.submitter.ref, self.chapter, self.content_id, *self.modules.values()]
        return hashlib.sha256(" ".join(parts).encode(errors="replace")).hexdigest()[:8]

    @property
    def work_id(self) -> str:
        return self.summary.work_id if self.summary else self.id

    def answer_id(self, cell: str) -> str:
        """What a mark on a cell is given for. A helper can mend a test, so its verdict counts."""
        verdict = self.result.verdicts.get(cell) if self.result else None
        answer = self.summary.answer_ids.get(cell, "") if self.summary else ""
        return answer + ("" if verdict is None else "+" if verdict.passed else "-")


@dataclass
class Entry:
    """Something that a person entered in nbgrader's gradebook."""

    kind: str  # "mark", "comment", "extension", "looked", or one of those in holds.py.
    clock: int
    attempt_id: Annotated[str, stored_as("attempt")]  # The id of the one that they had before them.
    student_refs: Annotated[
        list[str], stored_as("student")
    ]  # The refs of whose copy it was, since a group's members have one each.
    cell: str = ""
    text: str = ""  # A comment, or the flag that was looked at.
    value: float | None = None  # A score, or an extension's seconds. None clears an earlier one.
    extra: float | None = None
    answer_id: Annotated[str, stored_as("answer")] = ""  # What a mark was given for,
    points: float = 0  # and out of how much.
    other_points: float | None = None  # It may have been out of this instead.


@dataclass
class Record:
    """All that is known of one sender's work on one chapter."""

    submitter: Annotated[str, stored_as("sender")]
    chapter: str
    creation_id: Annotated[str, stored_as("born")]  # Tells this record from one that was lost.
    attempts: list[Attempt] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    removed_refs: Annotated[list[str], stored_as("removed")] = field(
        default_factory=list
    )  # Refs of those taken out of the gradebook.
    # By gradebook id: the values last read there. Only format 2 wrote this, and upgrading reads it.
    read: dict[str, Any] = field(default_factory=dict)


@dataclass
class CourseState:
    """What is known of the course as a whole."""

    has_released: bool = False
    unreleased: list[str] = field(default_factory=list)  # Graded, but never handed out.
    copied_due_dates: Annotated[dict[str, str], stored_as("dues")] = field(
        default_factory=dict
    )  # As last copied from course.toml.
    lms_rows: Annotated[list[Identity], stored_as("listed")] = field(
        default_factory=list
    )  # The rows of LMS files.
    # By a worksheet's row: each time that it has had, with the downloads that it was given with.
    worksheet_times: Annotated[dict[str, dict[str, list[str]]], stored_as("times")] = field(
        default_factory=dict
    )
    exported_values: Annotated[dict[str, list[float]], stored_as("filled")] = field(
        default_factory=dict
    )  # What went into each LMS cell.
    format_1_totals: Annotated[dict[str, list[float]], stored_as("inherited")] = field(
        default_factory=dict
    )  # Format 1's totals and maxima.
    logged_grades: Annotated[dict[str, Any], stored_as("reported")] = field(
        default_factory=dict
    )  # Each grade, as last logged.
    unreported_changes: Annotated[list[Any], stored_as("untold")] = field(
        default_factory=list
    )  # Changes logged by a run that was killed.
    # By chapter: the groups that its assignment keeps, each with its members.
    groups: dict[str, dict[str, list[Identity]]] = field(default_factory=dict)
    worksheet_statuses: Annotated[dict[str, str], stored_as("statuses")] = field(
        default_factory=dict
    )  # Moodle's, by a worksheet's row.
    # By chapter: a --due that had no assignment, as it was typed, so that it can follow the zone.
    typed_due_dates: Annotated[dict[str, str], stored_as("typed_dues")] = field(
        default_factory=dict
    )
    original_test_points: Annotated[dict[str, float], stored_as("written_for")] = field(
        default_factory=dict
    )  # Tests' points. See scales.py.
    revision: int = 0  # How often it has been saved, by which an older copy is known.
