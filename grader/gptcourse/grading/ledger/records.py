"""The facts that the ledger keeps. None is a grade: grades are computed from these in every run.

There is a `Record` for each submitter and chapter. It holds the files that they submitted, each an
`Attempt`, and what markers entered, each an `Entry`. `CourseState` holds the rest.

These classes are the file format. A field is stored under its name, or under the key that
`stored_as` gives it, and a stored key never changes. A new field needs a default, so that the
files that courses already have still load.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Annotated, Any

from gptcourse.grading.ledger.serialization import refuse_unknown_keys, stored_as
from gptcourse.sandbox.job import Limits, Result

# The kinds of `Entry`. A person enters the first four, and `grade` itself the last two.
MARK = "mark"  # A score by hand, or extra credit, on one cell.
COMMENT = "comment"  # A comment on one cell.
EXTENSION = "extension"  # More time, granted in nbgrader.
LOOKED = "looked"  # A marker has looked at a flag, and has taken it off.
CONFLICT = "conflict"  # There are two values for one thing, and either may be the later.
LOST = "lost"  # The gradebook showed an attempt that the ledger does not have.
# The kinds that set a value, which a later entry of the same kind on the same cell replaces.
VALUE_KINDS = (MARK, COMMENT, EXTENSION)

HANDLE_LENGTH = 8

NumbersByKey = dict[str, list[float]]
# By a worksheet's row, and then by a time: the ids of the downloads that came with that time.
TimesByRow = dict[str, dict[str, list[str]]]


@dataclass
class Identity:
    """A student or a group, as one download or one spreadsheet names them.

    A person usually has several identities. students/people.py joins them, anew in each run.
    """

    source: str
    """The system, such as "canvas", or the kind of spreadsheet, such as "canvas-sheet"."""
    key: str
    """Unique within the source, such as Canvas's user number "106"."""
    label: str
    """What grades.csv would call them, such as "foxfinn_106"."""
    name: str = ""
    """Their name, if the source gives one."""
    ids: dict[str, str] = field(default_factory=dict)
    """Their ids by kind, such as {"canvas": "106", "login": "ffox"}."""
    groups: list[str] = field(default_factory=list)
    """The names of the groups that the source puts them in."""
    sheet: str = ""
    """The spreadsheet that this is a row of. Two rows of one sheet are never the same person."""

    @property
    def ref(self) -> str:
        """The text by which the ledger refers to this identity, such as "canvas:106"."""
        return f"{self.source}:{self.key}"


@dataclass(frozen=True)
class Flag:
    """Something about a submission that a person should look at."""

    text: str
    """What is the matter. A flag that a marker has taken off is recognised by this text."""
    fix: str = ""
    """What would settle it. Only the instructor sees this."""
    holds_grade: Annotated[bool, stored_as("holds")] = False
    """Whether the grade may be wrong, and so stays out of the LMS's file until this is settled."""
    needs_a_fix: bool = False
    """Whether only its fix settles it. Otherwise a look does too, as by a line under [checked]."""
    is_public: bool = False
    """Whether the student is shown its text."""


@dataclass
class NotebookSummary:
    """What a submitted notebook holds, when it is matched against one version of its chapter.

    Cells are named by their grade ids, such as "written-batch_norm".
    """

    master_version: Annotated[str, stored_as("master")]
    """The `Master.version` that it was matched against."""
    work_id: Annotated[str, stored_as("work")]
    """A digest of the student's work, which is the same for two copies of that work."""
    job_id: Annotated[str, stored_as("job")]
    """A digest of the code and the tests that are to be run."""
    is_blank: bool = False
    """Whether nothing in it was attempted."""
    answer_ids: Annotated[dict[str, str], stored_as("answers")] = field(default_factory=dict)
    """By graded cell: a digest of the answer that a mark on that cell is given for."""
    written_answers: Annotated[dict[str, str], stored_as("written")] = field(default_factory=dict)
    """By cell: the text or code that is there for a person to mark."""
    reworded: list[str] = field(default_factory=list)
    """The cells whose question has been reworded since the student's copy was handed out."""
    notes: list[str] = field(default_factory=list)
    """What had to be repaired in the notebook."""
    flags: list[str] = field(default_factory=list)
    """The texts of the flags that the notebook's contents have raised."""
    pictured: list[str] = field(default_factory=list)
    """The cells whose written answer has a picture."""
    has_solution_markers: bool = False
    """Whether an answer has "### BEGIN SOLUTION", which only the solved notebook comes with."""
    old_questions: Annotated[dict[str, str], stored_as("asked")] = field(default_factory=dict)
    """For each cell in `reworded`: the question as the student's copy has it."""


