"""`run_job`: a job in, a result out. It touches no course data, so any executor can call it."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from gptcheck import picturing
from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.process_clock import ProcessClock
from gptcourse.sandbox import hidden_tests
from gptcourse.sandbox.isolation.probe import refusal
from gptcourse.sandbox.job import (
    MACHINE_FAULT,
    OPTIONAL_STEPS,
    Faults,
    Job,
    Progress,
    Result,
    Verdict,
)
from gptcourse.sandbox.launcher import LAUNCHER, Kernel, MachineFault
from gptcourse.sandbox.watchdog import kill_with_children
from gptref import CourseError

PATIENCE = 900  # Seconds by the clock for a step that is neither computing nor asleep.
CHECKERS_SECONDS = 5  # What a step of a test may take beyond the answer's own limit.
PAUSES = (0, 0.5, 3)  # Before each try, so that a passing trouble may pass.
MOST_STOPPED_STATEMENTS = 8
MOST_REMARKS = 20  # Of notes, of flags and of private flags.
MISSING_MODULE = (
    "the notebook imports `{}`, which was not handed in with it and is not installed. An answer "
    "that needs it fails"
)
MOST_FILES = 2000
LONGEST_EVENT = 100_000
FROM_OUTSIDE = (-1, -2, -9, -15)  # Signals that confined code cannot send: HUP, INT, KILL, TERM.
LOW_MEMORY = 256 << 20


def run_job(job: Job) -> Result:
    """Run a submission. With hidden tests that takes two runs, as `withholding` explains."""
    if not job.hidden_tests:
        return _run_with_retries(job, [])
    public = _run_with_retries(hidden_tests.public_job(job), [])
    if public.fault and not public.verdicts:
        return public
    private = _run_with_retries(job, hidden_tests.settled_in_public(job))
    return hidden_tests.combined(job, public, private)


def _run_with_retries(job: Job, left_out: list[str]) -> Result:
    """A fault of the machine is tried again, and never becomes a verdict."""
    has_begun = False
    for pause in PAUSES:
        time.sleep(pause)
        run = Run(job, left_out)
        try:
            return run.to_the_end()
        except MachineFault as error:
            fault = str(error)
        except OSError as error:
            fault = f"a temporary folder cannot be used ({error.strerror})"
        has_begun |= run.has_begun
    if not has_begun:  # So it would be the same for every submission.
        raise CourseError(
            f"No code can be run: {fault}. Mend that, or run `doctor`; then run this again."
        )
    return Result(fault=fault)


@dataclass
class Run:
    """When a step hangs or kills its kernel, a new kernel starts without that step."""

    job: Job
    left_out: list[str]  # Tests that this run is not to take.
    result: Result = field(default_factory=Result)
    stopped: list[str] = field(default_factory=list)  # Statements.
    undecided: list[str] = field(default_factory=list)  # Tests on which the checker failed.
    abandoned: list[str] = field(default_factory=list)  # Optional steps.
    completed: dict[str, int] = field(default_factory=dict)  # As in `Progress`.
    doubts: dict[str, str] = field(default_factory=dict)  # Private flags, by test.
    missing_modules: list[str] = field(default_factory=list)  # That the notebook imports.
    needed_only: bool = False
    has_begun: bool = False

    def to_the_end(self) -> Result:
        result = self.result
        tests = [name for name in self.job.tests if name not in self.left_out]
        while set(tests) - {*result.verdicts, *self.undecided}:
            settled = [*self.left_out, *result.verdicts, *self.undecided]
            skipped = [*settled, *self.stopped, *self.abandoned]
            progress = Progress(skipped, self.needed_only, len(self.stopped), self.completed)
            with TemporaryDirectory(prefix="gptcourse-", ignore_cleanup_errors=True) as folder:
                watch = Watch(self, Path(folder))
                why = watch.run(progress)
            if why and watch.step not in skipped:
                self._blame(watch.step, watch.source, why)
            if not why or watch.step in skipped or len(self.stopped) > MOST_STOPPED_STATEMENTS:
                gave_up = Verdict.failing("stopped", "The code before this check could not be run.")
                left = [name for name in tests if name not in self.undecided]
                result.verdicts = dict.fromkeys(left, gave_up) | result.verdicts
        result.verdicts = {name: result.verdicts[name] for name in tests if name in result.verdicts}
        if result.verdicts.keys() == set(tests):
            result.fault = ""
        if not all(verdict.passed for verdict in result.verdicts.values()):
            result.flags += [MISSING_MODULE.format(name) for name in self.missing_modules]
        result.private_flags += filter(None, self.doubts.values())
        for remarks in (result.notes, result.flags, result.private_flags):
            remarks[:] = list(dict.fromkeys(remarks))[:MOST_REMARKS]
        return result

    def _blame(self, step: str, source: str, why: str) -> None:
        """A test is blamed only once it has been tried without the scratch work."""
        if step.startswith(OPTIONAL_STEPS):  # The verdict does not rest on such a step.
            self.abandoned.append(step)
            return
        if step not in self.job.tests:
            self.stopped.append(step)
            self.result.flags.append(f"`{source}` {why}, and was left out")
        elif self.needed_only and step not in [*self.result.verdicts, *self.undecided]:
            self.result.verdicts[step] = Verdict.failing("stopped", f"This answer {why}.")
            self.result.flags.append(f"{step.removeprefix(grade_ids.CHECK)} {why}")
        self.needed_only = True


class Watch:
    """Follows one kernel's events, and stops it when it passes a limit."""

    def __init__(self, run: Run, folder: Path) -> None:
        self.state, self.job, self.result, self.folder = run, run.job, run.result, folder
        self.step = self.source = self.fatal = self.broken = ""
        self.finished = self.is_a_new_step = False
        self.step_seconds = self.job.limits.seconds  # What the kernel says that this step may take.
        self.meter: ProcessClock | None = None
        self.step_began = self.last_reading = 0.0  # By the meter.
        self.statement_seconds = 0.0  # Spent on the student's statements, and not on tests.
        self.waiting_since = time.monotonic()

    def run(self, progress: Progress) -> str:
        """Why the kernel stopped early, or "" if it finished."""
        order = {"job": asdict(self.job), "progress": asdict(progress)}
        (self.folder / "job.json").write_text(json.dumps(order), "utf-8")
        (self.folder / "scratch").mkdir()
        with (self.folder / "events.jsonl").open("a+b") as events:
            kernel = LAUNCHER.launch(self.folder)
            try:
                why = self._follow(kernel, events)
            finally:
                if kernel.process:
                    kill_with_children(kernel.process)
        if why and not self.step:
            raise MachineFault(f"the grading kernel {why} as it started")
        if "memory" in why and psutil.virtual_memory().available < LOW_MEMORY:
            raise MachineFault("the machine is short of memory")
        return why

    def _follow(self, kernel: Kernel, events: Any) -> str:
        process = kernel.process
        line, measured = b"", time.monotonic()
        while True:
            alive = _is_alive(process)
            while piece := events.readline(LONGEST_EVENT):
                line = (line + piece)[-LONGEST_EVENT:]
                if line.endswith(b"\n"):
                    with suppress(ValueError, TypeError, LookupError, AttributeError):
                        self._note(json.loads(line))
                    line = b""
            if self.result.not_isolated and not self.job.allows_no_isolation:
                raise CourseError(refusal(self.result.not_isolated))
            if self.broken:
                raise CourseError(f"The chapter's set-up cell fails with {self.broken}.")
            if self.finished:
                return ""
            if not alive:
                return self.fatal or _how_it_ended(kernel.exit_code())
            if time.monotonic() - measured > 0.25:
                measured = time.monotonic()
                with suppress(psutil.Error):
                    if why := self._past_the_time() or self._past_a_limit():
                        return why
            time.sleep(0.01)

    def _note(self, event: dict[str, Any]) -> None:
        result = self.result
        if "begin" in event:
            self.is_a_new_step = self.state.has_begun = True
            self.step, self.source = str(event["begin"]), str(event.get("source", ""))
            self.step_seconds = float(event.get("seconds", self.job.limits.seconds))
        elif "test" in event and event["test"] == self.step:
            result.verdicts[self.step] = _checked_verdict(event["verdict"])
        elif "completed" in event:
            self.state.completed[self.step] = int(event["completed"])
        elif "output" in event and event["cell"] in range(len(self.job.cells)):
            result.outputs.setdefault(event["cell"], str(event["output"]))
        elif "undecided" in event and event["undecided"] == self.step:
            self.state.undecided.append(self.step)
            result.fault = str(event["why"]).replace("The checker", "the checker", 1)
        elif "doubt" in event:
            self.state.doubts[self.step] = str(event["doubt"])
        elif "note" in event:
            result.notes.append(str(event["note"]))
        elif "flag" in event:
            result.flags.append(str(event["flag"]))
        elif "missing_module" in event:
            self.state.missing_modules.append(str(event["missing_module"]))
        elif "private_flag" in event:
            result.private_flags.append(str(event["private_flag"]))
        elif "pid" in event and not self.step:  # None of the student's code has run yet.
            with suppress(psutil.Error):
                self.meter = ProcessClock(psutil.Process(event["pid"]))
                self.last_reading = self.meter.read()  # Its start-up is not the student's time.
        elif "not_isolated" in event and not self.step:
            result.not_isolated = event["not_isolated"]
        elif "broken" in event and not self.step:
            self.broken = str(event["broken"])
        self.fatal = str(event.get("fatal", ""))
        self.finished = self.finished or "finished" in event

    def _past_the_time(self) -> str:
        limits, now = self.job.limits, time.monotonic()
        used = self.meter.read() if self.meter else 0
        is_a_test = self.step in self.job.tests or self.step.startswith(OPTIONAL_STEPS)
        if self.step and not is_a_test:
            self.statement_seconds += used - self.last_reading
        self.last_reading = used
        if self.is_a_new_step:
            self.is_a_new_step, self.step_began, self.waiting_since = False, used, now
        if now - self.waiting_since > PATIENCE + 10 * limits.seconds:
            raise MachineFault("the machine gave the kernel too little time")
        if not self.step:
            return ""
        # The kernel stops a test itself where it can, so it is given the time to do that.
        allowed = self.step_seconds + CHECKERS_SECONDS if is_a_test else limits.seconds
        if used - self.step_began > allowed:
            return f"ran for more than {limits.seconds:g} s"
        if not is_a_test and self.statement_seconds > limits.seconds_before_checks:
            return f"took the notebook past {limits.seconds_before_checks:g} s"
        return ""

    def _past_a_limit(self) -> str:
        limits = self.job.limits
        if not (self.step and self.meter):
            return ""
        family = [self.meter.process, *self.meter.process.children(recursive=True)]
        if sum(member.num_threads() for member in family) > limits.threads:
            return "started too many threads or processes"
        # Where the system enforces no limit. torch itself takes well under 1 GB.
        if sum(member.memory_info().rss for member in family) > (limits.memory_mb + 1024) << 20:
            return "ran out of memory"
        return "wrote too much to disk" if self._disk_is_full() else ""

    def _disk_is_full(self) -> bool:
        size = count = 0
        for root, folders, files in os.walk(self.folder / "scratch"):
            count += len(folders) + len(files)
            with suppress(OSError):
                size += sum(Path(root, name).lstat().st_size for name in files[:MOST_FILES])
            if count > MOST_FILES or size > self.job.limits.disk_mb << 20:
                return True
        return False


def _checked_verdict(sent: dict[str, Any]) -> Verdict:
    """A verdict from a kernel, in which the student's code has run. A malformed one raises."""

    def number(name: str) -> float | None:
        return None if sent[name] is None else float(sent[name])

    verdict = Verdict(
        passed=sent["passed"] is True,
        message=str(sent["message"]),
        causes=[str(cause) for cause in sent["causes"]],
        points=number("points"),
        exhibits=dict(sent["exhibits"]),
        faults=[Faults([*map(str, each["causes"])], each["is_whole"]) for each in sent["faults"]],
        points_with_right_helpers=number("points_with_right_helpers"),
    )
    picturing.failure(verdict.message, verdict.exhibits)  # What cannot be shown is not kept.
    return verdict


def _how_it_ended(exit_code: int) -> str:
    if exit_code == MACHINE_FAULT:
        raise MachineFault("the temporary folder is full")
    if exit_code in FROM_OUTSIDE:
        raise MachineFault("the kernel was killed from outside, as when memory runs short")
    return "ended the kernel"


def _is_alive(process: psutil.Process | None) -> bool:
    try:
        return process is not None and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
