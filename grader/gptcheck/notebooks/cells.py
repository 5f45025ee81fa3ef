"""What a notebook's cells call: `check`, `practise` and `earlier_answers`."""

import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from gptcheck import picturing
from gptcheck.diagnosis.message import failing_report, passing_report
from gptcheck.evaluating import PUBLIC_SEED, evaluate
from gptcheck.judging.delegating import is_reference
from gptcheck.judging.findings import Report, finding
from gptcheck.judging.limits import OnStage
from gptcheck.notebooks.assembling import NO_NOTEBOOK, Part, assemble
from gptcheck.notebooks.history import record_mistakes
from gptcheck.notebooks.hosts import chapters_folder, how_to_be_found
from gptcheck.topics import CHALLENGES, CHAPTERS, EXERCISES, find_exercise
from gptref import CourseError

SEED_VARIABLE = "GPTCOURSE_GRADING_SEED"
# The course's own inputs may be larger than the public ones, and a student cannot time an answer
# on them. So one that was in time in the notebook gets this many times the limit.
PATIENCE_ON_SECRET_INPUTS = 2
PICTURED = "gptcourse-failure"
# Where the picture shows, JupyterLab hides the same words in the traceback that follows it.
OUTPUT = ".jp-OutputArea-child"
HIDING = f"<style>{OUTPUT}:has(.{PICTURED}) + {OUTPUT} {{ display: none }}</style>"


class CheckFailed(AssertionError):
    """Raised by `check`. It carries the report."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.message)
        self.report, self._is_pictured = report, False

    def _render_traceback_(self) -> list[str]:
        # In place of a traceback. nbgrader's Validate shows these lines and nothing else.
        if hasattr(get_ipython(), "kernel") and not (under_grading() or self._is_pictured):
            self._is_pictured = True  # IPython asks twice.
            display({"text/html": HIDING + _pictured(self.report, PICTURED)}, raw=True)
        title, *lines = self.report.message.splitlines()
        return [f"\x1b[1m{title}\x1b[0m", *lines]


def _pictured(report: Report, classes: str = "") -> str:
    body = picturing.failure(report.message, picturing.exhibits_of(report))
    return picturing.edged("fail", body, classes)


def under_grading() -> bool:
    """Whether nbgrader is running this notebook, to grade it or to validate it."""
    return bool(os.environ.get("NBGRADER_EXECUTION"))


def judge(
    name: str,
    answer: Any,
    secret_seed: int | None,
    diagnose: bool = True,
    on_failing: Callable[[], None] = lambda: None,
    on_stage: OnStage | None = None,
) -> Report:
    """The verdict on a notebook's answer: on the public inputs, and then on the course's own."""
    if get_ipython() and is_reference(find_exercise(name), answer):
        fault = finding("uses-reference", f"This is gptref's own `{name}`. Write yours here.")
        return failing_report(name, fault)
    on_seed = partial(
        evaluate, name, answer, diagnose=diagnose, on_failing=on_failing, on_stage=on_stage
    )
    public = on_seed(PUBLIC_SEED)
    if not public.passed or secret_seed is None:
        return public
    secret = on_seed(secret_seed, patience=PATIENCE_ON_SECRET_INPUTS)
    if not secret.passed:
        return secret
    never_checked = tuple(when for when in secret.skipped if when in public.skipped)
    return passing_report(name, secret.printed, never_checked)


def check(name: str, answer: Any) -> None:
    """Show whether an answer passes. If not, raise CheckFailed, which says why."""
    secret = os.environ.get("NBGRADER_EXECUTION") == "autograde" and os.environ.get(SEED_VARIABLE)
    report = judge(name, answer, int(secret) if secret else None)
    _show_printed(report)
    if name in CHALLENGES and report.causes == ("not-written",) and get_ipython():
        notice("wait", f"`{name}` is not written. It is optional, and carries no points.")
        return
    if not report.passed:
        if name in EXERCISES and get_ipython() and not under_grading():
            record_mistakes(chapters_folder(), name, report.causes)
        raise CheckFailed(report)
    notice("pass", report.message)


def practise(name: str, answer: Any, explain: bool = False) -> None:
    """Show whether a practice answer passes. If not, show the symptom, or on request the cause."""
    report = judge(name, answer, None, diagnose=explain)
    _show_printed(report)
    if report.passed:
        notice("pass", f"`{name}` passes. You found it.")
    elif get_ipython():
        display({"text/plain": report.message, "text/html": _pictured(report)}, raw=True)
    else:
        print(report.message)


def _show_printed(report: Report) -> None:
    if report.printed:
        print(f"In one of the check's calls, your code printed:\n{report.printed.rstrip()}")


def notice(kind: str, text: str) -> None:
    """Show a few lines with a coloured edge. Text between backticks is set as code."""
    if not get_ipython():
        print(text)
        return
    html = picturing.edged(kind, picturing.prose(text).replace("\n", "<br>"))
    display({"text/plain": text, "text/html": html}, raw=True)


def earlier_answers(chapter: str) -> None:
    """Define every exercise of the chapters before this one, and say whose each answer is.

    They come from the notebooks beside this one, except under grading, where all are the
    reference's: a mistake is charged once.
    """
    if chapter not in CHAPTERS:
        raise CourseError(f"There is no chapter {chapter!r}: choose from {', '.join(CHAPTERS)}.")
    parts = assemble(None if under_grading() else chapters_folder(), before=chapter)
    sys._getframe(1).f_globals.update({name: part.value for name, part in parts.items()})
    if parts and not under_grading():
        notice("note", describe_parts(parts))


def describe_parts(parts: dict[str, Part]) -> str:
    """A line a chapter: which parts are the learner's, and why the others are not."""
    own = sum(part.is_learners for part in parts.values())
    where = "here" if chapters_folder().samefile(".") else f"in `{chapters_folder()}`"
    lines = [f"Earlier answers: {own} of {len(parts)} are yours, from the saved notebooks {where}."]
    for chapter, names in groupby(parts, key=lambda name: EXERCISES[name].chapter):
        by_reason: dict[str, list[str]] = {}
        for name in names:
            by_reason.setdefault(parts[name].why_reference, []).append(f"`{name}`")
        groups = [
            f"{', '.join(listed)}: " + (f"the reference's ({reason})" if reason else "yours")
            for reason, listed in by_reason.items()
        ]
        lines.append(f"Chapter {chapter[:2]}. {'; '.join(groups)}.")
    if any(part.why_reference == NO_NOTEBOOK for part in parts.values()):
        lines.append(f"To use your own, {how_to_be_found()}. Then run this cell again.")
    return "\n".join(lines)
