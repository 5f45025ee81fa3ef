"""`run_job`: a job in, a result out. It touches no course data, so any executor can call it.

One job can take several kernels, for three reasons, from the outside in:

1. A job with hidden tests is run twice (`run_job`).
2. A run that the machine spoils is tried again from the start (`_run_with_retries`).
3. When a step hangs or kills its kernel, a new kernel goes on without that step (`JobRun`).
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from gptcheck.notebooks import grade_ids
from gptcourse.sandbox import hidden_tests
from gptcourse.sandbox.job import Job, Result, Verdict
from gptcourse.sandbox.launcher import MachineFault
from gptcourse.sandbox.monitor import EarlyStop, KernelMonitor, RunRecord
from gptcourse.sandbox.protocol import Progress, is_optional_step
from gptref import CourseError

RETRY_PAUSES = (0, 0.5, 3)  # Seconds before each try, so that a temporary problem can clear.
MAX_STOPPED_STATEMENTS = 8
MAX_REMARKS = 20  # For each of the notes, the flags and the private flags.
MISSING_MODULE = (
    "the notebook imports `{}`, which was not handed in with it and is not installed. An answer "
    "that needs it fails"
)


def run_job(job: Job) -> Result:
    """Run a submission's code and its tests, and return the result.

    Raises CourseError for a problem that every submission would have, such as a machine that
    cannot isolate the code, or a set-up cell that fails.
    """
    if not job.hidden_tests:
        return _run_with_retries(job, excluded_tests=[])
    public = _run_with_retries(hidden_tests.make_public_job(job), excluded_tests=[])
    if public.fault and not public.verdicts:
        return public
    private = _run_with_retries(job, excluded_tests=hidden_tests.find_public_checks(job))
    return hidden_tests.merge_results(job, public, private)


def _run_with_retries(job: Job, excluded_tests: list[str]) -> Result:
    """Run a job, and try again after a fault of the machine, which must never become a verdict."""
    has_taken_a_step = False
    for pause in RETRY_PAUSES:
        time.sleep(pause)
        run = JobRun(job, excluded_tests)
        try:
            return run.complete()
        except MachineFault as error:
            fault = str(error)
        except OSError as error:
            fault = f"a temporary folder cannot be used ({error.strerror})"
        if run.record.has_taken_a_step:
            has_taken_a_step = True
    if not has_taken_a_step:  # None of this student's code ran, so every submission would fail.
        raise CourseError(
            f"No code can be run: {fault}. Fix that, or run `doctor`; then run this again."
        )
    return Result(fault=fault)


class JobRun:
    """One try at a job, which starts kernels until every test is settled.

    A test is settled when it has a verdict, or when the checker itself has failed on it.
    """

    def __init__(self, job: Job, excluded_tests: list[str]) -> None:
        self.job = job
        self.excluded_tests = excluded_tests
        self.tests = [grade_id for grade_id in job.tests if grade_id not in excluded_tests]
        self.record = RunRecord()
        self.stopped_statements: list[str] = []
        self.stopped_optional_steps: list[str] = []
        self.skips_scratch_work = False

    def complete(self) -> Result:
        """Run kernels until every test is settled, and return the result."""
        while not all(self._is_settled(grade_id) for grade_id in self.tests):
            progress = self._describe_progress()
            with TemporaryDirectory(prefix="gptcourse-", ignore_cleanup_errors=True) as folder:
                stop = KernelMonitor(self.job, self.record, Path(folder)).run(progress)
            if stop is None or stop.step in progress.skipped_steps:
                # There is nothing more to leave out, so another kernel would do just the same.
                self._fail_remaining_tests()
                continue
            self._handle_early_stop(stop)
            if len(self.stopped_statements) > MAX_STOPPED_STATEMENTS:
                self._fail_remaining_tests()
        return self._finish_result()

    def _is_settled(self, grade_id: str) -> bool:
        return grade_id in self.record.result.verdicts or grade_id in self.record.undecided_tests

    def _describe_progress(self) -> Progress:
        """Return what the next kernel needs to know of the earlier ones."""
        return Progress(
            skipped_steps=[
                *self.excluded_tests,
                *self.record.result.verdicts,
                *self.record.undecided_tests,
                *self.stopped_statements,
                *self.stopped_optional_steps,
            ],
            skips_scratch_work=self.skips_scratch_work,
            stopped_statement_count=len(self.stopped_statements),
            completed_statements=self.record.completed_statements,
        )

    def _handle_early_stop(self, stop: EarlyStop) -> None:
        """Decide what the next kernel leaves out, and what the stop costs the student."""
        result = self.record.result
        if is_optional_step(stop.step, self.job):  # No verdict depends on such a step.
            self.stopped_optional_steps.append(stop.step)
            return
        if stop.step not in self.job.tests:
            self.stopped_statements.append(stop.step)
            result.flags.append(f"`{stop.source}` {stop.reason}, and was left out")
        elif self.skips_scratch_work and not self._is_settled(stop.step):
            # A test fails only once it has also been tried without the scratch work.
            result.verdicts[stop.step] = Verdict.failing("stopped", f"This answer {stop.reason}.")
            result.flags.append(f"{stop.step.removeprefix(grade_ids.CHECK)} {stop.reason}")
        self.skips_scratch_work = True

    def _fail_remaining_tests(self) -> None:
        failure = Verdict.failing("stopped", "The code before this check could not be run.")
        for grade_id in self.tests:
            if not self._is_settled(grade_id):
                self.record.result.verdicts[grade_id] = failure

    def _finish_result(self) -> Result:
        """Return the result, with its verdicts in the tests' order and its remarks tidied."""
        result = self.record.result
        result.verdicts = {
            grade_id: result.verdicts[grade_id]
            for grade_id in self.tests
            if grade_id in result.verdicts
        }
        if len(result.verdicts) == len(self.tests):
            result.fault = ""
        if not all(verdict.passed for verdict in result.verdicts.values()):
            result.flags += [MISSING_MODULE.format(name) for name in self.record.missing_modules]
        result.private_flags += [text for text in self.record.suspicions.values() if text]
        result.notes = _limit_remarks(result.notes)
        result.flags = _limit_remarks(result.flags)
        result.private_flags = _limit_remarks(result.private_flags)
        return result


def _limit_remarks(remarks: list[str]) -> list[str]:
    """Return the first few distinct remarks. Each new kernel repeats those of the last."""
    return list(dict.fromkeys(remarks))[:MAX_REMARKS]
