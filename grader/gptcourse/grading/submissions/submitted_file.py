"""One of a student's files, on its way from the download to the ledger."""

import sys
from dataclasses import dataclass
from enum import Enum, auto

from gptcourse.grading.ledger.records import Attempt
from gptcourse.notebook.master import Master
from gptcourse.sandbox.job import Job

NotGraded = list[tuple[str, str]]  # The path of each file that is not graded, and the reason.
BETWEEN_FIELDS = '", "'  # In JSON, where one field's text ends and the next field begins.


class CopyKind(Enum):
    """Which copy of a chapter a notebook is. Some students hand in their whole course folder."""

    WORKING = auto()  # The one that the student works in.
    BACKUP = auto()  # One that `reset` or `repair` has put aside in backups/.
    SOLVED = auto()  # The course's solved notebook, perhaps with changes.


@dataclass(eq=False)
class SubmittedFile:
    """A file, with what has been learned about it so far. It need not be a notebook."""

    attempt: Attempt
    filename: str  # As the student named it.
    folder: str = ""  # Where the student put it: "" or a path that ends in a slash.
    module_text: str | None = None  # If it is a .py file.

    # The rest is set only for a notebook.
    copy_kind: CopyKind = CopyKind.WORKING
    json_pieces: tuple[str, ...] = ()  # See `keep_cells`.
    master: Master | None = None  # The edition of the chapter that it was read against.
    job: Job | None = None

    @property
    def is_notebook(self) -> bool:
        """Whether it was read as one of the course's chapters."""
        return not self.attempt.unreadable_reason

    @property
    def is_blank(self) -> bool:
        """Whether it is a notebook in which nothing has been attempted."""
        return self.attempt.summary is not None and self.attempt.summary.is_blank

    def keep_cells(self, cells_json: bytes) -> None:
        """Hold the notebook's JSON until the ledger takes it, in very little memory.

        A whole class's notebooks are held at once, and nearly all of each is the chapter's own
        text and figures. So the JSON is cut into pieces, and equal pieces are stored only once.
        """
        pieces = cells_json.decode().split(BETWEEN_FIELDS)
        self.json_pieces = tuple(sys.intern(piece) for piece in pieces)

    def cells_json(self) -> bytes:
        """Return the notebook as the ledger keeps it: only what grading reads, as JSON."""
        return BETWEEN_FIELDS.join(self.json_pieces).encode()
