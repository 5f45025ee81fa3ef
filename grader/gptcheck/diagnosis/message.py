"""A repair in words: its lines and its kind of slip, and never the mended code."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from gptcheck.diagnosis.localize.suspects import MOST_PLACES, likest, named, pointing
from gptcheck.diagnosis.repair.patches import Change, Mutation
from gptcheck.diagnosis.repair.search import Mend, moves_a_step
from gptcheck.diagnosis.results.analysis import Account, Standing
from gptcheck.diagnosis.results.exceptions import explain_error
from gptcheck.judging.findings import Finding, Place, Report

COUNTS = ["One small change there makes", "Two small changes make", "Three small changes make"]
PLAIN = 1.0  # A change that costs no more is the obvious one, and adds to a cause that is known.
# These can also make up for a mistake that lies on another line.
MAKESHIFTS = {"step-missing", "term-missing", "line-missing", "wrong-sign", "wrong-order"}
EVIDENCE = re.compile(r"(For |The call was |The check built )?\w+\(|It raises |This shows in ")
MISPLACED = Mutation(
    "step-misplaced", "`{code}` is applied to the wrong thing, or at the wrong point."
)


def with_repair(given: Account, mends: tuple[Mend, ...], is_whole: bool = True) -> Finding:
    """A repair, told together with what the results had shown."""
    known, proof, study = given.finding, f"{COUNTS[len(mends) - 1]} the check pass.", mends[0].study
    steps = list(_steps(mends))
    slips = [change.slip for change, _ in steps]
    places = tuple(place for _, pointer in steps for place in pointer.places)
    opening, evidence = _divided(given, places)
    causes, is_symptom = known.causes, given.standing is Standing.SYMPTOM
    # A step too many or too few can mimic a mistake in code that the learner never touches.
    is_mimicked = slips[0].id.startswith("step-") and any(
        name not in study.listing.text for name in given.borrowed
    )
    # One change cures all, so known mistakes that reproduce only some results were a coincidence.
    is_refuted = given.clues and given.standing is Standing.TOLD and len(mends) == 1
    if not causes or (slips[0].is_mechanical and is_symptom) or is_mimicked or is_refuted:
        opening, causes, is_symptom = (), (), True
    explained = (
        0 if is_symptom else len(steps) if given.standing is Standing.REPRODUCED else len(causes)
    )
    repeats = [mend.change for mend in mends[1:] if _repeats(mend, mends[0], causes)]
    unexplained = [change for change, _ in steps[max(explained, len(causes)) :]]
    causes += tuple(change.slip.id for change in unexplained if change not in repeats)
    lines = list(opening)
    for at, (change, pointer) in enumerate(steps):
        is_plain = change.cost <= PLAIN and change.slip.id not in {*known.causes, *MAKESHIFTS}
        lines += [change.sentence] * (at >= explained or is_plain) + [*pointer.lines]
    lines += [proof] * is_whole
    if slips[0].id in MAKESHIFTS and "input-changed" not in causes:
        source = _source(given, mends[0])
        others = [p for p in map(study.line_of, source) if all(p.line != q.line for q in places)]
        lines += pointing(others, "The mistake may start here:" * bool(others)).lines
        places += tuple(others)
    if not slips[0].is_mechanical and len({place.line for place in places}) < MOST_PLACES:
        users = [
            p for p in map(study.line_of, _users(mends[0])) if all(p.line != q.line for q in places)
        ]
        lines += pointing(users, "Or it may lie where that is used:" * bool(users)).lines
        places += tuple(users)
    return Finding(tuple(dict.fromkeys(causes)), (*lines, *evidence), places=places)


def _repeats(later: Mend, first: Mend, causes: tuple[str, ...]) -> bool:
    """Whether a later change mends a cause that is named already. On two lines it is still one."""
    trying = later.study.trying
    found = trying.causes
    if trying.outcome.error and later.change.slip == first.change.slip:
        found = explain_error(later.study.exercise, trying.outcome.error).causes
    return bool(found) and set(found) <= set(causes)


def _source(given: Account, mend: Mend) -> list[ast.stmt]:
    """Where the value comes from that a makeshift puts right."""
    study, node = mend.study, mend.change.nodes[0]
    is_passed_on = all(isinstance(each, ast.Name) for each in getattr(node, "elts", [node]))
    feeders = study.feeders(study.around(node, ast.stmt))[::-1] * is_passed_on
    alike = likest(given, study) if given.clues else []
    return [*named(study, given.finding, frozenset()), *alike, *feeders][:1]


def _users(mend: Mend) -> list[ast.stmt]:
    """The one line that takes a mended value, where a change might have done just as well."""
    study, statement = mend.study, mend.study.around(mend.change.nodes[0], ast.stmt)
    function = study.around(statement, ast.FunctionDef)
    is_a_helper = function and study.around(study.parents[function], ast.FunctionDef)
    if is_a_helper and isinstance(statement, ast.Return):
        calls = [n for n in study.nodes if isinstance(n, ast.Name) and n.id == function.name]
        users = [*dict.fromkeys(study.around(call, ast.stmt) for call in calls)]
    elif mend.change.slip.id in ("wrong-order", "wrong-sign"):  # Two negations cancel anywhere.
        users = [each for each in study.statements if statement in study.feeders(each)]
    else:
        users = []
    return users if len(users) == 1 else []


def _steps(mends: tuple[Mend, ...]) -> Iterator[tuple[Change, Finding]]:
    """Each change with its lines. A step that is taken out and put in again has only moved."""
    left = list(mends)
    while left:
        mend = left.pop(0)
        change, places = mend.change, list(_places(mend))
        if left and moves_a_step(change, left[0].change):
            change, places = replace(change, slip=MISPLACED), [*places, *_places(left.pop(0))]
        yield change, pointing(places[:MOST_PLACES])


def _divided(given: Account, places: tuple[Place, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What an account says of the cause, and its evidence. An exception's place is dropped."""
    known = given.finding
    lines = [line for line in known.lines if line not in map(str, known.places)]
    lines = [line for line in lines if not line.startswith("There, ")]
    at = next((at for at, line in enumerate(lines) if _is_evidence(line)), len(lines))
    is_moved = {p.line for p in known.places} - {p.line for p in places}
    opening = [line for line in lines[:at] if not (is_moved and "his line" in line)]
    return tuple(opening), tuple(line for line in lines[at:] if _is_evidence(line))