@dataclass
class Attempt:
    """One file that somebody submitted, as their work on one chapter."""

    id: str
    """Eight hex digits, such as "3fa2c1d0". The instructor is shown `handle` instead."""
    submitter: Annotated[Identity, stored_as("sender")]
    """Who sent it, as the download names them."""
    chapter: str
    """Such as "02_layernorm". Empty if the file is unreadable and its name gives no clue."""
    file: str
    """Its name in the download."""
    content_id: Annotated[str, stored_as("content")] = ""
    """A digest of the notebook, which is also the name of the ledger's copy of it."""

    # When it came.
    time: str = ""
    """When it was submitted, in ISO form, if known. With no offset, it is in the course's zone."""
    upload: int = 0
    """The LMS's own number for the file, which is larger for a later upload. 0 if it has none."""
    late: bool = False
    """Whether the LMS says that it is late."""
    modified: float = 0
    """The modification time of the file in the download, as a timestamp."""
    saved: float = 0
    """The modification time of the notebook, which differs if it is in a student's own zip."""
    first_seen: Annotated[int, stored_as("seen")] = 0
    """The ledger's clock when it first came."""

    # What it came with.
    downloads: dict[str, str] = field(default_factory=dict)
    """By the id of each download that held it: the assignment that was named for that, or ""."""
    chapters: list[str] = field(default_factory=list)
    """The chapters that its download was for, if known."""
    members: list[Identity] = field(default_factory=list)
    """The members of the group, if it is a group's work."""
    group: str = ""
    """The name of that group."""
    is_in_a_members_name: Annotated[bool, stored_as("is_a_members")] = False
    """Whether it came under one member's name, and so is the group's only with `groups = true`."""
    bundle_id: Annotated[str, stored_as("bundle")] = ""
    """A digest of all that its submitter had in the download."""
    documents: Annotated[list[str], stored_as("beside")] = field(default_factory=list)
    """The names of documents, such as PDFs, that came with it."""
    secret: str = ""
    """The key by which nbgrader's exchange returns feedback to the submitter."""

    # What was found when it was read.
    unreadable_reason: Annotated[str, stored_as("unreadable")] = ""
    """Why it cannot be read as a notebook. Empty if it can."""
    is_broken: bool = False
    """Whether it is unreadable, but was meant to be a notebook."""
    is_provisional: bool = False
    """Whether its submitter is a guess, which reading the same file again may correct."""
    notes: list[str] = field(default_factory=list)
    """What had to be put right to read the file."""
    flags: list[Flag] = field(default_factory=list)
    """The flags about the file itself. Those about its contents are in `summary` and `result`."""
    summary: Annotated[NotebookSummary | None, stored_as("reading")] = None
    """None if it is unreadable."""

    # What happened when it ran.
    result: Result | None = None
    """The verdicts and outputs. None if it has not run."""
    run_ids: Annotated[list[str], stored_as("ran")] = field(default_factory=list)
    """Two digests of what gave `result`: of the job, and of the seed, limits and checker."""
    limits: Limits | None = None
    """The limits that it ran under. Format 2 did not keep them."""
    checker_version: Annotated[str, stored_as("checker")] = ""
    """A digest of the course's checks, as they were when it ran."""
    modules: dict[str, str] = field(default_factory=dict)
    """The text of the student's own .py files that it ran with, by path."""

    @property
    def handle(self) -> str:
        """Its id for the instructor, which a later download of the same file does not change."""
        if self.time or self.upload:
            return self.id
        parts = [self.submitter.ref, self.chapter, self.content_id, *self.modules.values()]
        text = " ".join(parts)
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:HANDLE_LENGTH]

    @property
    def work_id(self) -> str:
        """An id that two attempts share if they are copies of the same work."""
        return self.summary.work_id if self.summary else self.id

    def answer_id(self, cell: str) -> str:
        """Return the id of the answer that a mark on this cell is given for.

        For a test, it ends in "+" or "-" by the verdict. A change to a helper can make the same
        answer pass, and a mark that was given while it failed must then be looked at again.
        """
        answer_id = self.summary.answer_ids.get(cell, "") if self.summary else ""
        verdict = self.result.verdicts.get(cell) if self.result else None
        if verdict is None:
            return answer_id
        return answer_id + verdict_suffix(verdict.passed)


