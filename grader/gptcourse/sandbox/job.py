"""What goes into a run, and what comes out. Both are plain data, so a job can travel."""

import re
from dataclasses import dataclass, field
from typing import Any

from gptcheck.judging.limits import TIME_LIMIT_SECONDS

CHECK = re.compile(r'check\("(\w+)", \1\)')  # A test cell as the course writes it.
# With a grade id, these name the steps that can be left out without deciding a test.
DIAGNOSIS = "diagnosis of "  # It follows a failing verdict.
REPLAY = "replay of "  # An instructor's test is run for what it defines, and is not scored.
FORGIVING = "forgiving of "  # An instructor's test is tried with the reference's answers.
OPTIONAL_STEPS = (DIAGNOSIS, REPLAY, FORGIVING)
MACHINE_FAULT = 75  # How a kernel exits when there is no room for what it must write.
WITHHELD = "This test fails. Some of it is hidden, so its error is not shown."
PASSES = "This test passes."


def checked_name(test: str) -> str:
    """The exercise that a test cell checks, or "" if the cell is an instructor's own test."""
    match = CHECK.fullmatch(test.strip())
    return match[1] if match else ""


@dataclass(frozen=True)
class Limits:
    # For one statement or check: computing or asleep, but not queueing.
    seconds: float = TIME_LIMIT_SECONDS
    memory_mb: int = 2048  # On top of what torch itself takes.
    disk_mb: int = 64
    threads: int = 32
    output_characters: int = 4000  # For one cell.

    @property
    def seconds_before_checks(self) -> float:
        return 3 * self.seconds


@dataclass(frozen=True)
class Job:
    """One submission, reduced to the code that has to run."""

    setup: str
    cells: list[str]  # The student's code cells, in their order.
    tests: dict[str, str]  # The master's test cells, by grade id.
    seed: int | None = None  # For a second round of each check.
    limits: Limits = Limits()
    hidden: list[str] = field(default_factory=list)  # Folders that must not be readable.
    # Tests that run in the notebook's order, by how many cells come first. The rest run last.
    positions: dict[str, int] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # The instructor's data, in base 64.
    # The .py files that the student handed in beside the notebook: their text, by relative path.
    modules: dict[str, str] = field(default_factory=dict)
    hidden_tests: list[str] = field(default_factory=list)  # The tests that have hidden lines.
    allows_no_isolation: bool = False  # The instructor has asked for that, with --no-isolation.
    # Which of `cells` the instructor wrote. An exercise that one of these calls for a test is what
    # the test is about, and so is never forgiven as a helper.
    instructors_cells: list[int] = field(default_factory=list)


@dataclass
class Progress:
    """What the kernels so far have made of a job. The next one goes on from there."""

    skipped: list[str]  # Steps that are not to be taken: stopped ones, and tests that are settled.
    needed_only: bool  # Whether to leave out the scratch work.
    stopped_statements: int
    completed: dict[str, int]  # For each instructor's test: how many of its statements ran.


@dataclass
class Faults:
    """What is wrong with one answer in itself."""

    causes: list[str]
    is_whole: bool | None = None  # Whether those are all. True with no cause: nothing is wrong.

    @property
    def is_none(self) -> bool:
        return bool(self.is_whole) and not self.causes


@dataclass
class Verdict:
    passed: bool
    message: str
    causes: list[str] = field(default_factory=list)
    points: float | None = None  # What an instructor's test says was earned. None means all.
    exhibits: dict[str, Any] = field(default_factory=dict)  # For `gptcheck.picturing.failure`.
    # Of a failing check: its faults with right helpers, and then those of each wrong helper that
    # it calls. Empty in an earlier release's records.
    faults: list[Faults] = field(default_factory=list)
    private_message: str = ""  # What a hidden test said. It is for the instructor alone.
    # What an instructor's test that is right in itself gives with right helpers. None means all.
    points_with_right_helpers: float | None = None

    @classmethod
    def failing(cls, cause: str, message: str) -> "Verdict":
        return cls(False, message, [cause], faults=[Faults([cause])])

    @property
    def is_right_in_itself(self) -> bool:
        return bool(self.faults) and self.faults[0].is_none

    def earned(self, out_of: float) -> float:
        return self.passed * (out_of if self.points is None else min(self.points, out_of))


@dataclass
class Result:
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # By grade id.
    outputs: dict[int, str] = field(default_factory=dict)  # By index into the job's cells.
    notes: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)  # The student is shown these, and the notes.
    not_isolated: list[str] = field(default_factory=list)
    fault: str = ""  # Of the machine or of the checker. It has left some tests with no verdict.
    private_flags: list[str] = field(default_factory=list)  # Suspicions, for the instructor alone.
