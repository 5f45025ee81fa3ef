"""Running submissions in parallel, and storing each attempt in the ledger as soon as it is done.

Code runs only if the ledger has no result for the same job under the same conditions, so grading a
download again costs little, and a killed run repeats only the jobs that were under way.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import astuple, dataclass, field, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.submissions.jobs import are_interchangeable, prepare_job
from gptcourse.grading.submissions.storing import (
    attempts_by_same_submitter,
    carry_over_history,
    store_attempt,
)
from gptcourse.grading.submissions.submitted_file import SubmittedFile
from gptcourse.hashing import digest
from gptcourse.notebook.master import Master
from gptcourse.sandbox.job import Job, Limits, Result
from gptcourse.sandbox.supervising import run_job

CHECKER_PACKAGES = ("gptcheck", "gptref", "gptcourse.sandbox")  # All that a verdict depends on.
STOPPED_CAUSES = {"stopped", "never-ends"}
OTHER_LIMITS = Flag(
    "an answer that passed before is now stopped by a limit, and the old limits were not recorded",
    "if you gave it more time or memory, grade its download again with those options",
    holds_grade=True,
)

# An attempt and its job. There is no job for a file that could not be read.
Task = tuple[Attempt, Job | None]


@cache
def checker_version() -> str:
    """Return a digest of the checker's source, so that a corrected check is applied to everyone."""
    paths: list[Path] = []
    for package in CHECKER_PACKAGES:
        paths += Path(str(files(package))).rglob("*.py")
    source = b"".join(path.read_bytes() for path in sorted(paths))
    return hashlib.sha256(source).hexdigest()[:16]


