"""Choosing up to three lines to show, each with the evidence for it."""

import ast
from collections.abc import Iterable

from torch import Tensor

from gptcheck.diagnosis.localize.divergence import find_divergence
from gptcheck.diagnosis.localize.named_lines import find_named_lines
from gptcheck.diagnosis.localize.neighbours import find_neighbours
from gptcheck.diagnosis.localize.side_effects import find_harmful_line
from gptcheck.diagnosis.localize.similarity import find_similar_lines
from gptcheck.diagnosis.localize.substitution import Leads, SubstitutedValue
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import assigned_target, has_body
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.results.analysis import Analysis
from gptcheck.judging.findings import Finding, Place, Pointer, Reason, Substitution, point_to
from gptcheck.judging.verdict import Judge

MAX_PLACES = 3
MAX_WRONG_VALUES_RANKED = 4
MAX_ACTIONS_RANKED = 2
# For these causes the line that is found is itself the fault, so no others are added.
EXACTLY_LOCATED = {"uses-builtin", "same-draws", "torch-state-changed"}


def find_suspect_lines(
    analysis: Analysis, judge: Judge, program: Program | None, leads: Leads
) -> list[Pointer]:
    """Return the lines that the surest evidence points to. `program` is None with no source."""
    if harmful_line := find_harmful_line(judge, analysis.finding):
        pointers = [point_to([harmful_line], Reason.SIDE_EFFECT)]
    elif program:
        pointers = _search_source(analysis, judge, program, leads)
    else:
        divergence = find_divergence(judge)
        pointers = [divergence] if divergence else []
    if program and any(pointer.places for pointer in pointers):
        pointers += _fill_with_neighbours(program, analysis.finding, pointers)
    return pointers


def _search_source(
    analysis: Analysis, judge: Judge, program: Program, leads: Leads
) -> list[Pointer]:
    """Return the lines of the first method that applies. The surest methods come first."""
    fault = analysis.finding
    if named_lines := find_named_lines(program, fault, judge.exercise.banned):
        return [point_to(_first_places(program, named_lines), Reason.NAMED)]
    simple_statements = [statement for statement in program.statements if not has_body(statement)]
    if len(simple_statements) == 1:
        return [point_to(_first_places(program, simple_statements), Reason.NAMED)]

    similar_lines = find_similar_lines(program, analysis.mistakes)
    # A right value that is put straight into the `return` proves nothing.
    if leads.substitution and not isinstance(leads.substitution.statement, ast.Return):
        return [_point_to_substitution(program, leads.substitution, fault, similar_lines)]

    if fault.places:  # The line that raised is shown already.
        ranked = [*leads.suspects[:1], *similar_lines, *leads.suspects]
        others = [place for place in _first_places(program, ranked) if place not in fault.places]
        return [point_to(others[: MAX_PLACES - 1], Reason.RELATED)]

    wrong_lines = _list_wrong_lines(program)[:MAX_WRONG_VALUES_RANKED]
    if wrong_lines and (divergence := find_divergence(judge)):
        ranked = [wrong_lines[0], *similar_lines, *wrong_lines]
        if program.final_return:
            ranked.append(program.final_return)
        _diverging_line, *others = _first_places(program, ranked)
        return [divergence, point_to(others, Reason.RELATED)]

    ranked = [*similar_lines, *leads.suspects[:MAX_PLACES], *_list_last_lines(program)]
    if program.exercise.observe:  # It is judged by what it does, and not by what it returns.
        ranked = [*similar_lines[:1], *_list_actions(program, similar_lines), *ranked]
    return [point_to(_first_places(program, ranked), Reason.BEST_GUESS)]


def _point_to_substitution(
    program: Program, substitution: SubstitutedValue, fault: Finding, similar_lines: list[ast.stmt]
) -> Pointer:
    """Return the line that needed a right value, with any earlier one that made a wrong value."""
    statement = substitution.statement
    ranked = [statement]
    wrong_lines = _list_wrong_lines(program)
    if wrong_lines and wrong_lines[0].lineno < statement.lineno:
        ranked.append(wrong_lines[0])
    places = _first_places(program, [*ranked, *similar_lines])

    line = program.line_of(statement).line
    actual = substitution.actual
    right = substitution.right
    has_better_clue = substitution.is_the_result or fault.causes
    are_tensors = isinstance(actual, Tensor) and isinstance(right, Tensor)
    if are_tensors and actual.shape != right.shape and not has_better_clue:
        return point_to(places, Substitution(line, tuple(right.shape), tuple(actual.shape)))
    return point_to(places, Substitution(line))


def _list_wrong_lines(program: Program) -> list[ast.stmt]:
    """Return the statements that make values which the reference does not, the likeliest first."""
    trail = program.trail
    if trail.first_wrong is None:
        return []
    return [program.statement_at(step.line) for step in (trail.first_wrong, *trail.wrong_steps)]


def _list_last_lines(program: Program) -> list[ast.stmt]:
    """Return the last line that ran and fed the `return`, and then the `return`."""
    if program.final_return is None:
        return []
    feeders = [line for line in program.feeders(program.final_return) if program.has_run(line)]
    return [*feeders[-1:], program.final_return]


def _list_actions(program: Program, preferred: list[ast.stmt]) -> list[ast.stmt]:
    """Return the first few lines that set an attribute or call something for its effect."""
    actions = []
    for statement in program.statements:
        is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        if is_call or isinstance(assigned_target(statement), ast.Attribute):
            actions.append(statement)
    preferred_actions = [action for action in actions if action in preferred]
    return unique([*preferred_actions, *actions])[:MAX_ACTIONS_RANKED]


def _fill_with_neighbours(
    program: Program, fault: Finding, pointers: list[Pointer]
) -> list[Pointer]:
    """If fewer than three lines are shown, return more: those that feed or control them."""
    if fault.part or EXACTLY_LOCATED.intersection(fault.causes):
        return []
    places = [*fault.places, *(place for pointer in pointers for place in pointer.places)]
    shown = {(place.function, place.line) for place in places}

    def is_shown(statement: ast.stmt) -> bool:
        place = program.line_of(statement)
        return (place.function, place.line) in shown

    neighbours: list[ast.stmt] = []
    for statement in reversed(program.statements):
        if is_shown(statement):
            neighbours += find_neighbours(program, statement)
    more = _first_places(program, [other for other in neighbours if not is_shown(other)])
    room = max(0, MAX_PLACES - len(shown))
    return [point_to(more[:room], Reason.RELATED)]


def _first_places(program: Program, ranked: Iterable[ast.stmt]) -> list[Place]:
    """Return the first few distinct lines of some statements."""
    return unique(program.line_of(statement) for statement in ranked)[:MAX_PLACES]
