"""The functions that a notebook's cells call: `check`, `practise` and `earlier_answers`."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from gptcheck import picturing
from gptcheck.diagnosis.message import cite, failing_report, passing_report
from gptcheck.evaluating import PUBLIC_SEED, KnownFaults, evaluate
from gptcheck.judging.delegating import is_reference
from gptcheck.judging.findings import Report, finding
from gptcheck.judging.limits import OnStage
from gptcheck.notebooks.assembling import NO_NOTEBOOK, Part, assemble
from gptcheck.notebooks.history import record_mistakes
from gptcheck.notebooks.hosts import address_of, chapters_folder, connect_drive, how_to_be_found
from gptcheck.topics import CHALLENGES, CHAPTERS, EXERCISES, find_exercise
from gptref import CourseError

SEED_VARIABLE = "GPTCOURSE_GRADING_SEED"
# The course's own inputs may be larger than the public ones, and a student cannot time an answer
# on them. So one that was in time in the notebook gets this many times the limit.
PATIENCE_ON_SECRET_INPUTS = 2

# A failure is shown twice: as HTML, and then as the text of a traceback. Wherever JupyterLab shows
# the HTML, this style hides the output that follows it.
FAILURE_CLASS = "gptcourse-failure"
OUTPUT = ".jp-OutputArea-child"
HIDE_TRACEBACK = f"<style>{OUTPUT}:has(.{FAILURE_CLASS}) + {OUTPUT} {{ display: none }}</style>"
BOLD, RESET = "\x1b[1m", "\x1b[0m"


class CheckFailed(AssertionError):
    """Raised by `check` when an answer does not pass. Its `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.message)
        self.report = report
        self._has_shown_html = False

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of a traceback, and show the HTML too.

        nbgrader's Validate shows these lines and nothing else.
        """
        is_in_notebook = hasattr(get_ipython(), "kernel")
        if is_in_notebook and not under_grading() and not self._has_shown_html:
            self._has_shown_html = True  # IPython calls this method twice.
            html = HIDE_TRACEBACK + _failure_html(self.report, FAILURE_CLASS)
            display({"text/html": html}, raw=True)
        title, *lines = self.report.message.splitlines()
        return [f"{BOLD}{title}{RESET}", *lines]


def check(name: str, answer: Any) -> None:
    """Show whether an answer passes. If not, raise CheckFailed, which says why."""
    report = judge(name, answer, _secret_seed())
    _show_printed(report)
    if report.passed:
        notice("pass", report.message)
        return
    if name in CHALLENGES and report.causes == ("not-written",) and get_ipython():
        notice("wait", f"`{name}` is not written. It is optional, and carries no points.")
        return
    if name in EXERCISES and get_ipython() and not under_grading():
        record_mistakes(chapters_folder(), name, report.causes)
    raise CheckFailed(report)


def practise(name: str, answer: Any, explain: bool = False) -> None:
    """Show whether a practice answer passes. If not, show the symptom, or on request the cause."""
    report = judge(name, answer, None, diagnose=explain)
    _show_printed(report)
    if report.passed:
        notice("pass", f"`{name}` passes. You found it.")
    elif get_ipython():
        display({"text/plain": report.message, "text/html": _failure_html(report)}, raw=True)
    else:
        print(report.message)


def earlier_answers(chapter: str) -> None:
    """Define every exercise of the chapters before this one, and say whose each answer is.

    They come from the notebooks beside this one, except under grading, where all are the
    reference's: a mistake is charged once. On Colab, this first asks to mount Google Drive.
    """
    if chapter not in CHAPTERS:
        raise CourseError(f"There is no chapter {chapter!r}: choose from {', '.join(CHAPTERS)}.")
    if not under_grading() and (refusal := connect_drive()):
        notice("wait", refusal)
    folder = None if under_grading() else chapters_folder()
    parts = assemble(folder, before=chapter)
    callers_globals = sys._getframe(1).f_globals
    callers_globals.update({name: part.value for name, part in parts.items()})
    if parts and not under_grading():
        notice("note", describe_parts(parts))


def judge(
    name: str,
    answer: Any,
    secret_seed: int | None,
    diagnose: bool = True,
    on_failing: Callable[[], None] = lambda: None,
    on_stage: OnStage | None = None,
    known_faults: KnownFaults | None = None,
) -> Report:
    """Return the report on a notebook's answer.

    It is checked on the public inputs. If it passes and there is a `secret_seed`, it is checked
    again on inputs made from that. The other arguments are those of `evaluate`.
    """
    if get_ipython() and is_reference(find_exercise(name), answer):
        fault = finding(
            "uses-reference",
            f"The `{name}` that was checked is the course's own solution, from `gptref`. Write "
            "yours in the answer cell, run that cell, and then check again.",
        )
        return failing_report(name, fault)
    evaluate_with_seed = partial(
        evaluate,
        name,
        answer,
        diagnose=diagnose,
        on_failing=on_failing,
        on_stage=on_stage,
        known_faults=known_faults,
    )
    public = evaluate_with_seed(PUBLIC_SEED)
    if not public.passed or secret_seed is None:
        return public
    secret = evaluate_with_seed(secret_seed, patience=PATIENCE_ON_SECRET_INPUTS)
    if not secret.passed:
        return secret
    skipped_both_times = tuple(case for case in secret.skipped if case in public.skipped)
    return passing_report(name, secret.printed, skipped_both_times)


def under_grading() -> bool:
    """Return whether nbgrader is running this notebook, to grade it or to validate it."""
    return bool(os.environ.get("NBGRADER_EXECUTION"))


def notice(kind: str, text: str) -> None:
    """Show a few lines with a coloured edge. Text between backticks is set as code.

    `kind` sets the colour, and is "pass", "fail", "wait" or "note".
    """
    if not get_ipython():
        print(text)
        return
    html = picturing.edged(kind, picturing.prose(text).replace("\n", "<br>"))
    display({"text/plain": text, "text/html": html}, raw=True)


def describe_parts(parts: dict[str, Part]) -> str:
    """Return a line for each chapter: which parts are the learner's, and why the others are not."""
    learners = [part for part in parts.values() if part.is_learners]
    folder = chapters_folder()
    where = "here" if folder.samefile(".") else f"in `{folder}`"
    lines = [
        f"Earlier answers: {len(learners)} of {len(parts)} are yours, "
        f"from the saved notebooks {where}."
    ]
    by_chapter: dict[str, dict[str, Part]] = defaultdict(dict)
    for name, part in parts.items():
        by_chapter[EXERCISES[name].chapter][name] = part
    for chapter, chapter_parts in by_chapter.items():
        lines.append(_describe_chapter(chapter, chapter_parts))
    if any(part.why_reference == NO_NOTEBOOK for part in parts.values()):
        lines.append(f"To use your own, {how_to_be_found()}. Then run this cell again.")
    return "\n".join(lines)


def _describe_chapter(chapter: str, parts: dict[str, Part]) -> str:
    """Return a line such as "Chapter 03. `relu`: yours; `gelu`: the reference's (why)."."""
    names_by_reason: dict[str, list[str]] = defaultdict(list)
    for name, part in parts.items():
        names_by_reason[part.why_reference].append(f"`{name}`")
    groups = []
    for reason, names in names_by_reason.items():
        owner = f"the reference's ({reason})" if reason else "yours"
        groups.append(f"{', '.join(names)}: {owner}")
    return f"Chapter {chapter[:2]}. {'; '.join(groups)}."


def _secret_seed() -> int | None:
    """Return the course's own seed, which is used only when nbgrader grades the notebook."""
    seed = os.environ.get(SEED_VARIABLE)
    if seed and os.environ.get("NBGRADER_EXECUTION") == "autograde":
        return int(seed)
    return None


def _failure_html(report: Report, css_classes: str = "") -> str:
    body = picturing.failure(report.message, picturing.exhibits_of(report))
    if report.passage and (address := address_of(report.passage)):
        body = picturing.with_link(body, cite(report.passage), address)
    return picturing.edged("fail", body, css_classes)


def _show_printed(report: Report) -> None:
    if report.printed:
        print(f"In one of the check's calls, your code printed:\n{report.printed.rstrip()}")