@dataclass
class Batch:
    """The jobs of one run of `grade`."""

    ledger: Ledger
    masters: dict[str, Master]
    seed: int
    limits: Limits | None  # None if the instructor gave none, so that each attempt keeps its own.
    hidden: list[str]  # Folders that students' code must not be able to read.
    executor: Executor
    # How many jobs the executor has at a time. With twice as many as it has workers, each finds
    # its next job waiting, and none is idle while this thread stores a result or prepares a job.
    window: int
    allows_no_isolation: bool = False

    ran: int = 0  # How many jobs have been run.
    tried: set[tuple[str, str]] = field(default_factory=set)  # Their attempts, by submitter and id.
    not_isolated: set[str] = field(default_factory=set)  # Which protections their kernels lacked.

    def admit(self, files_to_grade: list[SubmittedFile]) -> Iterator[None]:
        """Run and store a download's files. Yields once for each, to drive a progress bar."""
        clock = self.ledger.tick()
        provisional = {
            (attempt.chapter, attempt.file): attempt
            for attempt in self.ledger.attempts()
            if attempt.is_provisional
        }
        tasks = (self._task_for_new_file(submitted, clock) for submitted in files_to_grade)
        for attempt in self._run(tasks):
            same_name = provisional.pop((attempt.chapter, attempt.file), None)
            store_attempt(attempt, self.ledger, same_name)
            yield None

    def out_of_date(self, chapters: Iterable[str]) -> list[Attempt]:
        """Return the stored attempts at these chapters that have to be graded again."""
        wanted = set(chapters) & self.masters.keys()
        return [
            attempt
            for attempt in self.ledger.attempts()
            if attempt.chapter in wanted and self._is_out_of_date(attempt)
        ]

    def run_again(self, attempts: list[Attempt]) -> Iterator[None]:
        """Run and store attempts from the ledger's copies. Yields once for each that has a copy."""
        for attempt in self._run(self._tasks_for_stored_attempts(attempts)):
            self.ledger.save(self.ledger.record_of(attempt))
            yield None

    def _task_for_new_file(self, submitted: SubmittedFile, clock: int) -> Task:
        """Keep a file's cells in the ledger, and return its attempt and its job."""
        attempt = submitted.attempt
        attempt.first_seen = clock
        carry_over_history(attempt, self.ledger)
        if submitted.master is None:
            return attempt, None

        cells_json = submitted.cells_json()
        self.ledger.keep_notebook(attempt, cells_json)
        master = self.masters[attempt.chapter]
        if are_interchangeable(submitted.master, master):
            return attempt, submitted.job
        # The chapter has only just been added to the course, and the instructor has edited it.
        return attempt, prepare_job(attempt, json.loads(cells_json), master)

    def _tasks_for_stored_attempts(self, attempts: list[Attempt]) -> Iterator[Task]:
        """Yield each attempt with its job, but for those whose cells the ledger has lost."""
        for attempt in attempts:
            if notebook := self.ledger.notebook(attempt):
                yield attempt, prepare_job(attempt, notebook, self.masters[attempt.chapter])

    def _is_out_of_date(self, attempt: Attempt) -> bool:
        """Return whether an attempt lacks a result from today's chapter and today's checker."""
        if attempt.summary is None:
            return False  # It is unreadable, so there is nothing to run.
        if (attempt.submitter.ref, attempt.id) in self.tried:
            return False  # It has just been run, and a fault would only happen again.
        if attempt.summary.master_version != self.masters[attempt.chapter].version:
            return True
        if attempt.result is None or attempt.limits is None:
            return True
        if attempt.result.fault:
            return True  # Such a result is kept only to be shown, and every run tries again.
        return attempt.run_ids != self._run_ids(attempt, attempt.limits)

    def _run(self, tasks: Iterable[Task]) -> Iterator[Attempt]:
        """Yield each task's attempt once it has its result, in the order in which they finish."""
        running: dict[Future[Result], Attempt] = {}
        for attempt, job in tasks:
            if job is None:
                yield attempt
            elif result := self._find_stored_result(attempt):
                self._set_result(attempt, result)
                yield attempt
            else:
                running[self._submit(attempt, job)] = attempt
            if len(running) >= self.window:
                yield from self._collect(running)
        while running:
            yield from self._collect(running)

    def _submit(self, attempt: Attempt, job: Job) -> Future[Result]:
        """Start a job, under this run's conditions."""
        job = replace(
            job,
            seed=self.seed,
            limits=self._limits_for(attempt),
            hidden=self.hidden,
            allows_no_isolation=self.allows_no_isolation,
        )
        return self.executor.submit(run_job, job)

    def _collect(self, running: dict[Future[Result], Attempt]) -> Iterator[Attempt]:
        """Wait for a job to finish. Take all that have out of `running`, and yield the attempts."""
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            attempt = running.pop(future)
            result = future.result()
            # Courses of format 2 did not record their limits, which may have been more generous.
            if attempt.limits is None and _is_newly_stopped(attempt.result, result):
                attempt.flags.append(OTHER_LIMITS)
            self._set_result(attempt, result)
            self.ran += 1
            self.tried.add((attempt.submitter.ref, attempt.id))
            self.not_isolated.update(result.not_isolated)
            yield attempt

    def _find_stored_result(self, attempt: Attempt) -> Result | None:
        """Return a result that this submitter has for the same code under the same conditions."""
        run_ids = self._run_ids(attempt, self._limits_for(attempt))
        for other in [attempt, *attempts_by_same_submitter(attempt, self.ledger)]:
            if other.result and not other.result.fault and other.run_ids == run_ids:
                return other.result
        return None

    def _set_result(self, attempt: Attempt, result: Result) -> None:
        """Give an attempt its result, and a record of the conditions that it holds for."""
        attempt.result = result
        attempt.limits = self._limits_for(attempt)
        attempt.run_ids = self._run_ids(attempt, attempt.limits)
        attempt.checker_version = checker_version()

    def _limits_for(self, attempt: Attempt) -> Limits:
        return self.limits or attempt.limits or Limits()

    def _run_ids(self, attempt: Attempt, limits: Limits) -> list[str]:
        """Return the ids of all that a result depends on: the job, and the conditions of a run."""
        assert attempt.summary
        limit_values = [float(value) for value in astuple(limits)]  # So that 20 and 20.0 agree.
        return [attempt.summary.job_id, digest(self.seed, limit_values, checker_version())]


def _is_newly_stopped(old: Result | None, new: Result) -> bool:
    """Return whether a test that passed in the old result is stopped by a limit in the new one."""
    if old is None:
        return False
    for name, verdict in new.verdicts.items():
        has_passed = name in old.verdicts and old.verdicts[name].passed
        if has_passed and STOPPED_CAUSES.intersection(verdict.causes):
            return True
    return False
