"""The line to look at, where no repair has proved one."""

import ast
import linecache
from dataclasses import replace

from gptcheck.diagnosis.owning import own_code
from gptcheck.diagnosis.recording import Step, recorded
from gptcheck.diagnosis.study import Study
from gptcheck.diagnosis.values import ASSIGNED, MOST_WORK, RightValues, follow
from gptcheck.diagnosis.vocabulary import last_name
from gptcheck.judging.calling import Outcome, run
from gptcheck.judging.findings import Finding, Place, finding
from gptcheck.judging.verdict import Judging


def _pointing(places: list[Place], *lines: str) -> Finding:
    return replace(finding(None, *lines, *map(str, places)), places=tuple(places))


def by_values(judging: Judging) -> Finding:
    """Where the answer's values part from the reference's. This needs no source."""
    trial = next((t for t in judging.trials if t.actual and t.difference), None)
    if trial is None or trial.case.large:
        return finding(None)
    outcome = Outcome()
    with recorded(MOST_WORK, own_code(judging.answer).__contains__) as recording:
        outcome = run(judging.exercise, trial.subject, trial.case)
    trail = follow(recording.steps, outcome.returned, RightValues(judging.exercise, trial))
    if not trail.first:
        return finding(None)
    wrong = _place(trail.first)
    text = f"The first value that matches none of the reference's is made on line {wrong.line}."
    if trail.last_right and (right := _place(trail.last_right)).line != wrong.line:
        own = ASSIGNED.match(right.text)
        name = (
            f"`{own[1]}`, from line {right.line}," if own else f"The value from line {right.line}"
        )
        text = f"{name} holds numbers that the reference has too{_as(trail.called)}. {text}"
    return _pointing([wrong], text)


def _as(name: str) -> str:
    return f", as its `{name}`" if name else ""


def _place(step: Step) -> Place:
    text = linecache.getline(step.code.co_filename, step.line).rstrip()
    return Place(step.code.co_qualname.partition(".<")[0], step.line, text)


def by_name(study: Study, fault: Finding, banned: frozenset[str]) -> Finding:
    """The line that makes the part that a fault is about, or that calls what is not allowed."""
    own = f"self.{fault.part.partition('.')[0]}"
    for node in study.nodes:
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        is_the_part = is_set and study.text(node) == own
        is_banned = isinstance(node, ast.Call) and last_name(node.func) in banned
        if is_the_part or (is_banned and "uses-builtin" in fault.causes):
            return _pointing([study.place(node)])
    return finding(None)


def only_line(study: Study) -> Finding:
    """An answer with one statement can be wrong nowhere else."""
    simple = [n for n in study.nodes if isinstance(n, ast.stmt) and not hasattr(n, "body")]
    return _pointing([replace(study.place(simple[0]), end=0)] if len(simple) == 1 else [])
