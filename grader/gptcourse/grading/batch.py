"""Entering hand-ins in the ledger: running them in parallel, and storing each as it is done."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path

from gptcourse.grading.facts import Attempt, Reading
from gptcourse.grading.intake import Handin
from gptcourse.grading.ledger import Ledger
from gptcourse.grading.masters import Master, digest
from gptcourse.grading.repair import Repaired, repair
from gptcourse.sandbox.job import Job, Limits, Result
from gptcourse.sandbox.supervising import run_job
from gptcourse.stamps import Notebook, squeezed

JUDGES = ("gptcheck", "gptref", "gptcourse.sandbox")


@cache
def checker_version() -> str:
    """Changes with the checks or the reference, so that a corrected check is applied to all."""
    paths = [p for name in JUDGES for p in Path(str(files(name))).rglob("*.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def reading_of(work: Repaired) -> Reading:
    master = work.master
    written = {name: answer.text or "(a picture)" for name, answer in work.written.items()}
    answers = {name: answer.digest for name, answer in work.written.items()}
    above = ""
    for name in master.graded:
        if name in master.answers:
            above = work.code[work.answers[name]] if name in work.answers else ""
            if code := work.code_for(name) if master.is_marked_by_hand(name) else "":
                written[name], answers[name] = code, digest(squeezed(code))
        elif name in master.tests:
            answers[name] = digest(squeezed(above))
        elif name in master.tasks:
            answers[name] = work.digest
    return Reading(
        master.version,
        work.digest,
        digest(work.job(None, Limits(), [])),
        work.is_blank,
        answers,
        written,
        [name for name, answer in work.written.items() if answer.old_question],
        work.notes,
        work.flags,
        [name for name, answer in work.written.items() if answer.pictures],
        any("### BEGIN SOLUTION" in work.code[index] for index in work.answers.values()),
    )


@dataclass
class Batch:
    ledger: Ledger
    masters: dict[str, Master]
    seed: int
    limits: Limits
    hidden: list[str]
    executor: Executor
    window: int  # How many jobs are in memory at a time.
    tried: set[tuple[str, str]] = field(default_factory=set)  # Attempts, by sender and id.
    ran: int = 0
    not_isolated: set[str] = field(default_factory=set)
    gives_credit: bool = False

    def admit(self, handins: list[Handin]) -> Iterator[None]:
        """Enter a download. Yields once for each hand-in that is done."""
        clock = self.ledger.tick()
        provisional = {(a.chapter, a.file): a for a in self.ledger.attempts() if a.is_provisional}

        def prepared() -> Iterator[tuple[Attempt, Job | None]]:
            for handin in handins:
                attempt, job = self._as_known(handin.attempt, clock), None
                if not attempt.unreadable:
                    self.ledger.keep_notebook(attempt, handin.content)
                    job = self._read(attempt, json.loads(handin.content), is_handed_in=True)
                yield attempt, job

        for attempt in self._run(prepared()):
            self._store(attempt, provisional.pop((attempt.chapter, attempt.file), None))
            yield None

    def follow_edits(self, chapters: Iterable[str]) -> None:
        """Read kept notebooks again where their chapter has changed, and run any new tests."""
        versions = {c: self.masters[c].version for c in chapters if c in self.masters}
        prepared = (
            (attempt, self._read(attempt, notebook, is_handed_in=False))
            for attempt in list(self.ledger.attempts())
            if attempt.reading and attempt.chapter in versions
            if attempt.reading.master != versions[attempt.chapter]
            or not (_is_run(attempt) and self._serves_for_credit(attempt))
            if (attempt.sender.ref, attempt.id) not in self.tried
            if (notebook := self.ledger.notebook(attempt))
        )
        for attempt in self._run(prepared):
            self.ledger.save(self.ledger.record_of(attempt))

    def _as_known(self, attempt: Attempt, clock: int) -> Attempt:
        """An attempt, with what the ledger has learned of it if it has come before."""
        attempt.seen = clock
        record = self.ledger.records.get((attempt.sender.ref, attempt.chapter))
        for known in record.attempts if record else ():
            if known.id == attempt.id:
                attempt.seen, attempt.modified = known.seen, min(known.modified, attempt.modified)
                attempt.saved = min(known.saved, attempt.saved)
                attempt.downloads = known.downloads | attempt.downloads
                attempt.chapters = known.chapters
                attempt.members, attempt.group = attempt.members or known.members, known.group
                attempt.is_a_members = known.is_a_members
                attempt.flags = attempt.flags if known.flags else []  # Once settled, it stays so.
        return attempt

    def _read(self, attempt: Attempt, notebook: Notebook, is_handed_in: bool) -> Job | None:
        """Lay a notebook over its chapter. Returns the job, unless its result is known."""
        work = repair(notebook, self.masters[attempt.chapter])
        attempt.reading = reading_of(work)
        run = [attempt.reading.job, self._checker()]
        record = self.ledger.records.get((attempt.sender.ref, attempt.chapter))
        for other in [attempt, *(record.attempts if record else ())]:
            # A newer checker reaches an attempt only when its download is graded again.
            if (
                _is_decided(other)
                and self._serves_for_credit(other)
                and (other.ran == run if is_handed_in else other.ran[0] == run[0])
            ):
                attempt.result, attempt.ran = other.result, other.ran
                return None
        return work.job(self.seed, self.limits, self.hidden)

    def _serves_for_credit(self, attempt: Attempt) -> bool:
        """An earlier release did not say whether a cause was all that was wrong with an answer."""
        verdicts = attempt.result.verdicts.values() if attempt.result else []
        return not self.gives_credit or all(v.passed or v.faults or not v.causes for v in verdicts)

    def _checker(self) -> str:
        limits = [float(value) for value in vars(self.limits).values()]
        return digest(self.seed, limits, checker_version())

    def _run(self, prepared: Iterable[tuple[Attempt, Job | None]]) -> Iterator[Attempt]:
        """Each attempt, once it has its result."""
        running: dict[Future[Result], Attempt] = {}

        def finished() -> Iterator[Attempt]:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                attempt, result = running.pop(future), future.result()
                assert attempt.reading
                attempt.result, attempt.ran = result, [attempt.reading.job, self._checker()]
                self.ran += 1
                self.tried.add((attempt.sender.ref, attempt.id))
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
        is_news = attempt not in record.attempts or record.removed
        record.attempts, record.removed = attempts, []
        old = None
        if earlier and earlier.id != attempt.id and _is_the_same_file(earlier, attempt):
            old = self.ledger.record_of(earlier)
            old.attempts = [each for each in old.attempts if each is not earlier]
            moved = [entry for entry in old.entries if entry.attempt == earlier.id]
            old.entries = [entry for entry in old.entries if entry.attempt != earlier.id]
            for entry in moved:
                entry.attempt, entry.student = attempt.id, [attempt.sender.ref]
            record.entries += moved
        if is_news or old:
            self.ledger.save(record)
        if old and old is not record:
            self.ledger.save(old)


def _is_decided(attempt: Attempt) -> bool:
    """A result with a fault in it is kept only to be shown. Every run tries its code again."""
    return bool(attempt.result and not attempt.result.fault)


def _is_run(attempt: Attempt) -> bool:
    return bool(
        attempt.reading and attempt.ran[:1] == [attempt.reading.job] and _is_decided(attempt)
    )


def _is_the_same_file(one: Attempt, other: Attempt) -> bool:
    """Of two with one name. An LMS's names are unique, but a folder's file can be replaced."""
    if one.upload or one.sender.source == "blackboard" or not (one.reading and other.reading):
        return bool(one.unreadable) == bool(other.unreadable)
    return one.reading.answers == other.reading.answers