def verdict_suffix(has_passed: bool) -> str:
    """Return what the id of a tested answer ends in."""
    return "+" if has_passed else "-"


@dataclass
class Entry:
    """Something that a person entered, in formgrader or in a marking sheet.

    A change to a mark is a further entry, so the earlier value is never lost.
    """

    kind: str
    """`MARK`, `COMMENT` or another of the kinds at the top of this file."""
    clock: int
    """The ledger's clock when it was taken in. See `Ledger.tick`."""
    attempt_id: Annotated[str, stored_as("attempt")]
    """The attempt that the person was looking at."""
    student_refs: Annotated[list[str], stored_as("student")]
    """The refs of the student it was entered for. A group's members are marked one by one."""
    cell: str = ""
    """The grade id, for a mark or a comment. For a conflict, the `subject` that is in doubt."""
    text: str = ""
    """A comment, the text of a flag that was looked at, or what a conflict or a loss is about."""
    value: float | None = None
    """A mark's score, or an extension's seconds. None clears an earlier value."""
    extra: float | None = None
    """A mark's extra credit."""
    answer_id: Annotated[str, stored_as("answer")] = ""
    """The answer that a mark was given for. See `Attempt.answer_id`."""
    points: float = 0
    """What a mark was out of."""
    other_points: float | None = None
    """What else it may have been out of, if the cell's points changed at about that time."""


@refuse_unknown_keys
@dataclass
class Record:
    """All that is known about one submitter's work on one chapter. It is one file."""

    submitter: Annotated[str, stored_as("sender")]
    """The submitter's `Identity.ref`."""
    chapter: str
    """As in `Attempt.chapter`."""
    creation_id: Annotated[str, stored_as("born")]
    """A random id, which tells this record from an earlier one of the same name that was lost."""
    attempts: list[Attempt] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    removed_refs: Annotated[list[str], stored_as("removed")] = field(default_factory=list)
    """The refs of students whose submission a person has deleted from the gradebook."""
    format_2_reads: Annotated[dict[str, Any], stored_as("read")] = field(default_factory=dict)
    """By student: what format 2 last read from the gradebook. See migrations/format_2.py."""


@refuse_unknown_keys
@dataclass
class CourseState:
    """What is known about the course as a whole. It is the file records/course.json."""

    has_released: bool = False
    """Whether `release` has ever been run."""
    unreleased: list[str] = field(default_factory=list)
    """The chapters that have been graded, but never handed out."""
    copied_due_dates: Annotated[dict[str, str], stored_as("dues")] = field(default_factory=dict)
    """By chapter: the due date that was last copied from course.toml into the gradebook."""
    lms_rows: Annotated[list[Identity], stored_as("listed")] = field(default_factory=list)
    """The students in the LMS's files that `grade` has been given."""
    worksheet_times: Annotated[TimesByRow, stored_as("times")] = field(default_factory=dict)
    """The times of submission that Moodle's worksheets have shown."""
    exported_values: Annotated[NumbersByKey, stored_as("filled")] = field(default_factory=dict)
    """By cell of the LMS's file: the grades that have been written into it, oldest first."""
    format_1_totals: Annotated[NumbersByKey, stored_as("inherited")] = field(default_factory=dict)
    """By "chapter/student": the total and the maximum that format 1 last exported."""
    logged_grades: Annotated[dict[str, Any], stored_as("reported")] = field(default_factory=dict)
    """By "chapter/student": each grade as it was last logged. See export/changes.py."""
    unreported_changes: Annotated[list[Any], stored_as("untold")] = field(default_factory=list)
    """Changes that a run logged, and was killed before it could report."""
    groups: dict[str, dict[str, list[Identity]]] = field(default_factory=dict)
    """By chapter, and then by a group's name: its members for that chapter's assignment."""
    worksheet_statuses: Annotated[dict[str, str], stored_as("statuses")] = field(
        default_factory=dict
    )
    """By row of Moodle's worksheet: what its Status column says."""
    typed_due_dates: Annotated[dict[str, str], stored_as("typed_dues")] = field(
        default_factory=dict
    )
    """By chapter: a --due that had no assignment. It is kept as typed, to follow the time zone."""
    original_test_points: Annotated[dict[str, float], stored_as("written_for")] = field(
        default_factory=dict
    )
    """The points that each instructor's test was written for. See scoring/changed_points.py."""
    revision: int = 0
    """How often this has been saved, which tells an older copy from a newer one."""
