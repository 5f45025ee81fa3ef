"""The sandbox's input (`Job`) and output (`Result`).

Both are plain data, so that a job can be sent to another process or machine. The field names are a
file format: results and limits are stored in ledgers, and a job's fields go into stored ids.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from gptcheck.judging.limits import TIME_LIMIT_SECONDS

# A test cell as the course writes it: check("relu", relu). Any other test is an instructor's.
CHECK = re.compile(r'check\("(\w+)", \1\)')
WITHHELD = "This test fails. Some of it is hidden, so its error is not shown."
PASSES = "This test passes."


def checked_name(test: str) -> str:
    """Return the exercise that a test cell checks, or "" if the cell is an instructor's test."""
    match = CHECK.fullmatch(test.strip())
    return match[1] if match else ""


@dataclass(frozen=True)
class Limits:
    """What a submission's code may use."""

    # For one statement or check. Computing and sleeping count; waiting for a free core does not.
    seconds: float = TIME_LIMIT_SECONDS
    memory_mb: int = 2048  # On top of what torch itself takes.
    disk_mb: int = 64
    threads: int = 32
    output_characters: int = 4000  # For one cell.

    @property
    def seconds_before_checks(self) -> float:
        """The time limit for all the student's statements together."""
        return 3 * self.seconds


@dataclass(frozen=True)
class Job:
    """One submission, reduced to the code that has to run."""

    setup: str  # The master's set-up cell.
    cells: list[str]  # The student's code cells, in order.
    tests: dict[str, str]  # The master's test cells, by grade id.
    seed: int | None = None  # The course's secret seed, for a second round of each check.
    limits: Limits = Limits()
    hidden: list[str] = field(default_factory=list)  # Folders that the code must not read.
    # For each test that runs in its place in the notebook: how many cells come before it.
    # The other tests run after the last cell.
    positions: dict[str, int] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # The instructor's data, in base 64.
    # The .py files that the student submitted beside the notebook: their text, by relative path.
    modules: dict[str, str] = field(default_factory=dict)
    hidden_tests: list[str] = field(default_factory=list)  # Grade ids of tests with hidden lines.
    allows_no_isolation: bool = False  # Whether the instructor gave --no-isolation.
    # Indices of the `cells` that the instructor wrote. If a test calls an exercise through one of
    # them, that exercise is what the test is about, so it is never forgiven as a helper.
    instructors_cells: list[int] = field(default_factory=list)


@dataclass
class Faults:
    """What is wrong with one answer in itself, apart from the helpers that it calls."""

    causes: list[str]
    is_whole: bool | None = None  # Whether `causes` explains all that is wrong. None if unknown.

    @property
    def is_none(self) -> bool:
        """Whether nothing is wrong: the list of causes is complete, and empty."""
        return bool(self.is_whole) and not self.causes


@dataclass
class Verdict:
    """The outcome of one test."""

    passed: bool
    message: str
    causes: list[str] = field(default_factory=list)
    points: float | None = None  # What an instructor's test says was earned. None means all.
    exhibits: dict[str, Any] = field(default_factory=dict)  # For `gptcheck.picturing.failure`.
    # For a failing check: first the answer's faults when its helpers are right, and then the faults
    # of each wrong helper that it calls. Records from an earlier release have none.
    faults: list[Faults] = field(default_factory=list)
    private_message: str = ""  # What a hidden test said. Only the instructor sees it.
    # What an instructor's test gives when its helpers are right. None means all.
    points_with_right_helpers: float | None = None

    @classmethod
    def failing(cls, cause: str, message: str) -> "Verdict":
        """Return a failing verdict with one cause."""
        return cls(passed=False, message=message, causes=[cause], faults=[Faults([cause])])

    @property
    def is_right_in_itself(self) -> bool:
        """Whether the answer loses points only because a helper that it calls is wrong."""
        return bool(self.faults) and self.faults[0].is_none

    def earned(self, out_of: float) -> float:
        """Return the points earned on a test that is worth `out_of`, before any partial credit."""
        if not self.passed:
            return 0.0
        if self.points is None:
            return out_of
        return min(self.points, out_of)


@dataclass
class Result:
    """Everything that running a job found out."""

    verdicts: dict[str, Verdict] = field(default_factory=dict)  # By grade id.
    outputs: dict[int, str] = field(default_factory=dict)  # By index into the job's cells.
    notes: list[str] = field(default_factory=list)  # For the student and the instructor.
    flags: list[str] = field(default_factory=list)  # Like notes, but a person should take a look.
    not_isolated: list[str] = field(default_factory=list)  # What the machine could not isolate.
    fault: str = ""  # A failure of the machine or the checker that left tests without a verdict.
    private_flags: list[str] = field(default_factory=list)  # Suspicions, for the instructor alone.
