"""What a wrong answer does to a real model: its text and its loss, beside the intact model's."""

import ast
import re
from collections.abc import Callable, Mapping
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
from gptviz.demo.showcases import Showcase, Shown
from gptviz.real_models import completed_for_models
from gptviz.ui.markup import paragraph, table
from gptviz.ui.style import Picture

MOST_ROWS = 3
PATIENCE = 8  # Times a check's time limit.
CANNOT_RUN = {"not-written", "name-rebound", "never-ends", "uses-reference", "checker-failed"}
OPENING = "Not all of your answers pass yet. This is what they do to a real model."
SMALL_CHANGE = 0.01  # Of a loss.


@dataclass(frozen=True)
class Suspect:
    """A wrong answer, and the exercise whose place it takes."""

    name: str
    role: str
    answer: Any


@cache
def _called_by(name: str) -> frozenset[str]:
    """An exercise, and all that its reference calls or builds. Annotations are neither."""
    code = re.sub(r"(?s)def \w+\(.*?\)( -> [^\n]*)?:\n", "def _():\n", reference_source(name))
    named = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    return frozenset({name}).union(*map(_called_by, named & EXERCISES.keys() - {name}))


def _role(name: str) -> str:
    """Of two exercises with one contract, models are built from the one that borrows mistakes."""
    return next((other for other, each in EXERCISES.items() if each.mistakes_of == name), name)


def showcase_for(name: str) -> Showcase | None:
    """The first that uses this exercise. Some exercises are part of no model."""
    role = _role(name)
    using = (each for each in showcases.ALL if any(role in _called_by(r) for r in each.roots))
    return next(using, None)


def consequences(chapter: str, answers: Mapping[str, Any]) -> Picture | None:
    """A table for the chapter's wrong answers that run. None if there are none."""
    groups: dict[Showcase, list[Suspect]] = {}
    for name, exercise in EXERCISES.items():
        showcase = exercise.chapter.startswith(chapter) and showcase_for(name)
        if showcase and _is_wrong_and_may_run(name, answers.get(name)):
            suspect = Suspect(name, _role(name), answers[name])
            groups.setdefault(showcase, []).append(suspect)
    pictures = [_compared(showcase, suspects[:MOST_ROWS]) for showcase, suspects in groups.items()]
    return sum(pictures, paragraph(OPENING)) if pictures else None


def _is_wrong_and_may_run(name: str, answer: Any) -> bool:
    report = evaluate(name, answer, diagnose=False)
    is_unwritten = "NotImplementedError" in report.message
    return not (report.passed or is_unwritten or CANNOT_RUN.intersection(report.causes))


def _compared(showcase: Showcase, suspects: list[Suspect]) -> Picture:
    run = showcase.prepare()
    tried = {each.name: _tried(run, each) for each in suspects}
    ran = {name: shown for name, shown in tried.items() if not isinstance(shown, str)}
    notes = [
        f"With your {name}, {showcase.model} {why}"
        for name, why in tried.items()
        if name not in ran
    ]
    if not ran:
        return sum(map(paragraph, notes[1:]), paragraph(notes[0]))
    with settings_kept():
        intact = run(complete_with_reference({}))
    rows = [["intact", *_cells(intact)], *([f"with your {n}", *_cells(s)] for n, s in ran.items())]
    if quiet := [name for name, shown in ran.items() if _is_alike(shown, intact)]:
        notes.append(
            f"The mistake in your {' and your '.join(quiet)} hardly shows here. So text that looks "
            "right proves little, which is why a check tries inputs that bring mistakes out."
        )
    grid = table([showcase.model, showcase.text, *showcase.losses], rows)
    return sum(map(paragraph, [showcase.note, *notes]), grid)


def _tried(run: Callable[[showcases.Parts], Shown], suspect: Suspect) -> Shown | str:
    """What the model shows, or why it does not run."""
    try:
        with settings_kept(), captured_output(), time_limit(times=PATIENCE):
            return run(completed_for_models({suspect.role: suspect.answer}))
    except TooSlow:
        return "is too slow to wait for."
    except (Exception, SystemExit) as error:
        said = error if isinstance(error, CourseError) else one_line(error)
        return f"does not run: {said}"


def _cells(shown: Shown) -> list[str]:
    return [shown.text.replace("\n", "↵"), *(f"{loss:.3f}" for loss in shown.losses)]


def _is_alike(one: Shown, other: Shown) -> bool:
    gaps = (abs(a - b) for a, b in zip(one.losses, other.losses, strict=True))
    return one.text == other.text and all(gap < SMALL_CHANGE for gap in gaps)
