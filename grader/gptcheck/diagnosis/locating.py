"""The lines to look at, where no repair has proved one. Each comes with its evidence."""

import ast
import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gptcheck.diagnosis.effects import harmful_lines
from gptcheck.diagnosis.owning import own_code
from gptcheck.diagnosis.recording import Step, recorded
from gptcheck.diagnosis.resembling import resemblances
from gptcheck.diagnosis.study import Study
from gptcheck.diagnosis.symptoms import Account
from gptcheck.diagnosis.transplanting import Transplant
from gptcheck.diagnosis.values import ASSIGNED, MOST_WORK, RightValues, follow
from gptcheck.diagnosis.vocabulary import last_name
from gptcheck.judging.calling import Outcome, run
from gptcheck.judging.findings import Finding, Place, finding
from gptcheck.judging.verdict import Judging

MOST_PLACES = 3
STRONG = 2  # A resemblance of one rare word that a known mistake turns on.


def pointing(places: Sequence[Place], *lines: str) -> Finding:
    ordered = sorted({(p.line, p.function): p for p in places}.items())
    distinct = tuple(place for _, place in ordered)
    return replace(finding(None, *lines, *map(str, distinct)), places=distinct)


def locate(
    given: Account, judging: Judging, study: Study | None, transplant: Transplant | None
) -> Finding:
    found = next((each for each in _ways(given, judging, study, transplant) if each.places), None)
    return found or finding(None)


def _ways(
    given: Account, judging: Judging, study: Study | None, transplant: Transplant | None
) -> Iterator[Finding]:
    """The surest first."""
    fault = given.finding
    if harmful := next(harmful_lines(judging, fault), None):
        yield pointing([harmful], "It happens on this line.")
    if study is None:
        yield by_values(judging)
        return
    yield _by_name(study, fault, judging.exercise.banned)
    simple = [each for each in study.statements if not hasattr(each, "body")]
    if len(simple) == 1:
        yield pointing([study.line_of(simple[0])])
    alike = [resemblances(study, clue) for clue in given.clues or [_clue_in(fault)]]
    likest = [s for scores in alike for s in list(scores)[:1] if scores[s] >= STRONG]
    first = study.trail.first
    astray = [study.statement_at(first.line)] if first else []
    if transplant and (told := _by_transplant(study, transplant, likest, astray)):
        yield told
    if astray and (valued := by_values(judging)).places:
        sizes = [s for s in study.feeders(astray[0]) if study.sort(getattr(s, "value", s)) == "int"]
        others = [p for p in _lines(study, [*likest, *sizes]) if p not in valued.places]
        more = pointing(others[: MOST_PLACES - 1], "Look also at:" * bool(others))
        yield replace(valued, lines=valued.lines + more.lines, places=valued.places + more.places)
    near = [s for scores in alike for s in scores if scores[s] >= 0.5 * max(scores.values())]
    leads = [*transplant.doubtful, transplant.statement] if transplant else []
    yield pointing(
        _lines(study, likest if fault.places else [*likest, *near, *leads]), "Look first at:"
    )


def _lines(study: Study, statements: list[ast.stmt]) -> list[Place]:
    return [*dict.fromkeys(map(study.line_of, statements))][:MOST_PLACES]


def _clue_in(fault: Finding) -> str:
    told = " ".join([*fault.lines[:2], fault.hint]) if fault.causes and not fault.places else ""
    return " ".join([*re.findall("`(.*?)`", told) * 2, *fault.causes])


def _by_transplant(
    study: Study, transplant: Transplant, likest: list[ast.stmt], astray: list[ast.stmt]
) -> Finding | None:
    statement, doubtful = transplant.statement, transplant.doubtful
    line, earlier = (
        study.line_of(statement).line,
        [s for s in astray if s.lineno < statement.lineno],
    )
    if not isinstance(statement, ast.Return):
        text = f"With the right value put in on line {line}, the rest gets this call right."
    elif doubtful or earlier:  # The right result makes any answer right.
        return None
    else:
        text = f"Line {line} starts from values that the reference has too, and ends with one that it has not."
    places = _lines(study, [statement, *likest, *earlier, *doubtful])
    return pointing(places, text + " So look there, and at what leads to it." * (len(places) > 1))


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
    if trail.last_right and (right := _place(trail.last_right)).line < wrong.line:
        own = ASSIGNED.match(right.text)
        name = f"Your `{own[1]}`, from" if own else "The value from"
        called = f" (its `{trail.called}`)" * bool(trail.called)
        text = f"{name} line {right.line} is one that the reference has too{called}. {text}"
    return pointing([wrong], text)


def _place(step: Step) -> Place:
    text = linecache.getline(step.code.co_filename, step.line).rstrip()
    return Place(step.code.co_qualname.partition(".<")[0], step.line, text)


def _by_name(study: Study, fault: Finding, banned: frozenset[str]) -> Finding:
    """The line that makes the part that a fault is about, or that calls what is not allowed."""
    own, setting = f"self.{fault.part}.", []
    for node in study.nodes:
        is_banned = isinstance(node, ast.Call) and last_name(node.func) in banned
        if is_banned and "uses-builtin" in fault.causes:
            return pointing([study.place(node)])
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            target = f"{study.text(node)}."
            setting += [node] * (own.startswith(target) or target.startswith(own))
    statements = [study.around(node, ast.stmt) for node in setting[-1:]]
    builders = [f for s in statements for f in study.feeders(s) if "(" in study.text(f)]
    return pointing([*map(study.line_of, [*statements, *builders[-1:]])])
