"""The lines to look at, where no repair has proved one. Each comes with its evidence."""

import ast
import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from gptcheck.diagnosis.localize.neighbours import neighbours, steering
from gptcheck.diagnosis.localize.side_effects import harmful_lines
from gptcheck.diagnosis.localize.similarity import resemblances
from gptcheck.diagnosis.localize.substitution import Leads, Transplant
from gptcheck.diagnosis.program.inspection import Study
from gptcheck.diagnosis.program.ownership import own_code
from gptcheck.diagnosis.program.runner import Stage
from gptcheck.diagnosis.program.tracing import Step, recorded
from gptcheck.diagnosis.program.values import ASSIGNED, MOST_WORK, RightValues, follow
from gptcheck.diagnosis.program.vocabulary import last_name
from gptcheck.diagnosis.results.analysis import Account
from gptcheck.judging.calling import run
from gptcheck.judging.cases import Outcome
from gptcheck.judging.describing import shape
from gptcheck.judging.findings import Finding, Place, finding
from gptcheck.judging.verdict import Judging
from gptcheck.tracebacks import name_of

MOST_PLACES = 3
RANDOM = {
    "rand",
    "randn",
    "randint",
    "random",
    "uniform",
    "bernoulli",
    "randperm",
    "multinomial",
    "sample",
    "rand_like",
    "randn_like",
    "Linear",
    "Embedding",
}
SEEDING = {"manual_seed", "seed", "set_rng_state", "set_grad_enabled", "set_default_dtype"}
ALSO = "Look also at:"
EXACT = {"uses-builtin", "same-draws", "torch-state-changed"}  # The line itself is the fault.
STRONG = 2  # A resemblance of one rare word that a known mistake turns on.


def pointing(places: Sequence[Place], *lines: str) -> Finding:
    ordered = sorted({(p.line, p.function): p for p in places}.items())
    distinct = tuple(place for _, place in ordered)
    return replace(finding(None, *lines, *map(str, distinct)), places=distinct)


def locate(given: Account, judging: Judging, study: Study | None, leads: Leads) -> Finding:
    found = next((each for each in _ways(given, judging, study, leads) if each.places), None)
    return _with_neighbours(found, given, study) if found and study else found or finding(None)


def _with_neighbours(found: Finding, given: Account, study: Study) -> Finding:
    """With no repair, the line at which a result goes wrong need not be the one at fault."""
    if given.finding.part or set(given.finding.causes) & EXACT:
        return found
    shown = {(place.function, place.line) for place in (*given.finding.places, *found.places)}
    suspects = [s for s in study.statements if _key(study, s) in shown][::-1]
    near = [*_ignoring(study), *(each for s in suspects for each in neighbours(study, s))]
    more = _lines(study, [each for each in near if _key(study, each) not in shown])
    opening = "" if ALSO in found.lines else ALSO
    return _also(found, more[: max(0, MOST_PLACES - len(shown))], opening)


def _key(study: Study, statement: ast.stmt) -> tuple[str, int]:
    place = study.line_of(statement)
    return place.function, place.line


def _ignoring(study: Study) -> list[ast.stmt]:
    """The `return` of a function that never reads one of its arguments."""
    functions = [study.around(each, ast.FunctionDef) for each in study.returns]
    read = {node.id for node in study.nodes if isinstance(node, ast.Name)} | {"self"}
    return study.returns * any(each.arg not in read for f in functions for each in f.args.args)


def _ways(given: Account, judging: Judging, study: Study | None, leads: Leads) -> Iterator[Finding]:
    """The surest first."""
    if harmful := next(harmful_lines(judging, given.finding), None):
        yield _with_its_feeder(pointing([harmful], "It happens on this line."), study)
    if study is None:
        yield by_values(judging)
        return
    yield pointing(_lines(study, named(study, given.finding, judging.exercise.banned)))
    simple = [each for each in study.statements if not hasattr(each, "body")]
    yield pointing(_lines(study, simple if len(simple) == 1 else []))
    yield _by_evidence(given, judging, study, leads)


def _with_its_feeder(found: Finding, study: Study | None) -> Finding:
    """A line may do its harm only because of what it was given."""
    line = found.places[0].line
    own = [s for s in study.statements if study.line_of(s).line == line] if study else []
    feeders = (
        _lines(study, [s for s in study.feeders(own[-1]) if not hasattr(s, "body")][-2:])
        if study and own
        else []
    )
    tests = [study.around(each, ast.If) for each in own[-1:]] if study else []
    if study and any(tests):  # Then it may be doing the right thing to the wrong layers.
        return _also(found, [*_lines(study, tests), *feeders[:1]], ALSO)
    return _also(found, feeders, "It is given its values here:")


def _also(found: Finding, places: list[Place], opening: str) -> Finding:
    more = pointing(places, opening * bool(places))
    return replace(found, lines=found.lines + more.lines, places=found.places + more.places)


