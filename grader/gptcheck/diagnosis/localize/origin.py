"""Finding the line on which a mistake is made, when a patch only makes up for it elsewhere."""

import ast
from dataclasses import replace

from gptcheck.diagnosis.localize.clues.kinds import Clue, Kind
from gptcheck.diagnosis.localize.clues.named_lines import find_change_to_part
from gptcheck.diagnosis.localize.ranking import rank_statements
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import assigned_target
from gptcheck.diagnosis.results.analysis import Analysis
from gptcheck.judging.findings import Finding, Reason, point_to

# The mutations whose patch picks one item out of a pair, such as the result of `x.max(dim)`.
ITEM_NOT_TAKEN = {"pair-not-unpacked", "values-and-indices"}


def add_line_behind_patch(
    fault: Finding, program: Program, patched: ast.AST, mutation: str, new_code: str
) -> Finding:
    """Return a repair's finding with the line first that its patch only gets round, if any."""
    behind: ast.AST | None = None
    if mutation == "line-inside-block":
        behind = _find_emptied_if(program, patched)
    elif mutation in ITEM_NOT_TAKEN:
        behind = _find_only_maker(program, patched)
    elif mutation == "wrong-variable" and new_code not in program.unused_names(patched):
        # Had the right value been at hand and unused, the learner would have mixed up two names.
        behind = _find_only_maker(program, patched)
    elif mutation == "line-missing" and program.run.structure_fault.part:
        behind = find_change_to_part(program, program.run.structure_fault.part)
    if behind is None or program.line_of(behind).line in {place.line for place in fault.places}:
        return fault
    return replace(fault, origins=(point_to([program.line_of(behind)], Reason.BEST_GUESS),))


def _find_emptied_if(program: Program, moved: ast.AST) -> ast.If | None:
    """Return the `if` that holds only the moved statement. Its test is then the mistake."""
    parent = program.parents[moved]
    if isinstance(parent, ast.If) and parent.body == [moved] and not parent.orelse:
        return parent
    return None


def _find_only_maker(program: Program, patched: ast.AST) -> ast.stmt | None:
    """Return the statement that sets a variable, if it is set once and only the patch reads it.

    In `n = len(x)` and `total / n`, a patch that replaces the second `n` shows the first is wrong.
    """
    if not isinstance(patched, ast.Name):
        return None
    function = program.function_of(patched) or program.statement_of(patched)
    others = [
        node
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and node.id == patched.id and node is not patched
    ]
    if len(others) != 1:
        return None
    maker = program.statement_of(others[0])
    return maker if assigned_target(maker) is others[0] else None


def add_origin(fault: Finding, analysis: Analysis, program: Program, patched: ast.AST) -> Finding:
    """Return a repair's finding with another line on which the mistake may really lie.

    That line comes first if the cause points to it more than to the patched one.
    """
    if "input-changed" in fault.causes or fault.origins:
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
