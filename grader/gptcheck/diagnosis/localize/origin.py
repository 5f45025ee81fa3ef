"""Finding the line on which a mistake is made, when a patch only makes up for it elsewhere."""

import ast
from dataclasses import replace

from gptcheck.diagnosis.localize.clues.kinds import Clue, Kind
from gptcheck.diagnosis.localize.ranking import rank_statements
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.results.analysis import Analysis
from gptcheck.judging.findings import Finding, Reason, point_to


def add_origin(fault: Finding, analysis: Analysis, program: Program, patched: ast.AST) -> Finding:
    """Return a repair's finding with another line on which the mistake may really lie.

    That line comes first if the cause points to it more than to the patched one.
    """
    if "input-changed" in fault.causes:
        return fault
    shown_lines = {place.line for place in fault.places}
    if analysis.finding.causes and set(analysis.finding.causes) <= set(fault.causes):
        rankings = rank_statements(program, analysis, [Clue(Kind.PATCHED, patched)])
        likeliest = rankings[0][0]
        if not likeliest.has(Kind.PATCHED) and likeliest.place.line not in shown_lines:
            return replace(fault, origins=(point_to([likeliest.place], Reason.BEST_GUESS),))

    # A patch of a bare variable corrects a value that another line has made.
    is_passed_on = all(isinstance(item, ast.Name) for item in getattr(patched, "elts", [patched]))
    feeders = program.feeders(program.statement_of(patched))
    if is_passed_on and feeders and program.line_of(feeders[-1]).line not in shown_lines:
        pointer = point_to([program.line_of(feeders[-1])], Reason.FEEDS_PATCH)
        return replace(fault, pointers=(*fault.pointers, pointer))
    return fault
