"""Finding the line on which a mistake is made, when a patch only makes up for it elsewhere."""

import ast
from dataclasses import replace

from gptcheck.diagnosis.localize.named_lines import find_named_lines
from gptcheck.diagnosis.localize.similarity import find_similar_lines
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.results.analysis import Analysis
from gptcheck.judging.findings import Finding, Reason, point_to


def add_origin(fault: Finding, analysis: Analysis, program: Program, patched: ast.AST) -> Finding:
    """Return a repair's finding with another line on which the mistake may really lie."""
    if "input-changed" in fault.causes:
        return fault
    origin = _find_origin(analysis, program, patched)
    if origin is None or program.line_of(origin).line in {place.line for place in fault.places}:
        return fault
    return replace(fault, pointers=(point_to([program.line_of(origin)], Reason.FEEDS_PATCH),))


def _find_origin(analysis: Analysis, program: Program, patched: ast.AST) -> ast.stmt | None:
    """Return the likeliest source of the value that a patch corrects."""
    candidates = find_named_lines(program, analysis.finding)
    candidates += find_similar_lines(program, analysis.mistakes)
    is_passed_on = all(isinstance(item, ast.Name) for item in getattr(patched, "elts", [patched]))
    if is_passed_on:
        candidates += reversed(program.feeders(program.statement_of(patched)))
    return candidates[0] if candidates else None
