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
from gptcheck.notebooks.metering import Meter
from gptcourse.sandbox.job import CHECK, DIAGNOSIS, MACHINE_FAULT, Faults, Job, Result, Verdict
from gptcourse.sandbox.launching import LAUNCHER, Kernel, MachineFault
from gptref import CourseError

PATIENCE = 900  # Seconds by the clock for a step that is neither computing nor asleep.
CHECKERS_SECONDS = 5  # What a check may take beyond the answer's own limit.
PAUSES = (0, 0.5, 3)  # Before each try, so that a passing trouble may pass.
MOST_STOPPED_STATEMENTS = 5
MOST_FILES = 2000
LONGEST_EVENT = 100_000
FROM_OUTSIDE = (-1, -2, -9, -15)  # Signals that confined code cannot send: HUP, INT, KILL, TERM.
LOW_MEMORY = 256 << 20


def run_job(job: Job) -> Result:
    """Run a submission. A fault of the machine is tried again, and never becomes a verdict."""
    has_begun = False
    for pause in PAUSES:
        time.sleep(pause)
        run = Run(job)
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
    result: Result = field(default_factory=Result)
    stopped: list[str] = field(default_factory=list)  # Statements.
    undecided: list[str] = field(default_factory=list)  # Tests on which the checker failed.
    undiagnosed: list[str] = field(default_factory=list)  # Steps.
    doubts: dict[str, str] = field(default_factory=dict)  # Flags, by the test that raised them.
    needed_only: bool = False
    has_begun: bool = False

    def to_the_end(self) -> Result:
        result, tests = self.result, self.job.tests
        while tests.keys() - {*result.verdicts, *self.undecided}:
            skipped = [*self.stopped, *result.verdicts, *self.undecided, *self.undiagnosed]
            with TemporaryDirectory(prefix="gptcourse-", ignore_cleanup_errors=True) as folder:
                watch = Watch(self, Path(folder))
                why = watch.run(skipped)
            if why and watch.step not in skipped:
                self._blame(watch.step, watch.source, why)
            if not why or watch.step in skipped or len(self.stopped) > MOST_STOPPED_STATEMENTS:
                gave_up = Verdict.failing("stopped", "The code before this check could not be run.")
                left = [name for name in tests if name not in self.undecided]
                result.verdicts = dict.fromkeys(left, gave_up) | result.verdicts
        result.verdicts = {name: result.verdicts[name] for name in tests if name in result.verdicts}
        if result.verdicts.keys() == tests.keys():
            result.fault = ""
        result.flags += filter(None, self.doubts.values())
        result.notes, result.flags = (
            list(dict.fromkeys(x))[:20] for x in (result.notes, result.flags)
        )
        return result

    def _blame(self, step: str, source: str, why: str) -> None:
        """A test is blamed only once it has been tried without the scratch work."""
        if step.startswith(DIAGNOSIS):  # An edited copy did it, so the answer is not to blame.
            self.undiagnosed.append(step)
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
        self.step_began = 0.0  # By the meter, as is the next.
        self.code_began: float | None = None
        self.waiting_since = time.monotonic()

    def run(self, skipped: list[str]) -> str:
        """Why the kernel stopped early, or "" if it finished."""
        order = {"job": asdict(self.job), "skipped": skipped, "needed_only": self.state.needed_only}
        (self.folder / "job.json").write_text(json.dumps(order), "utf-8")
        (self.folder / "scratch").mkdir()
        with (self.folder / "events.jsonl").open("a+b") as events:
            kernel = LAUNCHER.launch(self.folder)
            try:
                why = self._follow(kernel, events)
            finally:
                _kill(kernel.process)
        if why and not self.step:
            raise MachineFault(f"the grading kernel {why} as it started")
        if "memory" in why and psutil.virtual_memory().available < LOW_MEMORY:
            raise MachineFault("the machine is short of memory")
        return why

    def _follow(self, kernel: Kernel, events: Any) -> str:
        process = kernel.process
        meter = Meter(process) if process else None
        line, measured = b"", time.monotonic()
        while True:
            alive = _is_alive(process)
            while piece := events.readline(LONGEST_EVENT):
                line = (line + piece)[-LONGEST_EVENT:]
                if line.endswith(b"\n"):
                    with suppress(ValueError, TypeError, LookupError, AttributeError):
                        self._note(json.loads(line))
                    line = b""
            if self.broken:
                raise CourseError(f"The chapter's set-up cell fails with {self.broken}.")
            if self.finished:
                return ""
            if not meter or not alive:
                return self.fatal or _how_it_ended(kernel.exit_code())
            if time.monotonic() - measured > 0.25:
                measured = time.monotonic()
                with suppress(psutil.Error):
                    if why := self._past_the_time(meter.read()) or self._past_a_limit(
                        meter.process
                    ):
                        return why
            time.sleep(0.01)

    def _note(self, event: dict[str, Any]) -> None:
        result = self.result
        if "begin" in event:
            self.is_a_new_step = self.state.has_begun = True
            self.step, self.source = str(event["begin"]), str(event.get("source", ""))
        elif "test" in event and event["test"] == self.step:
            verdict = event["verdict"]
            causes = [str(cause) for cause in verdict["causes"]]
            passed = verdict["passed"] is True
            points = None if verdict["points"] is None else float(verdict["points"])
            message, exhibits = str(verdict["message"]), dict(verdict["exhibits"])
            faults = [Faults([*map(str, f["causes"])], f["is_whole"]) for f in verdict["faults"]]
            picturing.failure(message, exhibits)  # What cannot be shown is not kept.
            result.verdicts[self.step] = Verdict(passed, message, causes, points, exhibits, faults)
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
        elif "not_isolated" in event and not self.step:
            result.not_isolated = event["not_isolated"]
        elif "broken" in event and not self.step:
            self.broken = str(event["broken"])
        self.fatal = str(event.get("fatal", ""))
        self.finished = self.finished or "finished" in event

    def _past_the_time(self, used: float) -> str:
        limits, now = self.job.limits, time.monotonic()
        if self.is_a_new_step:
            self.is_a_new_step, self.step_began, self.waiting_since = False, used, now
            self.code_began = used if self.code_began is None else self.code_began
        if now - self.waiting_since > PATIENCE + 10 * limits.seconds:
            raise MachineFault("the machine gave the kernel too little time")
        if self.code_began is None:
            return ""
        test = self.job.tests.get(self.step.removeprefix(DIAGNOSIS))
        is_test, is_check = test is not None, CHECK.fullmatch((test or "").strip())
        if used - self.step_began > limits.seconds + (CHECKERS_SECONDS if is_check else 0):
            return f"ran for more than {limits.seconds:g} s"
        if not is_test and used - self.code_began > limits.seconds_before_checks:
            return f"took the notebook past {limits.seconds_before_checks:g} s"
        return ""

    def _past_a_limit(self, process: psutil.Process) -> str:
        limits = self.job.limits
        if not self.step:
            return ""
        family = [process, *process.children(recursive=True)]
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


def _kill(process: psutil.Process | None) -> None:
    with suppress(psutil.Error):
        if process and _is_alive(process):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    member.kill()
