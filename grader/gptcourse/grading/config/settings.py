"""What course.toml can say: a class for each of its tables, with a field for each setting.

pydantic checks the file against these classes. To add a setting, add one field to its table's
class, with a default and a description, and document it in docs/course.md. Give it a type from
validation.py, or one of pydantic's strict types, so that "yes" is not taken for true.
"""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, timedelta, tzinfo
from itertools import combinations
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, StrictBool, StrictStr, field_validator, model_validator

from gptcourse import errors
from gptcourse.grading.common.file_names import usable_filename
from gptcourse.grading.config.snippets import SETTINGS, toml_string
from gptcourse.grading.config.validation import (
    MOVE_TIME_ZONE,
    NOT_A_SETTING,
    ChapterKey,
    Chapters,
    Days,
    FilePaths,
    Minutes,
    Share,
    SubmissionId,
    Time,
    TimeZone,
    TomlTable,
    setting_names,
)
from gptcourse.notebook.locations import chapter_names

LONGEST_ASSIGNMENT_NAME = 100
UNSAFE_IN_A_FILENAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')
# The causes that [credit] cannot give a share to. Each means that the exercise was not attempted,
# or not honestly, or that nothing is known about the attempt.
EARN_NOTHING = {
    "checker-failed",
    "not-defined",
    "not-written",
    "patches-checker",
    "stopped",
    "unexplained",
    "uses-reference",
}


@dataclass(frozen=True)
class Late(TomlTable):
    """[late]: what a late submission costs. The rules that use these are in scoring/."""

    grace_minutes: Minutes = 0
    """A submission that comes at most this long after it is due is on time."""

    share_per_day: Share = 0
    """The share of its score that a submission loses for each day, or part of one, it is late."""

    @property
    def grace(self) -> timedelta:
        return timedelta(minutes=self.grace_minutes)


@dataclass(frozen=True)
class Assignment(TomlTable):
    """[assignments."Week 2"]: chapters that are handed out, and handed in, together."""

    name: str = field(default="", metadata=NOT_A_SETTING)
    """The name in the table's heading."""

    chapters: Chapters = field(default_factory=list)
    """Its chapters, by their full names. If the file gives none, the name must be a chapter's."""

    column: StrictStr = ""
    """The title of its column in the LMS, if that is not its name."""

    due: Time | None = None
    """When it is due. A time with no offset is in the course's time zone."""

    groups: StrictBool = False
    """Whether any member's submission counts for their whole group."""

    extensions: dict[str, Days] = field(default_factory=dict)
    """Extra days, by the student's name or id."""

    is_declared: bool = field(default=True, metadata=NOT_A_SETTING)
    """False for a chapter that is in no assignment of the file, and so is one by itself."""

    @property
    def filename(self) -> str:
        """The name, changed so that every system allows it as the name of a file."""
        return usable_filename(UNSAFE_IN_A_FILENAME.sub("_", self.name))


@dataclass(frozen=True)
class Allowance(TomlTable):
    """One line under [credit]: what an answer gets when it has one diagnosed mistake."""

    share: Share = 0
    """The share of the points that the answer keeps."""

    comment: StrictStr = ""
    """What the student is told, beside the diagnosis."""


def _expand_bare_share(allowance: Any) -> Any:
    """Read `"cause" = 0.5` as `"cause" = { share = 0.5 }`."""
    return allowance if isinstance(allowance, dict) else {"share": allowance}


