"""Choosing the lines to show when no repair has proved one, each with the reason for it."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from gptcheck.diagnosis.localize.clues.from_cause import find_substitution_clues
from gptcheck.diagnosis.localize.clues.kinds import Clue, Kind
from gptcheck.diagnosis.localize.divergence import find_divergence
from gptcheck.diagnosis.localize.ranking import Suspect, rank_statements
from gptcheck.diagnosis.localize.side_effects import find_harmful_line
from gptcheck.diagnosis.localize.substitution import Leads, SubstitutedValue
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.results.analysis import Analysis
from gptcheck.judging.findings import Finding, Place, Reason, Substitution, point_to
from gptcheck.judging.verdict import Judge

MAX_PLACES = 3
CLOSE_SCORE = 1.5  # A statement that scores within this of the likeliest is shown too.
RUNNER_UP_SCORE = 3.0  # If there is none, the next is shown if it scores within this.


def add_suspect_lines(
    fault: Finding, analysis: Analysis, judge: Judge, program: Program | None, leads: Leads
) -> Finding:
    """Return a finding with the lines that the evidence points to. `program` needs the source."""
    if fault.pointers:  # The rule that found the cause has found its line too.
        return fault
    harmful_line = find_harmful_line(judge, fault)
    if harmful_line and (program is None or "input-changed" in fault.causes):
        return replace(fault, pointers=(point_to([harmful_line], Reason.SIDE_EFFECT),))
    if program is None:
        diverging_line = None if fault.site else find_divergence(judge)
        if diverging_line is None:
            return fault
        return replace(fault, pointers=(point_to([diverging_line], Reason.BEST_GUESS),))

    clues = [
        *find_substitution_clues(leads),
        *_find_clues_at(program, Kind.HARMS_ARGUMENT, harmful_line),
    ]
    suspects = _choose_suspects(rank_statements(program, analysis, clues))
    if not suspects:
        return fault
    if fault.site:
        return _add_beside_site(fault, fault.site.place, program, suspects)
    first, *others = suspects
    reason = _choose_reason(first, analysis, program, leads)
    if reason is Reason.BEST_GUESS:
        return replace(fault, pointers=(point_to([each.place for each in suspects], reason),))
    pointers = [point_to([first.place], reason)]
    if others:
        pointers.append(point_to([other.place for other in others], Reason.RELATED))
    return replace(fault, pointers=tuple(pointers))


def _find_clues_at(program: Program, kind: Kind, place: Place | None) -> Iterator[Clue]:
    if statement := _find_statement(program, place):
        yield Clue(kind, statement)


def _find_statement(program: Program, place: Place | None) -> ast.stmt | None:
    """Return the statement that covers one of the learner's lines, if the source has that line."""
    for number, origin in enumerate(program.source.origins, 1):
        if place and (origin.line, origin.text.strip()) == (place.line, place.text.strip()):
            return program.statement_at(number)
    return None


def _choose_suspects(rankings: list[list[Suspect]]) -> list[Suspect]:
    """Return the likeliest statement for each mistake, and then any that are nearly as likely."""
    chosen = [ranking[0] for ranking in rankings]
    for best, *others in rankings:
        if not _is_proved(best):
            chosen += [other for other in others if other.score >= best.score - CLOSE_SCORE]
    if len(chosen) == 1:
        chosen += _find_runner_up(rankings[0])
    statements = unique(suspect.statement for suspect in chosen)[:MAX_PLACES]
    return [
        next(each for each in chosen if each.statement is statement) for statement in statements
    ]


def _find_runner_up(ranking: list[Suspect]) -> list[Suspect]:
    """Return a second statement to show, since a single line sounds surer than a guess is."""
    best, *others = ranking
    if _is_proved(best) or best.has(Kind.NAMED) or best.has(Kind.WRONG_LAYER):
        return []
    return [other for other in others[:1] if other.score >= best.score - RUNNER_UP_SCORE]


def _is_proved(suspect: Suspect) -> bool:
    """Return whether a statement reads right values, and makes just what the mistake would."""
    return suspect.has(Kind.SPOILS_RIGHT_VALUES) and suspect.has(Kind.FIRST_LIKE_EDIT)


def _add_beside_site(
    fault: Finding, site: Place, program: Program, suspects: list[Suspect]
) -> Finding:
    """Put the suspects before the line that raised, or after it if that is the likeliest."""
    raising = _find_statement(program, site)
    others = [suspect for suspect in suspects if suspect.statement is not raising]
    places = [suspect.place for suspect in others[: MAX_PLACES - 1]]
    if not places:
        return fault
    # An explanation that says "this line" must be followed by the line that it means.
    if suspects[0].statement is raising or fault.is_about_error_site:
        return replace(fault, pointers=(point_to(places, Reason.RELATED),))
    return replace(fault, origins=(point_to(places, Reason.BEST_GUESS),))


def _choose_reason(
    suspect: Suspect, analysis: Analysis, program: Program, leads: Leads
) -> Reason | Substitution:
    """Return the most that has been proved of the likeliest statement."""
    if suspect.has(Kind.NAMED):
        return Reason.NAMED
    substitution = leads.substitution
    if substitution is None or substitution.statement is not suspect.statement:
        return Reason.BEST_GUESS
    # The right result, put in whole, can pass unchanged through lines that are themselves wrong.
    # And a known mistake says more than this would.
    if substitution.is_the_result or analysis.mistakes:
        return Reason.BEST_GUESS
    if _runs_after_later_lines(program, suspect.statement):
        return Reason.BEST_GUESS
    return _describe_substitution(substitution, suspect.place.line, analysis.finding)


def _runs_after_later_lines(program: Program, statement: ast.stmt) -> bool:
    """Return whether a line further down can feed a statement, as in a loop or a helper method.

    The mistake then need not be "on that line or before it".
    """
    line = program.line_of(statement).line
    has_passed_it = False
    for node, _ in program.evaluations:
        other = program.statement_of(node)
        if other is statement and has_passed_it:
            return True
        has_passed_it = has_passed_it or program.line_of(other).line > line
    return False


def _describe_substitution(
    substitution: SubstitutedValue, line: int, fault: Finding
) -> Substitution:
    reason = Substitution(line, is_for_every_call=substitution.is_for_every_call)
    actual = substitution.actual
    right = substitution.right
    are_tensors = isinstance(actual, Tensor) and isinstance(right, Tensor)
    if are_tensors and actual.shape != right.shape and not fault.causes:
        return replace(reason, right_shape=tuple(right.shape), actual_shape=tuple(actual.shape))
    return reason
