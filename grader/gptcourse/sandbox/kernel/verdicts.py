"""Building a verdict from the checker's report, and sending a verdict to the grader."""

from dataclasses import replace
from types import ModuleType

from gptcheck.judging.findings import Report
from gptcheck.notebooks import grade_ids
from gptcheck.picturing import exhibits_of
from gptcourse.sandbox import protocol
from gptcourse.sandbox.job import Faults, Verdict
from gptcourse.sandbox.kernel.session import Session, exit_if_disk_is_full

MAX_MESSAGE_LENGTH = 3000


def make_verdict(report: Report) -> Verdict:
    """Return a report as a verdict, cut to a size that can be stored."""
    message = report.message[:MAX_MESSAGE_LENGTH]
    causes = list(report.causes)
    if report.passed:
        return Verdict(passed=True, message=message, causes=causes)
    places = tuple(place for place in report.places if len(place.text) < MAX_MESSAGE_LENGTH)
    # With no causes, is_whole must stay unknown: True would say that nothing is wrong.
    is_whole = report.is_whole if causes else None
    return Verdict(
        passed=False,
        message=message,
        causes=causes,
        exhibits=exhibits_of(replace(report, places=places)),
        faults=[Faults(causes, is_whole)],
    )


def send_verdict(session: Session, grade_id: str, verdict: Verdict) -> Verdict:
    """Send a test's verdict, in place of any earlier one, and return the verdict that stands.

    There are three exceptions. An answer that has patched the checker fails instead. A failure that
    the scratch work may have caused ends the kernel, so that the next one tries without that work.
    And if the checker itself has failed, the test gets no verdict.
    """
    exit_if_disk_is_full(verdict.message)
    session.send(protocol.StepStarted(grade_id))
    may_try_again = not verdict.passed and not session.progress.skips_scratch_work
    if session.undo_tampering():
        verdict = Verdict.failing("patches-checker", "This answer changes the checker.")
    elif may_try_again and _may_be_caused_by_scratch_work(session, verdict):
        session.abort("is to be tried without the scratch work")
    elif "checker-failed" in verdict.causes:
        _title, reason, *_ = verdict.message.splitlines()
        session.send(protocol.CheckerFailed(grade_id, reason))
        return verdict
    elif "never-ends" in verdict.causes:
        exercise = grade_id.removeprefix(grade_ids.CHECK)
        session.send(protocol.PublicFlag(f"{exercise} did not end, and was stopped"))
    session.send(protocol.VerdictReached(grade_id, verdict))
    return verdict


def _may_be_caused_by_scratch_work(session: Session, failure: Verdict) -> bool:
    """Return whether a failure may come from what other code has done to the whole process."""
    if "never-ends" in failure.causes or "checker-failed" in failure.causes:
        return True
    # A statement such as `math.pi = 3` changes a library for every answer.
    changed_names = {name for statement in session.statements for name in statement.changes}
    return any(isinstance(session.namespace.get(name), ModuleType) for name in changed_names)
