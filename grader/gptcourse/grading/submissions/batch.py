"""Entering hand-ins in the ledger: running them in parallel, and storing each as it is done."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.ledger.summaries import summarize_work
from gptcourse.grading.submissions.download import SubmittedFile
from gptcourse.hashing import digest
from gptcourse.notebook.cells import Notebook
from gptcourse.notebook.master import Master
from gptcourse.notebook.student_work import extract_work
from gptcourse.sandbox.job import Job, Limits, Result
from gptcourse.sandbox.supervising import run_job

JUDGES = ("gptcheck", "gptref", "gptcourse.sandbox")
STOPPED = {"stopped", "never-ends"}
OTHER_LIMITS = Flag(
    "an answer that passed before is now stopped by a limit, and the old limits were not recorded",
    "if you gave it more time or memory, grade its download again with those options",
    holds_grade=True,
)


@cache
def checker_version() -> str:
    """Changes with the checks or the reference, so that a corrected check is applied to all."""
    paths = [p for name in JUDGES for p in Path(str(files(name))).rglob("*.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:16]


@dataclass
class Batch:
    ledger: Ledger
    masters: dict[str, Master]
    seed: int
    limits: Limits | None  # None if the instructor gave none, so that each attempt keeps its own.
    hidden: list[str]
    executor: Executor
    window: int  # How many jobs are in memory at a time.
    tried: set[tuple[str, str]] = field(default_factory=set)  # Attempts, by sender and id.
    ran: int = 0
    not_isolated: set[str] = field(default_factory=set)
    allows_no_isolation: bool = False

    def admit(self, files_to_grade: list[SubmittedFile]) -> Iterator[None]:
        """Enter a download. Yields once for each hand-in that is done."""
        clock = self.ledger.tick()
        provisional = {(a.chapter, a.file): a for a in self.ledger.attempts() if a.is_provisional}

        def prepared() -> Iterator[tuple[Attempt, Job | None]]:
            for submitted in files_to_grade:
                attempt, job = self._as_known(submitted.attempt, clock), None
                if not attempt.unreadable_reason:
                    self.ledger.keep_notebook(attempt, submitted.content)
                    job = self._read(attempt, json.loads(submitted.content))
                yield attempt, job

        for attempt in self._run(prepared()):
            self._store(attempt, provisional.pop((attempt.chapter, attempt.file), None))
            yield None

    def out_of_date(self, chapters: Iterable[str]) -> list[Attempt]:
        """The kept attempts whose chapter or checker has changed, or that have no result yet."""
        versions = {c: self.masters[c].version for c in chapters if c in self.masters}
        return [
            attempt
            for attempt in self.ledger.attempts()
            if attempt.summary and attempt.chapter in versions
            if attempt.summary.master_version != versions[attempt.chapter]
            or not self._is_current(attempt)
            if (attempt.submitter.ref, attempt.id) not in self.tried
        ]

    def run_again(self, attempts: list[Attempt]) -> Iterator[None]:
        """Run the ledger's copies of these attempts. Yields once for each that is done."""
        prepared = (
            (attempt, self._read(attempt, notebook))
            for attempt in attempts
            if (notebook := self.ledger.notebook(attempt))
        )
        for attempt in self._run(prepared):
            self.ledger.save(self.ledger.record_of(attempt))
            yield None

    def _as_known(self, attempt: Attempt, clock: int) -> Attempt:
        """An attempt, with what the ledger has learned of it if it has come before."""
        attempt.first_seen = clock
        record = self.ledger.records.get((attempt.submitter.ref, attempt.chapter))
        for known in record.attempts if record else ():
            if known.id == attempt.id:
                attempt.first_seen, attempt.modified = (
                    known.first_seen,
                    min(known.modified, attempt.modified),
                )
                attempt.saved = min(known.saved, attempt.saved)
                attempt.downloads = known.downloads | attempt.downloads
                attempt.chapters, attempt.limits = known.chapters or attempt.chapters, known.limits
                attempt.members, attempt.group = attempt.members or known.members, known.group
                attempt.is_in_a_members_name = known.is_in_a_members_name
                attempt.flags = attempt.flags if known.flags else []  # Once settled, it stays so.
        return attempt

    def _read(self, attempt: Attempt, notebook: Notebook) -> Job | None:
        """Lay a notebook over its chapter. Returns the job, unless its result is known."""
        work = extract_work(notebook, self.masters[attempt.chapter])
        work.modules = attempt.modules
        attempt.summary = summarize_work(work)
        limits = self._limits_for(attempt)
        run = [attempt.summary.job_id, self._conditions(limits)]
        record = self.ledger.records.get((attempt.submitter.ref, attempt.chapter))
        for other in [attempt, *(record.attempts if record else ())]:
            if other.result and not other.result.fault and other.run_ids == run:
                self._give(attempt, other.result)
                return None
        job = work.job(self.seed, limits, self.hidden)
        return replace(job, allows_no_isolation=self.allows_no_isolation)

    def _limits_for(self, attempt: Attempt) -> Limits:
        return self.limits or attempt.limits or Limits()

    def _conditions(self, limits: Limits) -> str:
        """Names all that a result depends on, besides the job."""
        numbers = [float(value) for value in vars(limits).values()]
        return digest(self.seed, numbers, checker_version())

    def _is_current(self, attempt: Attempt) -> bool:
        """A result with a fault in it is kept only to be shown. Every run tries its code again."""
        if not (attempt.summary and attempt.result and attempt.limits) or attempt.result.fault:
            return False
        return attempt.run_ids == [attempt.summary.job_id, self._conditions(attempt.limits)]

    def _give(self, attempt: Attempt, result: Result) -> None:
        assert attempt.summary
        attempt.result, attempt.limits = result, self._limits_for(attempt)
        attempt.run_ids = [attempt.summary.job_id, self._conditions(attempt.limits)]
        attempt.checker_version = checker_version()

    def _run(self, prepared: Iterable[tuple[Attempt, Job | None]]) -> Iterator[Attempt]:
        """Each attempt, once it has its result."""
        running: dict[Future[Result], Attempt] = {}

        def finished() -> Iterator[Attempt]:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                attempt, result = running.pop(future), future.result()
                if attempt.limits is None and _is_now_stopped(attempt.result, result):
                    attempt.flags.append(OTHER_LIMITS)
                self._give(attempt, result)
                self.ran += 1
                self.tried.add((attempt.submitter.ref, attempt.id))
                self.not_isolated.update(result.not_isolated)
                yield attempt

        for attempt, job in prepared:
            if job:
                running[self.executor.submit(run_job, job)] = attempt
            else:
                yield attempt
            if len(running) >= self.window:
                yield from finished()
        while running:
            yield from finished()

    def _store(self, attempt: Attempt, earlier: Attempt | None) -> None:
        """`earlier` is a provisional reading of a file of the same name, which this may correct."""
        record = self.ledger.record_of(attempt)
        attempts = [*(each for each in record.attempts if each.id != attempt.id), attempt]
        is_news = attempt not in record.attempts or record.removed_refs
        record.attempts, record.removed_refs = attempts, []
        old = None
        if earlier and earlier.id != attempt.id and _is_the_same_file(earlier, attempt):
            old = self.ledger.record_of(earlier)
            old.attempts = [each for each in old.attempts if each is not earlier]
            moved = [entry for entry in old.entries if entry.attempt_id == earlier.id]
            old.entries = [entry for entry in old.entries if entry.attempt_id != earlier.id]
            for entry in moved:
                entry.attempt_id, entry.student_refs = attempt.id, [attempt.submitter.ref]
            record.entries += moved
        if is_news or old:
            self.ledger.save(record)
        if old and old is not record:
            self.ledger.save(old)


def _is_now_stopped(before: Result | None, now: Result) -> bool:
    """Whether an answer that passed before has now been stopped."""
    for name, verdict in before.verdicts.items() if before else ():
        if verdict.passed and name in now.verdicts and STOPPED & {*now.verdicts[name].causes}:
            return True
    return False


def _is_the_same_file(one: Attempt, other: Attempt) -> bool:
    """Of two with one name. An LMS's names are unique, but a folder's file can be replaced."""
    if one.upload or one.submitter.source == "blackboard" or not (one.summary and other.summary):
        return bool(one.unreadable_reason) == bool(other.unreadable_reason)
    return one.summary.answer_ids == other.summary.answer_ids
