"""Showing what a wrong answer does to a real model: its text and loss, beside the intact model's.

A chapter's last demonstration asks for this, with `%%demo --ends NN`. Each wrong answer joins the
reference's other parts, and is run by a showcase: a short run of a model, from `showcases/`.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from gptcheck import evaluate
from gptcheck.judging.limits import TooSlow, time_limit
from gptcheck.judging.output import captured_output
from gptcheck.judging.settings import settings_kept
from gptcheck.notebooks.assembling import complete_with_reference
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES
from gptcheck.tracebacks import one_line
from gptref import CourseError
from gptviz.demo import showcases
from gptviz.demo.showcases.common import Outcome, Run, Showcase
from gptviz.real_models import complete_for_models
from gptviz.ui.markup import paragraph, table
from gptviz.ui.style import Picture, join_pictures

MAX_ANSWERS_PER_TABLE = 3
PATIENCE = 8  # A run may take this many times a check's time limit.
# An answer that fails for one of these causes gives a model nothing to show.
UNRUNNABLE_CAUSES = {
    "not-written",
    "name-rebound",
    "never-ends",
    "uses-reference",
    "checker-failed",
}
OPENING = "Not all of your answers pass yet. This is what they do to a real model."
SMALL_CHANGE_IN_LOSS = 0.01
SIGNATURE = re.compile(r"(?s)def \w+\(.*?\)( -> [^\n]*)?:\n")


@dataclass(frozen=True)
class WrongAnswer:
    exercise: str
    value: Any


def consequences(chapter: str, answers: Mapping[str, Any]) -> Picture | None:
    """Return tables of what a chapter's wrong answers do, or None if it has none that can run.

    `chapter` is its number, such as "02". `answers` is the notebook's namespace.
    """
    by_showcase: dict[Showcase, list[WrongAnswer]] = defaultdict(list)
    for name, exercise in EXERCISES.items():
        if not exercise.chapter.startswith(chapter):
            continue
        showcase = showcase_for(name)
        if showcase and _is_wrong_but_runnable(name, answers.get(name)):
            by_showcase[showcase].append(WrongAnswer(name, answers[name]))
    if not by_showcase:
        return None
    pictures = [paragraph(OPENING)]
    for showcase, wrong_answers in by_showcase.items():
        pictures.append(_compare_with_intact(showcase, wrong_answers[:MAX_ANSWERS_PER_TABLE]))
    return join_pictures(pictures)


def showcase_for(name: str) -> Showcase | None:
    """Return the first showcase that uses an exercise, or None if it is part of no model."""
    role = _role_in_models(name)
    for showcase in showcases.ALL:
        if any(role in _exercises_used_by(root) for root in showcase.roots):
            return showcase
    return None


def _role_in_models(name: str) -> str:
    """Return the exercise whose place this one takes in a model, which is usually its own.

    Two exercises may have one contract, so that one borrows the other's known mistakes. Models are
    then built from the borrower.
    """
    for other_name, other in EXERCISES.items():
        if other.mistakes_of == name:
            return other_name
    return name


@cache
def _exercises_used_by(name: str) -> frozenset[str]:
    """Return an exercise, and all those that its reference calls or builds, directly or not."""
    # Signatures are dropped, since a class that is named in an annotation is not used.
    code = SIGNATURE.sub("def _():\n", reference_source(name))
    mentioned = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    used = {name}
    for other in mentioned:
        if other in EXERCISES and other != name:
            used |= _exercises_used_by(other)
    return frozenset(used)


def _is_wrong_but_runnable(name: str, answer: Any) -> bool:
    report = evaluate(name, answer, diagnose=False)
    is_partly_unwritten = "NotImplementedError" in report.message
    if report.passed or is_partly_unwritten:
        return False
    return UNRUNNABLE_CAUSES.isdisjoint(report.causes)


def _compare_with_intact(showcase: Showcase, wrong_answers: list[WrongAnswer]) -> Picture:
    """Return a table with a row for the intact model and one for each wrong answer, and notes."""
    run = showcase.prepare()
    outcomes: dict[str, Outcome] = {}
    notes = []
    for answer in wrong_answers:
        outcome = _try_answer(run, answer)
        if isinstance(outcome, str):
            notes.append(f"With your {answer.exercise}, {showcase.model} {outcome}")
        else:
            outcomes[answer.exercise] = outcome
    if not outcomes:
        return join_pictures(paragraph(note) for note in notes)

    with settings_kept():
        intact = run(complete_with_reference({}))
    rows = [_table_row("intact", intact)]
    rows += [_table_row(f"with your {name}", outcome) for name, outcome in outcomes.items()]
    hidden = [name for name, outcome in outcomes.items() if _look_alike(outcome, intact)]
    if hidden:
        notes.append(
            f"The mistake in your {' and your '.join(hidden)} hardly shows here. So text that "
            "looks right proves little, which is why a check tries inputs that bring mistakes out."
        )
    header = [showcase.model, showcase.text, *showcase.losses]
    paragraphs = [paragraph(note) for note in [showcase.note, *notes]]
    return join_pictures([table(header, rows), *paragraphs])


def _try_answer(run: Run, answer: WrongAnswer) -> Outcome | str:
    """Return what the model does with a wrong answer in it, or the end of a sentence on why not."""
    try:
        with settings_kept(), captured_output(), time_limit(times=PATIENCE):
            return run(complete_for_models({_role_in_models(answer.exercise): answer.value}))
    except TooSlow:
        return "is too slow to wait for."
    except CourseError as error:
        return f"does not run: {error}"
    except (Exception, SystemExit) as error:
        return f"does not run: {one_line(error)}"


def _table_row(label: str, outcome: Outcome) -> list[str]:
    return [label, outcome.text.replace("\n", "↵"), *(f"{loss:.3f}" for loss in outcome.losses)]


def _look_alike(first: Outcome, second: Outcome) -> bool:
    changes = [abs(a - b) for a, b in zip(first.losses, second.losses, strict=True)]
    return first.text == second.text and all(change < SMALL_CHANGE_IN_LOSS for change in changes)
