"""`run_job`: a job in, a result out. It touches no course data, so any executor can call it."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from gptcheck.notebooks import grade_ids
from gptcourse.sandbox.job import Job, Result, Verdict
from gptcourse.sandbox.launching import LAUNCHER
from gptref import CourseError

START_SECONDS = 180  # For importing torch, where each kernel must.
MOST_STOPPED_STATEMENTS = 5
MOST_FILES = 2000
LONGEST_EVENT = 100_000


def run_job(job: Job) -> Result:
    """Run a submission. When a step hangs or kills its kernel, start again without that step."""
    result = Result()
    stopped: list[str] = []
    while len(result.verdicts) < len(job.tests):
        skipped = [*stopped, *result.verdicts]
        with TemporaryDirectory(prefix="gptcourse-", ignore_cleanup_errors=True) as folder:
            watch = Watch(job, result, Path(folder))
            why = watch.run(skipped, needed_only=bool(stopped))
        if watch.step in job.tests:
            if watch.step not in result.verdicts:
                result.verdicts[watch.step] = Verdict(False, f"This answer {why}.", ["stopped"])
                result.flags.append(f"{watch.step.removeprefix(grade_ids.CHECK)} {why}")
        elif why:
            stopped.append(watch.step)
            result.flags.append(f"`{watch.source}` {why}, and was left out")
        if len(stopped) > MOST_STOPPED_STATEMENTS or (why and watch.step in skipped) or not why:
            gave_up = Verdict(False, "The code before this check could not be run.", ["stopped"])
            result.verdicts = dict.fromkeys(job.tests, gave_up) | result.verdicts
    result.verdicts = {grade_id: result.verdicts[grade_id] for grade_id in job.tests}
    result.notes, result.flags = (list(dict.fromkeys(x))[:20] for x in (result.notes, result.flags))
    return result


class Watch:
    """Follows one kernel's events, and stops it when it passes a limit."""

    def __init__(self, job: Job, result: Result, folder: Path) -> None:
        self.job, self.result, self.folder = job, result, folder
        self.step = self.source = self.fatal = ""
        self.finished = False
        self.step_began = self.code_began = time.monotonic()

    def run(self, skipped: list[str], needed_only: bool) -> str:
        """Why the kernel stopped early, or "" if it finished."""
        order = {"job": asdict(self.job), "skipped": skipped, "needed_only": needed_only}
        (self.folder / "job.json").write_text(json.dumps(order), "utf-8")
        (self.folder / "scratch").mkdir()
        with (self.folder / "events.jsonl").open("a+b") as events:
            process = LAUNCHER.launch(self.folder)
            self.step_began = time.monotonic()
            try:
                why = self._follow(process, events)
            finally:
                _kill(process)
        if why and not self.step:
            raise CourseError(f"The grading kernel {why} before any student's code ran.")
        return why

    def _follow(self, process: psutil.Process | None, events: Any) -> str:
        line, measured = b"", time.monotonic()
        while True:
            alive = _is_alive(process)
            while piece := events.readline(LONGEST_EVENT):
                line = (line + piece)[-LONGEST_EVENT:]
                if line.endswith(b"\n"):
                    with suppress(ValueError, TypeError, KeyError, AttributeError):
                        self._note(json.loads(line))
                    line = b""
            if self.finished:
                return ""
            if not process or not alive:
                return self.fatal or "ended the kernel"
            if time.monotonic() - measured > 0.25:
                measured = time.monotonic()
                with suppress(psutil.Error):
                    if why := self._past_a_limit(process):
                        return why
            time.sleep(0.01)

    def _note(self, event: dict[str, Any]) -> None:
        result = self.result
        if "begin" in event:
            self.step_began = time.monotonic()
            self.code_began = self.code_began if self.step else self.step_began
            self.step, self.source = str(event["begin"]), str(event.get("source", ""))
        elif "test" in event and event["test"] == self.step:
            verdict = event["verdict"]
            causes = [str(cause) for cause in verdict["causes"]]
            passed = verdict["passed"] is True
            points = None if verdict["points"] is None else float(verdict["points"])
            result.verdicts[self.step] = Verdict(passed, str(verdict["message"]), causes, points)
        elif "output" in event and event["cell"] in range(len(self.job.cells)):
            result.outputs.setdefault(event["cell"], str(event["output"]))
        elif "note" in event:
            result.notes.append(str(event["note"]))
        elif "flag" in event:
            result.flags.append(str(event["flag"]))
        elif "not_isolated" in event and not self.step:
            result.not_isolated = event["not_isolated"]
        elif "broken" in event and not self.step:
            raise CourseError(f"The chapter's set-up cell fails with {event['broken']}.")
        self.fatal = str(event.get("fatal", ""))
        self.finished = self.finished or "finished" in event

    def _past_a_limit(self, process: psutil.Process) -> str:
        limits, now = self.job.limits, time.monotonic()
        if not self.step:
            return "did not start" if now - self.step_began > START_SECONDS else ""
        if now - self.step_began > limits.seconds:
            return f"ran for more than {limits.seconds:g} s"
        if self.step not in self.job.tests and now - self.code_began > limits.seconds_before_checks:
            return f"took the notebook past {limits.seconds_before_checks:g} s"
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
