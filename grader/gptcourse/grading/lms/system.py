"""What every system must offer: whose each file of its download is, and its gradebook's form."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from gptcourse.grading.common.csv_files import Table, format_number, read_number
from gptcourse.grading.common.names import normalize
from gptcourse.grading.ledger.records import Attempt, Flag, Identity
from gptcourse.grading.students.people import Person
from gptcourse.grading.students.roster import row_identity
from gptcourse.notebook.archives import File


@dataclass
class Origin:
    """What a download says of one of its files."""

    submitter: Identity
    inside: tuple[str, ...]  # Its path, as the student named it.
    time: str = ""
    upload: int = 0
    late: bool = False
    members: list[Identity] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    is_guessed: bool = False
    unreadable: str = ""  # Why it cannot be a notebook, if its name tells.
    secret: str = ""


@dataclass
class Known:
    """What the course knows already, with which to settle a name that has two readings."""

    people: list[Identity] = field(default_factory=list)
    files: list[tuple[Identity, str]] = field(default_factory=list)  # Each with who sent it.
    titles: list[str] = field(default_factory=list)  # Of assignments.
    chapters: Sequence[str] = ()

    def names_by_id(self, kind: str) -> dict[str, str]:
        return {p.ids[k]: p.name for p in self.people for k in ("any", kind) if k in p.ids}


# For each file that a system recognises: whose it is, or what it is if it is nobody's.
Origins = dict[File, Origin | str]


@dataclass(frozen=True)
class Column:
    index: int
    title: str  # Without what the LMS adds to it.
    points: float | None = None  # None if it does not say.
    refusal: str = ""  # Why points cannot go into it.
    advice: str = ""


class Sheet:
    """An LMS's export of its gradebook, in which cells are filled."""

    system = ""
    id_column = ""  # The kind of id that its column "ID" holds.
    blanks: tuple[str, ...] = ("", "-")
    is_one_assignment = False
    takes_extra_credit = True
    has_own_late_policy = False  # It deducts from the grades that are uploaded for late work.
    # The titles of the columns that go into the upload beside ours. None keeps every column.
    identifying_titles: Collection[str] | None = None
    meaning_of_a_blank = ""  # For the student's course grade.
    upload_advice = ""

    def __init__(self, table: Table, top: int) -> None:
        self.path, self.delimiter = table.path, table.delimiter
        self.header, *self.body = table.rows[top:]
        for row in self.body:
            row += [""] * (len(self.header) - len(row))
        self.titles = list(map(normalize, self.header))
        self.decimal = "," if self.delimiter == ";" else "."
        self.filled_columns: set[int] = set()

    def people(self) -> list[tuple[Identity, list[str]]]:
        """Each student, with their row."""
        source = f"{self.system.lower()}-sheet"
        found = [(row_identity(source, self.titles, row, self.id_column), row) for row in self.body]
        return [(who, row) for who, row in found if who]

    def columns(self) -> list[Column]:
        raise NotImplementedError

    def add_column(self, title: str, points: float) -> Column:
        raise NotImplementedError

    def refusal(self, row: list[str]) -> str:
        """Why the LMS would not take a grade for this row, if it would not."""
        return ""

    def value_in(self, cell: str) -> float | None:
        """The grade that a cell holds, if it is a number."""
        return read_number(cell, self.decimal)

    def rows_to_upload(self) -> list[list[str]]:
        """The header and the rows, without the columns of other assignments.

        Those hold the grades of the day of the export, which would replace any newer ones.
        """
        rows = [self.header, *self.body]
        if self.identifying_titles is None:
            return rows
        kept = [
            index
            for index, title in enumerate(self.titles)
            if title in self.identifying_titles or index in self.filled_columns
        ]
        return [[row[index] for index in kept] for row in rows]

    def score(self, value: float) -> str:
        return format_number(value).replace(".", self.decimal)

    def _insert(self, index: int, heading: str) -> None:
        self.header.insert(index, heading)
        self.titles.insert(index, normalize(heading))
        for row in self.body:
            row.insert(index, "")


@dataclass(frozen=True)
class Address:
    """Where a person's feedback goes in an LMS's bulk upload."""

    path: str = ""  # Within the zip. Empty if the LMS's id for their hand-in is not known.
    objection: str = ""  # Why a page there might reach somebody else.
    advice: str = ""  # What the instructor should know before uploading it.


@dataclass(frozen=True)
class System:
    name: str
    origins: Callable[[list[File], Known], Origins]
    sheet: Callable[[Table], Sheet | None] = lambda table: None
    # Takes a person, their hand-ins in this system, and the rows of every LMS file so far.
    feedback_address: Callable[[Person, list[Attempt], list[Identity]], Address] | None = None
    feedback_advice: str = ""


def set_as_such(attempts: list[Attempt]) -> list[Attempt]:
    """Without those that only came along with another week's work, and have that week's ids."""
    return [each for each in attempts if each.chapter in each.chapters] or attempts


def first_match(
    pattern: re.Pattern[str], file: File
) -> tuple[re.Match[str], tuple[str, ...]] | None:
    """The outermost part of a file's path that fits a pattern, and the student's own path."""
    for depth, part in enumerate(file.parts):
        if match := pattern.fullmatch(part):
            return match, file.parts[depth + 1 :] or (match["file"] or "",)
    return None


def header_row(table: Table, fits: Callable[[set[str]], object]) -> int | None:
    """Which row holds the titles. People put a line or two of their own above it."""
    return next(
        (i for i, row in enumerate(table.rows[:20]) if fits(set(map(normalize, row)))), None
    )