def _is_evidence(line: str) -> bool:
    return bool(EVIDENCE.match(line)) and "promises" not in line


def _places(mend: Mend) -> Iterator[Place]:
    """Where every reading of a variable is changed, it can be mended where it is set as well."""
    study, nodes = mend.study, mend.change.nodes
    uses = [
        n for n in study.nodes if isinstance(n, ast.Name) and n.id == getattr(nodes[0], "id", "")
    ]
    rest = [use for use in uses if use not in nodes]
    if len(rest) == 1 and rest[0] is uses[0] and isinstance(rest[0].ctx, ast.Store):
        yield study.line_of(study.around(rest[0], ast.stmt))
    yield from map(study.place, nodes)


def passing_report(name: str, printed: str = "", skipped: tuple[str, ...] = ()) -> Report:
    lines = [f"`{name}` passes."]
    lines += [f"It was too slow to be checked {when}." for when in skipped]
    return Report(name, True, "\n".join(lines), printed=printed, skipped=skipped)


def failing_report(
    name: str, fault: Finding, state: str = "does not pass yet", printed: str = ""
) -> Report:
    message = "\n".join(filter(None, [f"`{name}` {state}.", *fault.lines, fault.hint]))
    shown = printed, fault.places, fault.sample
    return Report(name, False, message, fault.causes, *shown, fault.is_whole)