def _by_evidence(given: Account, judging: Judging, study: Study, leads: Leads) -> Finding:
    transplant, ends = leads.transplant, study.returns
    marked = [*leads.helping[:1], *study.idle[-1:], *likest(given, study)]
    astray = [study.statement_at(s.line) for s in (study.trail.first, *study.trail.astray) if s]
    if transplant and not isinstance(transplant.statement, ast.Return):
        earlier = [each for each in astray[:1] if each.lineno < transplant.statement.lineno]
        is_bare = all(isinstance(getattr(each, "value", each), ast.Name) for each in ends)
        later = ends * (transplant.is_the_result and not is_bare)
        is_a_start = isinstance(getattr(transplant.statement, "value", None), ast.Constant)
        later = [*neighbours(study, transplant.statement)][:2] if is_a_start else later
        places = _lines(study, [transplant.statement, *later, *earlier, *marked, *leads.suspects])
        return pointing(places, _told(study, transplant, given, len(places) > 1))
    if given.finding.places:
        others = _lines(study, [*leads.suspects[:1], *marked, *leads.suspects])
        return pointing([p for p in others if p not in given.finding.places][:2], ALSO)
    if astray and (valued := by_values(judging)).places:
        tests = [each for each in leads.suspects if isinstance(each, ast.If)]
        sizes = [s for s in study.feeders(astray[0]) if study.sort(getattr(s, "value", s)) == "int"]
        deciding = [each for test in tests for each in (test, *study.feeders(test)[-1:])]
        # If all is right until the `return`, the wrong lines ran, or too few of them.
        steered = steering(study) if isinstance(astray[0], ast.Return) else []
        ranked = [astray[0], *steered, *deciding[:2], *tests, *marked, *astray[:4], *ends, *sizes]
        others = _lines(study, ranked)[1:]
        return _also(valued, others, ALSO)
    near = likest(given, study, strong=False)
    last = [f for each in ends for f in [*filter(study.has_run, study.feeders(each))][-1:]]
    ranked = [
        *_effects(study, judging, [*marked, *near]),
        *marked,
        *leads.suspects[:3],
        *near,
        *last,
        *ends,
    ]
    return pointing(_lines(study, ranked), "Look first at:")


def _effects(study: Study, judging: Judging, likely: list[ast.stmt]) -> list[ast.stmt]:
    """Where an answer is judged by what it does to a model, the lines that do something to one."""
    if not judging.exercise.observe:
        return []
    acting = [
        each
        for each in study.statements
        if isinstance(getattr(each, "targets", [None])[0], ast.Attribute)
        or (isinstance(each, ast.Expr) and isinstance(each.value, ast.Call))
    ]
    return [*likely[:1], *sorted(acting, key=lambda each: each not in likely)[:2]]


def _lines(study: Study, statements: list[ast.stmt]) -> list[Place]:
    return [*dict.fromkeys(map(study.line_of, statements))][:MOST_PLACES]


def likest(given: Account, study: Study, strong: bool = True) -> list[ast.stmt]:
    """For each known mistake the line that is most like it, or else all that are nearly so."""
    fault = given.finding
    told = " ".join([*fault.lines[:2], fault.hint]) if fault.causes and not fault.places else ""
    clues = given.clues or [" ".join([*re.findall("`(.*?)`", told) * 3, *fault.causes * 2])]
    found = []
    for scores in (resemblances(study, clue) for clue in clues):
        best = max(scores.values(), default=0)
        found += [s for s in scores if scores[s] >= (max(best, STRONG) if strong else best / 2)]
    return [
        each for s in found for each in (s, *getattr(s, "body", [])[:1] * isinstance(s, ast.If))
    ]


def _told(study: Study, transplant: Transplant, given: Account, has_others: bool) -> str:
    line, own, right = study.line_of(transplant.statement).line, transplant.own, transplant.right
    text = f"With the right value put in on line {line}, the rest gets this call right."
    is_misshapen = (
        isinstance(own, Tensor) and isinstance(right, Tensor) and own.shape != right.shape
    )
    if is_misshapen and not (transplant.is_the_result or given.finding.causes):
        text += f" That has shape {shape(right)}, and yours {shape(own)}."
    return text + " Look there, and at the lines with it." * has_others


def by_values(judging: Judging) -> Finding:
    """Where the answer's values part from the reference's. This needs no source."""
    trial = next((t for t in judging.trials if t.actual and t.difference), None)
    if trial is None or trial.case.large or trial.expected.drew_random:  # Draws may differ.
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
        name = f"Your `{own[1]}` on" if own else "The value on"
        called = f" (its `{trail.called}`)" * bool(trail.called)
        text = f"{name} line {right.line} is one that the reference has too{called}. {text}"
    return pointing([wrong], text)


def _place(step: Step) -> Place:
    text = linecache.getline(step.code.co_filename, step.line).rstrip()
    return Place(name_of(step.code), step.line, text)


def named(study: Study, fault: Finding, banned: frozenset[str]) -> list[ast.stmt]:
    """The lines that a fault names: they make its part, call what is not allowed, or return."""
    culprits = {"uses-builtin": banned, "random-result": RANDOM, "same-draws": SEEDING}
    culprits["torch-state-changed"] = SEEDING
    names = {name for cause in fault.causes for name in culprits.get(cause, ())}
    calls = [n for n in study.nodes if isinstance(n, ast.Call) and last_name(n.func) in names]
    if ran := [study.around(call, ast.stmt) for call in calls if study.has_run(call)]:
        return ran[-1:]
    if "wrong-type" in fault.causes and study.trying.stage >= Stage.RAISES:
        ends = [s for s in study.statements if isinstance(s, ast.Return) and study.has_run(s)][-1:]
        return [*ends, *(each for end in ends for each in study.feeders(end)[-1:])]
    return _makers(study, fault.part) if fault.part else []


def _makers(study: Study, part: str) -> list[ast.stmt]:
    """The last line that sets a part, or what holds it, and the line that builds it."""
    own, setting = f"self.{part}.", []
    for node in study.nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            target = f"{study.text(node)}."
            setting += [study.around(node, ast.stmt)] * (
                own.startswith(target) or target.startswith(own[:-1])
            )
    builders = [f for s in setting[-1:] for f in study.feeders(s) if "(" in study.text(f)]
    return [*setting[-1:], *builders[-1:]]
