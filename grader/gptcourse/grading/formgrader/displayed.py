"""What `grade` last displayed in formgrader.

nbgrader's gradebook holds only the current value of a mark. It does not say who wrote that value,
or which answer they were looking at. So whenever `grade` writes a submission, it also stores a
`DisplayedState`: the attempt that it put on display, and every value that it wrote. In the next
run, whatever differs from that state was entered by a person, with that attempt in front of them.

These classes are stored as JSON in the gradebook, so their stored keys never change.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple, Self

from pydantic import PlainSerializer, PlainValidator

from gptcourse.grading.ledger.records import COMMENT, EXTENSION, MARK, Entry, Record
from gptcourse.grading.ledger.serialization import refuse_unknown_keys, stored_as
from gptcourse.grading.ledger.store import Ledger

# A value is stored under its kind and its cell, with a space between. These two have no cell.
EXTENSION_KEY = f"{EXTENSION} "
FLAGGED_KEY = "flagged "
UNKNOWN_SIZE = -1
# Stands for the id of an answer that an older format did not record. It matches no real answer.
UNKNOWN_ANSWER = "?"


class Mark(NamedTuple):
    """What a person can change in one of nbgrader's grades. It is stored as a list."""

    score: float | None
    extra_credit: float | None
    is_waiting: bool
    """Whether formgrader lists it as needing a manual grade. Its Resolve button clears this."""


UNMARKED = Mark(score=None, extra_credit=None, is_waiting=False)


@dataclass
class EditableValues:
    """All that a person can change in one submission. Empty marks and comments are left out."""

    marks: dict[str, Mark] = field(default_factory=dict)
    """By grade id."""
    comments: dict[str, str] = field(default_factory=dict)
    """By grade id."""
    extension: float | None = None
    """In seconds."""
    is_flagged: bool = False

    def add_mark(self, cell: str, mark: Mark) -> None:
        """Add a mark, unless it is empty. Extra credit of 0 is the same as none."""
        if mark.score is not None or mark.extra_credit:
            self.marks[cell] = mark._replace(extra_credit=mark.extra_credit or None)

    def add_comment(self, cell: str, text: str | None) -> None:
        """Add a comment, unless it is empty."""
        if text:
            self.comments[cell] = text

    def to_stored(self) -> dict[str, Any]:
        """Return the stored form, as in {"flagged ": True, "mark relu": [1, None, False]}."""
        stored: dict[str, Any] = {}
        if self.is_flagged:
            stored[FLAGGED_KEY] = True
        if self.extension:
            stored[EXTENSION_KEY] = self.extension
        for cell, mark in self.marks.items():
            stored[f"{MARK} {cell}"] = list(mark)
        for cell, text in self.comments.items():
            stored[f"{COMMENT} {cell}"] = text
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        values = cls(extension=stored.get(EXTENSION_KEY), is_flagged=FLAGGED_KEY in stored)
        for key, value in stored.items():
            kind, _, cell = key.partition(" ")
            if kind == MARK:
                values.marks[cell] = Mark(*value)
            elif kind == COMMENT:
                values.comments[cell] = value
        return values


StoredValues = Annotated[
    EditableValues,
    PlainValidator(EditableValues.from_stored),
    PlainSerializer(EditableValues.to_stored, return_type=Any),
]


@refuse_unknown_keys
@dataclass
class DisplayedState:
    """What a marker has in front of them, for one student and chapter."""

    submitter: Annotated[str, stored_as("sender")]
    """The ref of whoever submitted the attempt on display."""
    creation_id: Annotated[str, stored_as("born")]
    """The `Record.creation_id` of that submitter's record."""
    attempt_id: Annotated[str, stored_as("attempt")]
    """The attempt on display."""
    student_refs: Annotated[list[str], stored_as("student")]
    """The refs of the student, who in group work need not be the submitter."""
    submitters: Annotated[list[str], stored_as("senders")]
    """The refs of the submitters of all the student's attempts at the chapter."""
    answer_ids: Annotated[dict[str, str], stored_as("answers")]
    """By grade id: the `Attempt.answer_id` of the answer on display."""
    points: dict[str, float]
    """By grade id: what the cell is out of."""
    values: StoredValues = field(default_factory=EditableValues)
    """The values as they were last written, or last taken into the ledger."""
    flags: list[str] = field(default_factory=list)
    """The texts of the grade's flags."""
    penalty: float = 0
    """The late penalty."""
    page_id: Annotated[str, stored_as("page")] = ""
    """A digest of all that the notebook in autograded/ was built from."""
    page_size: Annotated[int, stored_as("size")] = UNKNOWN_SIZE
    """That notebook's size in bytes. Another size means that stock nbgrader has replaced it."""
    clock: int | None = None
    """The values reflect the student's entries up to this time on the ledger's clock.

    It is None until a state of an older format has been compared with the ledger, and stays so
    while the ledger has lost the student's work. See migrations/format_2.py.
    """
    format_2_version: Annotated[str, stored_as("version")] = field(default="", compare=False)
    """What format 2 had instead of `clock`."""

    def find_records(self, ledger: Ledger, chapter: str) -> list[Record]:
        """Return the records that may hold the student's entries, the displayed attempt's first."""
        refs = dict.fromkeys([self.submitter, *self.submitters, *self.student_refs])
        return [ledger.records[ref, chapter] for ref in refs if (ref, chapter) in ledger.records]

    def find_own_entries(self, ledger: Ledger, chapter: str) -> list[Entry]:
        """Return the entries for this student, and not for others in their group, oldest first."""
        entries = []
        for record in self.find_records(ledger, chapter):
            entries += [entry for entry in record.entries if self.is_own_entry(entry)]
        return sorted(entries, key=lambda entry: entry.clock)

    def is_own_entry(self, entry: Entry) -> bool:
        return not set(self.student_refs).isdisjoint(entry.student_refs)

    def narrow_to(self, kind: str, cell: str) -> Self:
        """Return a copy with only what bears on one cell's `MARK`, or on its `COMMENT`."""
        values = EditableValues()
        if kind == MARK:
            values.marks = _only(cell, self.values.marks)
        else:
            values.comments = _only(cell, self.values.comments)
        return replace(
            self,
            answer_ids=_only(cell, self.answer_ids),
            points=_only(cell, self.points),
            values=values,
            flags=[],
        )


@dataclass
class DisplayedStudent:
    """What `grade` last wrote about one student."""

    refs: Annotated[list[str], stored_as("student")]
    """The refs of the student's identities."""
    record_keys: Annotated[list[tuple[str, str]], stored_as("records")]
    """The submitter and chapter of each record that has work of theirs."""
    names: list[str] = field(default_factory=list)
    """Their first name and their last name."""


def _only(cell: str, by_cell: dict[str, Any]) -> dict[str, Any]:
    """Return a dict without the values for any other cell."""
    return {cell: by_cell[cell]} if cell in by_cell else {}