@dataclass(frozen=True)
class Credit:
    """[credit]: partial credit for answers that fail. It is false if the table gives none."""

    causes: dict[str, Annotated[Allowance, BeforeValidator(_expand_bare_share)]] = field(
        default_factory=dict, metadata=NOT_A_SETTING
    )
    """By cause id. These are all the keys of the table that are not settings."""

    forgive_helpers: StrictBool = False
    """Whether an answer keeps its points when it fails only through an answer that it calls."""

    def __bool__(self) -> bool:
        return bool(self.causes) or self.forgive_helpers

    @model_validator(mode="before")
    @classmethod
    def _collect_causes(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        names = setting_names(cls)
        settings = {key: value for key, value in table.items() if key in names}
        causes = {key: value for key, value in table.items() if key not in names}
        return settings | {"causes": causes}


@dataclass(frozen=True)
class Settings(TomlTable):
    """The whole of course.toml."""

    time_zone: TimeZone | None = None
    """The zone of every time that has no offset. Use `zone`, which has a default."""

    assignments: dict[str, Assignment] = field(default_factory=dict)
    """By name."""

    late: Late = Late()

    same: dict[str, StrictStr] = field(default_factory=dict)
    """Pairs of names or ids that are one person."""

    ignore: dict[SubmissionId, Any] = field(default_factory=dict)
    """The ids of submissions, or of whole downloads, that do not count. A value is only a note."""

    checked: dict[SubmissionId, Any] = field(default_factory=dict)
    """The ids of flagged submissions that the instructor has looked at, and found right."""

    handed_in: dict[SubmissionId, Time] = field(default_factory=dict)
    """When a submission came, where the LMS has no time or a wrong one."""

    credit: Credit = field(default_factory=Credit)

    files: dict[ChapterKey, FilePaths] = field(default_factory=dict)
    """By a chapter's full name: files that go out with it, though it does not name them."""

    @property
    def zone(self) -> tzinfo:
        return self.time_zone or UTC

    @property
    def has_zone(self) -> bool:
        return self.time_zone is not None

    @property
    def declared(self) -> list[Assignment]:
        """The assignments, in the file's order."""
        return list(self.assignments.values())

    def assignment_of(self, chapter: str) -> Assignment:
        """Return the assignment that has a chapter. A chapter that is in none is one by itself."""
        for assignment in self.declared:
            if chapter in assignment.chapters:
                return assignment
        return Assignment(chapter, [chapter], is_declared=False)

    def find(self, name: str) -> Assignment | None:
        """Return the declared assignment of this name, whatever its capitals and spacing."""
        words = name.casefold().split()
        for assignment in self.declared:
            if assignment.name.casefold().split() == words:
                return assignment
        return None

    def named(self, name: str) -> Assignment:
        """Return what --assignment names: a declared assignment, or a chapter that is in none."""
        if assignment := self.find(name):
            return assignment
        for chapter in chapter_names():
            number = chapter[:2]
            assignment = self.assignment_of(chapter)
            if name.zfill(2) in (chapter, number) and not assignment.is_declared:
                return assignment

        problem = f"{SETTINGS} declares no assignment {toml_string(name)}"
        if self.assignments:
            problem += ", only " + ", ".join(map(toml_string, self.assignments))
        raise errors.CourseError(
            f"{problem}. "
            f"To declare it, run `release --assignment {toml_string(name)} --chapters ...`."
        )

    @model_validator(mode="before")
    @classmethod
    def _refuse_misplaced_time_zone(cls, tables: dict[str, Any]) -> dict[str, Any]:
        """A line added at the end of the file falls into the last table, which may take any key."""
        for name, table in tables.items():
            if name != "assignments" and isinstance(table, dict) and "time_zone" in table:
                raise ValueError(f"time_zone is under [{name}]. {MOVE_TIME_ZONE}")
        return tables

    @field_validator("assignments", mode="before")
    @classmethod
    def _take_chapters_from_names(cls, tables: Any) -> Any:
        """Read [assignments.02], with no `chapters`, as having `chapters = "02"`."""
        if isinstance(tables, dict):
            for name, table in tables.items():
                if isinstance(table, dict) and not table.get("chapters"):
                    table["chapters"] = name
        return tables

    @field_validator("assignments")
    @classmethod
    def _name_assignments(cls, assignments: dict[str, Assignment]) -> dict[str, Assignment]:
        return {name: replace(assignment, name=name) for name, assignment in assignments.items()}

    @field_validator("files")
    @classmethod
    def _list_files_by_chapter(cls, files: dict[str, list[str]]) -> dict[str, list[str]]:
        """Turn each key, such as "2" or "02,03", into the full names of its chapters."""
        by_chapter: dict[str, list[str]] = {}
        for selection, paths in files.items():
            for chapter in chapter_names(selection):
                by_chapter.setdefault(chapter, []).extend(paths)
        return by_chapter

    @model_validator(mode="after")
    def _check_assignments(self) -> Self:
        for name in self.assignments:
            if not 0 < len(name.strip()) <= LONGEST_ASSIGNMENT_NAME:
                raise ValueError(
                    f"an assignment's name must have 1 to {LONGEST_ASSIGNMENT_NAME} characters"
                )
        for first, second in combinations(self.declared, 2):
            names = f"{toml_string(first.name)} and {toml_string(second.name)}"
            if shared := set(first.chapters) & set(second.chapters):
                raise ValueError(f"{min(shared)} would be in both {names}, and can be in only one")
            if first.filename.casefold() == second.filename.casefold():
                raise ValueError(f"the names {names} are too alike: rename one assignment")
        return self

    @model_validator(mode="after")
    def _check_credit(self) -> Self:
        for cause, allowance in self.credit.causes.items():
            if allowance.share and cause in EARN_NOTHING:
                raise ValueError(
                    f"{toml_string(cause)} under [credit] is no diagnosed mistake, "
                    "so it can have only a comment"
                )
        return self
