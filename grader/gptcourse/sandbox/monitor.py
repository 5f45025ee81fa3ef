"""Following one kernel: recording its events, and stopping it when it exceeds a limit."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from gptcheck.notebooks.supervision import StepTimer
from gptcourse.sandbox import protocol
from gptcourse.sandbox.event_reader import EventReader
from gptcourse.sandbox.isolation.probe import describe_refusal
from gptcourse.sandbox.job import Job, Result, checked_name
from gptcourse.sandbox.launcher import LAUNCHER, Kernel, MachineFault
from gptref import CourseError

POLL_SECONDS = 0.025  # Between two looks at the event file.
MEASURE_SECONDS = 0.25  # Between two measurements of the kernel's time, memory, threads and disk.
# A kernel stops a slow test itself where it can, so a test's step gets this much beyond its limit.
TEST_GRACE_SECONDS = 5
# A step that takes this long by the wall clock, plus a multiple of its limit, without using up its
# own time, has been starved by the machine.
STARVATION_SECONDS = 900
STARVATION_LIMIT_MULTIPLE = 10

MEGABYTE = 1024 * 1024
TORCH_MEMORY_MB = 1024  # torch itself takes well under this.
LOW_MEMORY_MB = 256  # With less than this free, running out of memory is the machine's fault.
MAX_SCRATCH_FILES = 2000
# SIGHUP, SIGINT, SIGKILL and SIGTERM, which confined code cannot send. Windows lacks some names.
KILLED_FROM_OUTSIDE = (-1, -2, -9, -15)


@dataclass
class RunRecord:
    """What the kernels of one run have reported so far."""

    result: Result = field(default_factory=Result)
    undecided_tests: list[str] = field(default_factory=list)  # The checker failed on these.
    completed_statements: dict[str, int] = field(default_factory=dict)  # As in `Progress`.
    suspicions: dict[str, str] = field(default_factory=dict)  # By grade id.
    missing_modules: list[str] = field(default_factory=list)
    has_taken_a_step: bool = False


@dataclass
class EarlyStop:
    """Where and why a kernel ended before it had finished."""

    step: str
    source: str  # How the step's code begins.
    reason: str  # It completes a sentence: "This answer ran out of memory."


class KernelMonitor:
    """Runs one kernel in an empty folder, and adds what it reports to a record."""

    def __init__(self, job: Job, record: RunRecord, folder: Path) -> None:
        self.job = job
        self.record = record
        self.folder = folder

        self.step = ""  # It is empty only until the kernel announces its first step.
        self.step_source = ""
        self.step_limit = job.limits.seconds
        self.step_started_at = time.monotonic()
        self.timer: StepTimer | None = None
        self.statement_seconds = 0.0  # Spent on all the student's statements, and not on tests.

        self.abort_reason = ""
        self.has_finished = False

    def run(self, progress: protocol.Progress) -> EarlyStop | None:
        """Run the kernel to its end. Return why it stopped early, or None if it finished.

        Raises MachineFault if the machine, and not the student's code, is to blame.
        """
        exercises = [checked_name(test) for test in self.job.tests.values()]
        LAUNCHER.prepare([name for name in exercises if name], self.job.seed)
        protocol.write_job(self.folder, self.job, progress)
        with (self.folder / protocol.EVENT_FILE).open("a+b") as event_file:
            kernel = LAUNCHER.launch(self.folder)
            try:
                reason = self._follow(kernel, EventReader(event_file))
            finally:
                kernel.kill()
        if not reason:
            return None
        if not self.step:
            raise MachineFault(f"the grading kernel {reason} as it started")
        if "memory" in reason and psutil.virtual_memory().available < LOW_MEMORY_MB * MEGABYTE:
            raise MachineFault("the machine is short of memory")
        return EarlyStop(self.step, self.step_source, reason)

    def _follow(self, kernel: Kernel, reader: EventReader) -> str:
        """Wait until the kernel ends or exceeds a limit. Return why, or "" if it finished."""
        measured_at = time.monotonic()
        while True:
            # Asked before reading, so that no last event of a dying kernel is missed.
            was_alive = kernel.is_alive()
            for event in reader.read_new_events():
                self._handle(event)
            if self.has_finished:
                return ""
            if not was_alive:
                return self.abort_reason or _explain_exit_code(kernel.wait())
            if time.monotonic() - measured_at > MEASURE_SECONDS:
                measured_at = time.monotonic()
                if reason := self._find_exceeded_limit():
                    return reason
            time.sleep(POLL_SECONDS)

    def _handle(self, event: protocol.Event) -> None:
        self.abort_reason = ""
        match event:
            case protocol.StepStarted() if event.step:
                self._start_step(event)
            case protocol.Aborted():
                self.abort_reason = event.reason
            case protocol.Finished():
                self.has_finished = True
            case protocol.KernelStarted() | protocol.Confined() | protocol.SetupFailed():
                if not self.step:  # Any later, it would have come from the student's code.
                    self._handle_start_up(event)
            case _:
                self._record(event)

    def _handle_start_up(self, event: protocol.Event) -> None:
        match event:
            case protocol.KernelStarted():
                with suppress(psutil.Error):
                    self.timer = StepTimer(event.pid)
            case protocol.Confined():
                self.record.result.not_isolated = event.not_isolated
                if event.not_isolated and not self.job.allows_no_isolation:
                    raise CourseError(describe_refusal(event.not_isolated))
            case protocol.SetupFailed():
                raise CourseError(f"The chapter's set-up cell fails with {event.error}.")

    def _start_step(self, event: protocol.StepStarted) -> None:
        self.step = event.step
        self.step_source = event.source
        self.step_limit = self.job.limits.seconds if event.seconds is None else event.seconds
        self.step_started_at = time.monotonic()
        self.record.has_taken_a_step = True
        if self.timer:
            self.timer.start_step()

    def _record(self, event: protocol.Event) -> None:
        """Add an event to the record, unless it names another step or a cell that the job lacks."""
        record = self.record
        result = record.result
        match event:
            case protocol.VerdictReached() if event.grade_id == self.step:
                result.verdicts[self.step] = event.verdict
            case protocol.CheckerFailed() if event.grade_id == self.step:
                record.undecided_tests.append(self.step)
                result.fault = event.reason.replace("The checker", "the checker", 1)
            case protocol.CellOutput() if 0 <= event.cell < len(self.job.cells):
                # The first kernel's output is kept, since later kernels leave code out.
                result.outputs.setdefault(event.cell, event.text)
            case protocol.StatementsCompleted():
                record.completed_statements[self.step] = event.count
            case protocol.Suspicion():
                record.suspicions[self.step] = event.text
            case protocol.ModuleMissing():
                record.missing_modules.append(event.name)
            case protocol.Note():
                result.notes.append(event.text)
            case protocol.PublicFlag():
                result.flags.append(event.text)
            case protocol.PrivateFlag():
                result.private_flags.append(event.text)

    def _find_exceeded_limit(self) -> str:
        """Measure the kernel, and return how it exceeds a limit, or "" if it does not."""
        starvation_limit = STARVATION_SECONDS + STARVATION_LIMIT_MULTIPLE * self.job.limits.seconds
        if time.monotonic() - self.step_started_at > starvation_limit:
            raise MachineFault("the machine gave the kernel too little time")
        if self.timer is None:
            return ""
        try:
            new_seconds = self.timer.update()
            if not self.step:  # Start-up is not the student's time.
                return ""
            too_slow = self._check_time(self.timer.step_seconds, new_seconds)
            return too_slow or self._check_resources(self.timer.process)
        except psutil.Error:  # The kernel has just ended, which the next poll will find.
            return ""

    def _check_time(self, step_seconds: float, new_seconds: float) -> str:
        """Count the seconds since the last measurement, and describe any limit that is exceeded."""
        limits = self.job.limits
        too_slow = f"ran for more than {limits.seconds:g} s"
        if self.step in self.job.tests or protocol.is_optional_step(self.step, self.job):
            return too_slow if step_seconds > self.step_limit + TEST_GRACE_SECONDS else ""
        self.statement_seconds += new_seconds
        if step_seconds > limits.seconds:
            return too_slow
        if self.statement_seconds > limits.seconds_before_checks:
            return f"took the notebook past {limits.seconds_before_checks:g} s"
        return ""

    def _check_resources(self, process: psutil.Process) -> str:
        """Describe any limit on threads, memory or disk that is exceeded."""
        limits = self.job.limits
        family = [process, *process.children(recursive=True)]
        if sum(member.num_threads() for member in family) > limits.threads:
            return "started too many threads or processes"
        # Linux enforces the memory limit itself. This is for the other systems.
        memory_bytes = sum(member.memory_info().rss for member in family)
        if memory_bytes > (limits.memory_mb + TORCH_MEMORY_MB) * MEGABYTE:
            return "ran out of memory"
        if _is_overfull(self.folder / protocol.SCRATCH_FOLDER, limits.disk_mb * MEGABYTE):
            return "wrote too much to disk"
        return ""


def _is_overfull(folder: Path, max_bytes: int) -> bool:
    """Return whether a folder holds too many bytes or too many files."""
    total_bytes = 0
    entry_count = 0
    for parent, subfolders, files in os.walk(folder):
        entry_count += len(subfolders) + len(files)
        if entry_count > MAX_SCRATCH_FILES:
            return True
        with suppress(OSError):  # The kernel may delete a file at any moment.
            total_bytes += sum(Path(parent, name).lstat().st_size for name in files)
        if total_bytes > max_bytes:
            return True
    return False


def _explain_exit_code(exit_code: int) -> str:
    """Return the reason for a kernel's sudden exit. Raises MachineFault if it is not the code's."""
    if exit_code == protocol.EXIT_DISK_FULL:
        raise MachineFault("the temporary folder is full")
    if exit_code in KILLED_FROM_OUTSIDE:
        raise MachineFault("the kernel was killed from outside, as when memory runs short")
    return "ended the kernel"
