"""What the rest of grading needs from an LMS, and some helpers that the LMSs' modules share.

A `System` says whose each file of a download is (`Origin`), reads the LMS's gradebook (`Sheet`),
and says where feedback goes (`Address`).
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from gptcourse.grading.common.csv_files import (
    MOST_ROWS_TO_HEADER,
    Table,
    format_number,
    read_number,
)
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
    time: str = ""  # In ISO form. With no offset, it is by the course's clock.
    upload: int = 0  # The LMS's own number for it, which is larger for a later upload.
    late: bool = False  # Whether the LMS has marked it as late.
    members: list[Identity] = field(default_factory=list)  # If the download names a whole group.
    flags: list[Flag] = field(default_factory=list)
    is_guessed: bool = False  # Its name could also be read as another submitter's.
    unreadable: str = ""  # Why it cannot be a notebook, if its name tells.
    secret: str = ""  # By which nbgrader's exchange gets feedback back to the submitter.


# For each file that a system recognises: whose it is, or what it is if it is nobody's.
Origins = dict[File, Origin | str]


@dataclass
class Known:
    """What the course knows already, which helps with a file name that can be read in two ways."""

    people: list[Identity] = field(default_factory=list)
    files: list[tuple[Identity, str]] = field(default_factory=list)  # Each with its submitter.
    titles: list[str] = field(default_factory=list)  # Of assignments.
    chapters: Sequence[str] = ()

    def names_by_id(self, kind: str) -> dict[str, str]:
        """Return people's names by their ids of this kind, and by their ids of no known kind."""
        names = {}
        for identity in self.people:
            for id_kind in ("any", kind):
                if id_kind in identity.ids:
                    names[identity.ids[id_kind]] = identity.name
        return names

    def group_names(self) -> set[str]:
        """Return the normalized name of every group in the class lists."""
        return {normalize(group) for identity in self.people for group in identity.groups}


@dataclass(frozen=True)
class Column:
    """A column of an LMS's gradebook that holds the grades for one assignment."""

    index: int
    title: str  # Without what the LMS adds to it.
    points: float | None = None  # What it is out of. None if it does not say.
    refusal: str = ""  # Why points cannot go into it, to follow its title: "is shown as Letter".
    advice: str = ""  # What the instructor has to do about it in the LMS.


class Sheet:
    """An LMS's export of its gradebook, into which grades are written. Each LMS has a subclass."""

    system = ""  # The LMS's name.
    id_column = ""  # The kind of id that its column "ID" holds.
    blanks: tuple[str, ...] = ("", "-")  # What it writes in a cell with no grade, in lower case.
    is_one_assignment = False  # It has a single column of grades.
    takes_extra_credit = True  # It accepts a grade above the maximum.
    has_own_late_policy = False  # It deducts from the grades that are uploaded for late work.
    # The titles of the columns that go into the upload beside ours. None keeps every column.
    identifying_titles: Collection[str] | None = None
    meaning_of_a_blank = ""  # For the student's course grade.
    upload_advice = ""

    def __init__(self, table: Table, header_index: int) -> None:
        self.path = table.path
        self.delimiter = table.delimiter
        self.header = table.rows[header_index]
        self.body = table.rows[header_index + 1 :]
        for row in self.body:  # A spreadsheet may have dropped the empty cells at a row's end.
            row += [""] * (len(self.header) - len(row))
        self.titles = [normalize(heading) for heading in self.header]
        self.decimal = "," if self.delimiter == ";" else "."  # The decimal mark.
        self.filled_columns: set[int] = set()

    def people(self) -> list[tuple[Identity, list[str]]]:
        """Return each student, with their row."""
        source = f"{self.system.lower()}-sheet"
        people = []
        for row in self.body:
            if identity := row_identity(source, self.titles, row, self.id_column):
                people.append((identity, row))
        return people

    def columns(self) -> list[Column]:
        """Return the columns that hold an assignment's grades."""
        raise NotImplementedError

    def add_column(self, title: str, points: float) -> Column:
        """Add an empty column for an assignment that the LMS does not have yet, and return it."""
        raise NotImplementedError

    def refusal(self, row: list[str]) -> str:
        """Return why the LMS would not take a grade for this row, or "" if it would."""
        return ""

    def value_in(self, cell: str) -> float | None:
        """Return the grade that a cell holds, or None if it is not a number."""
        return read_number(cell, self.decimal)

    def rows_to_upload(self) -> list[list[str]]:
        """Return the header and the rows, without the columns of other assignments.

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
        """Return a grade as this file writes numbers."""
        return format_number(value).replace(".", self.decimal)

    def _insert_column(self, index: int, heading: str) -> None:
        self.header.insert(index, heading)
        self.titles.insert(index, normalize(heading))
        for row in self.body:
            row.insert(index, "")


@dataclass(frozen=True)
class Address:
    """Where a person's feedback goes in an LMS's bulk upload."""

    path: str = ""  # Within the zip. Empty if the LMS's id for their submission is not known.
    objection: str = ""  # Why a page there might reach somebody else.
    advice: str = ""  # What the instructor should know before uploading it.


@dataclass(frozen=True)
class System:
    """One LMS. The package's docstring says how to add another."""

    name: str
    origins: Callable[[list[File], Known], Origins]
    sheet: Callable[[Table], Sheet | None] = lambda table: None  # None if it is not this LMS's.
    # Takes a person, their attempts in this system, and the rows of every LMS file so far.
    feedback_address: Callable[[Person, list[Attempt], list[Identity]], Address] | None = None
    feedback_advice: str = ""


@dataclass(frozen=True)
class NamedPart:
    """The part of a file's path that an LMS has named: a folder, or the file itself."""

    match: re.Match[str]
    inside: tuple[str, ...]  # The file's path, as the student named it.


def find_named_part(pattern: re.Pattern[str], file: File) -> NamedPart | None:
    """Return the outermost part of a file's path that fits a pattern, or None.

    The pattern's group "file" is the student's own name for a file that the LMS has renamed.
    """
    for depth, part in enumerate(file.parts):
        if match := pattern.fullmatch(part):
            below = file.parts[depth + 1 :]
            if below:
                return NamedPart(match, below)
            return NamedPart(match, (match["file"] or "",))
    return None


def find_header(table: Table, fits: Callable[[set[str]], bool]) -> int | None:
    """Return the index of the first row near the top whose normalized cells fit, or None."""
    for index, row in enumerate(table.rows[:MOST_ROWS_TO_HEADER]):
        if fits({normalize(cell) for cell in row}):
            return index
    return None


def without_incidental(attempts: list[Attempt]) -> list[Attempt]:
    """Return the attempts that were handed in for their own chapter, or all if none was.

    The others only came along with another week's work, and have that week's ids.
    """
    return [attempt for attempt in attempts if attempt.chapter in attempt.chapters] or attempts
