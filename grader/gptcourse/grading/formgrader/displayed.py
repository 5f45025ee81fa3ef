"""What `grade` last showed in formgrader, which the gradebook keeps beside each submission."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from gptcourse.grading.ledger.records import Entry, Record
from gptcourse.grading.ledger.serialization import stored_as
from gptcourse.grading.ledger.store import Ledger

UNMARKED = [None, None, False]  # A mark is its score, its extra credit, and whether it is waiting.


@dataclass
class DisplayedState:
    """What a marker has before them, for one student and chapter."""

    submitter: Annotated[str, stored_as("sender")]
    creation_id: Annotated[str, stored_as("born")]  # Of the sender's record.
    attempt_id: Annotated[str, stored_as("attempt")]
    student_refs: Annotated[list[str], stored_as("student")]  # Their refs.
    submitters: Annotated[list[str], stored_as("senders")]  # Of all their attempts at the chapter.
    answer_ids: Annotated[dict[str, str], stored_as("answers")]  # By cell,
    points: dict[str, float]  # as are these.
    values: dict[str, Any] = field(default_factory=dict)  # As `marks.entered` gives them.
    flags: list[str] = field(default_factory=list)
    penalty: float = 0
    page: str = ""  # Names the content of the notebook in autograded/,
    size: int = -1  # by whose size one that stock nbgrader has put there is noticed.
    # The student's entries up to this time on the ledger's clock were taken into account.
    # It is None in what an earlier release wrote, which had `version` instead: see upgrading.py.
    clock: int | None = None
    version: str = field(default="", compare=False)

    def records(self, ledger: Ledger, chapter: str) -> list[Record]:
        """Those that may hold the student's entries. The record of the attempt on show is first."""
        submitters = dict.fromkeys([self.submitter, *self.submitters, *self.student_refs])
        found = (ledger.records.get((submitter, chapter)) for submitter in submitters)
        return [record for record in found if record]

    def own_entries(self, ledger: Ledger, chapter: str) -> list[Entry]:
        """What was entered on the student's own copy, and not on a group-mate's. Oldest first."""
        refs = set(self.student_refs)
        entries = [
            entry
            for record in self.records(ledger, chapter)
            for entry in record.entries
            if refs.intersection(entry.student_refs)
        ]
        return sorted(entries, key=lambda entry: entry.clock)

    def of_one_cell(self, kind: str, cell: str) -> "DisplayedState":
        """Only what bears on one mark or one comment."""
        return replace(
            self,
            answer_ids={name: each for name, each in self.answer_ids.items() if name == cell},
            points={name: each for name, each in self.points.items() if name == cell},
            values={key: each for key, each in self.values.items() if key == f"{kind} {cell}"},
            flags=[],
        )


def page_path(course: Path, student: str, chapter: str) -> Path:
    """Where nbgrader, and so formgrader, looks for a graded submission."""
    return course / "autograded" / student / chapter / f"{chapter}.ipynb"


def size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except (OSError, UnicodeEncodeError):  # The name may be from a run in another locale.
        return None
