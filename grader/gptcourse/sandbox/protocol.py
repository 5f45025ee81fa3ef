"""All that the grader and a kernel say to each other.

They share a temporary folder:

    job.json       the `Job` and the `Progress`, which the grader writes before the kernel starts
    events.jsonl   one event on each line, which the kernel appends and the grader follows
    scratch/       the kernel's working folder, and the only one in which it may create files

A kernel sends `KernelStarted` and `Confined`, and then either `SetupFailed`, or the events of its
steps followed by `Finished`. It announces each step before taking it, so if it hangs or dies, the
grader knows where, and can start another kernel that leaves that step out. Steps are named so:

    "3.parse"                  parsing cell 3
    "3.0"                      running the first statement of cell 3
    "check-relu"               running the test with this grade id
    "diagnosis of check-relu"  an optional step for that test: see `OPTIONAL_STEP_PREFIXES`

The student's code runs in the kernel, and can write anything into the event file. So the grader
reads it only through `event_reader.py`, which checks every event against the types below.
"""

import errno
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gptcourse.sandbox.job import Job, Limits, Verdict

JOB_FILE = "job.json"
EVENT_FILE = "events.jsonl"
SCRATCH_FOLDER = "scratch"

# A kernel's exit code when the disk has no room for what it must write. (EX_TEMPFAIL on Unix.)
EXIT_DISK_FULL = 75

# One of these and a grade id name a step that can be left out without deciding the test.
DIAGNOSIS = "diagnosis of "  # Finding out why the test has failed.
REPLAY = "replay of "  # Running an instructor's test only for what it defines.
FORGIVING = "forgiving of "  # Trying an instructor's test with the reference's helpers.
OPTIONAL_STEP_PREFIXES = (DIAGNOSIS, REPLAY, FORGIVING)


def is_optional_step(step: str, job: Job) -> bool:
    """Return whether a step is one of the optional steps of one of the job's tests."""
    return any(
        step.startswith(prefix) and step.removeprefix(prefix) in job.tests
        for prefix in OPTIONAL_STEP_PREFIXES
    )


# From the grader to a kernel.


@dataclass
class Progress:
    """How far earlier kernels got with a job. The defaults are those of the first kernel."""

    # Steps that had to be stopped, and tests that are settled.
    skipped_steps: list[str] = field(default_factory=list)
    # Whether to leave out the scratch work: the statements that no test depends on.
    skips_scratch_work: bool = False
    stopped_statement_count: int = 0
    # For each instructor's test, by grade id: how many of its statements ran to their end.
    completed_statements: dict[str, int] = field(default_factory=dict)


def write_job(folder: Path, job: Job, progress: Progress) -> None:
    """Prepare an empty folder for a kernel."""
    content = {"job": asdict(job), "progress": asdict(progress)}
    (folder / JOB_FILE).write_text(json.dumps(content), "utf-8")
    (folder / SCRATCH_FOLDER).mkdir()


def read_job(folder: Path) -> tuple[Job, Progress]:
    """Return what `write_job` wrote."""
    content = json.loads((folder / JOB_FILE).read_text("utf-8"))
    job_fields = content["job"]
    job_fields["limits"] = Limits(**job_fields["limits"])
    return Job(**job_fields), Progress(**content["progress"])


# From a kernel to the grader. The first three count only before the first step, when none of the
# student's code has run.


@dataclass
class KernelStarted:
    """Names the process to measure, which is not always the one that was launched.

    On Windows, a virtual environment's Python only starts the real one, and waits for it.
    """

    pid: int


@dataclass
class Confined:
    """The kernel has confined itself as far as the machine allows."""

    not_isolated: list[str]


@dataclass
class SetupFailed:
    """The chapter's set-up cell raised, which is no fault of the student's."""

    error: str


@dataclass
class StepStarted:
    """A step begins. Announcing the current step again restarts its clock."""

    step: str
    source: str = ""  # How the step's code begins, for messages.
    seconds: float | None = None  # For a test: what this stage may take, if not the job's limit.


@dataclass
class CellOutput:
    """What one of the student's cells printed."""

    cell: int
    text: str


@dataclass
class ModuleMissing:
    """One of the student's imports failed."""

    name: str


@dataclass
class StatementsCompleted:
    """How many statements of the current step, an instructor's test, have run to their end."""

    count: int


@dataclass
class VerdictReached:
    """The verdict of the current step, a test. It replaces any earlier verdict of that test."""

    grade_id: str
    verdict: Verdict


@dataclass
class CheckerFailed:
    """The checker itself raised in the current step, so that test gets no verdict."""

    grade_id: str
    reason: str


@dataclass
class Note:
    """A line for `Result.notes`."""

    text: str


@dataclass
class PublicFlag:
    """A line for `Result.flags`."""

    text: str


@dataclass
class PrivateFlag:
    """A line for `Result.private_flags`."""

    text: str


@dataclass
class Suspicion:
    """A provisional private flag on the current step. A later one replaces it; "" withdraws it."""

    text: str


@dataclass
class Aborted:
    """The kernel is about to exit, and gives the reason. It counts only as the last event."""

    reason: str  # It completes a sentence: "This answer ran out of memory."


@dataclass
class Finished:
    """The kernel has taken every step."""


Event = (
    KernelStarted
    | Confined
    | SetupFailed
    | StepStarted
    | CellOutput
    | ModuleMissing
    | StatementsCompleted
    | VerdictReached
    | CheckerFailed
    | Note
    | PublicFlag
    | PrivateFlag
    | Suspicion
    | Aborted
    | Finished
)


class EventWriter:
    """A kernel's end of the event file. A line is `{"kind": "Note", "fields": {"text": "..."}}`."""

    def __init__(self, folder: Path) -> None:
        self._file = (folder / EVENT_FILE).open("a", encoding="utf-8")
        # Bound here, before the student's code has had a chance to patch `json`.
        self._encode = json.JSONEncoder(default=vars).encode

    def send(self, event: Event) -> None:
        """Append an event to the file. If that fails, end the process."""
        line = self._encode({"kind": event.__class__.__name__, "fields": event})
        try:
            self._file.write(line + "\n")
            self._file.flush()
        except OSError as error:
            if error.errno == errno.EBADF:  # Only the student's code would have closed the file.
                os._exit(1)
            os._exit(EXIT_DISK_FULL)
