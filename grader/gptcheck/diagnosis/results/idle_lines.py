"""Finding a line that works out a value and throws it away, such as `x[x < 0] == 0`.

Code with such a line often gives None, or its input unchanged. Many known mistakes give those
results too, so the line is better evidence than they are.
"""

import ast
from dataclasses import replace

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.results.analysis import Analysis, Certainty
from gptcheck.judging.findings import Finding, Reason, finding, point_to


def explain_idle_line(analysis: Analysis, program: Program) -> Finding | None:
    """Return the finding for a line that ran and had no effect, unless a surer cause is known."""
    is_weak = analysis.certainty is Certainty.SYMPTOM or (
        analysis.mistakes and not analysis.is_telling
    )
    if program.error:
        return None
    for statement in program.statements:
        if not isinstance(statement, ast.Expr) or not program.has_run(statement):
            continue
        advice = _advise(program, statement.value)
        if advice and (is_weak or _is_lazy(statement.value)):
            fault = finding(
                "result-discarded",
                "One of your lines works out a value and then throws it away, so the line has no "
                f"effect. {advice}",
                evidence=analysis.finding.evidence,
            )
            return replace(fault, pointers=(point_to([program.line_of(statement)], Reason.NAMED),))
    return None


def _is_lazy(node: ast.expr) -> bool:
    """Return whether an expression only promises some work. By itself it is always a mistake."""
    is_lazy_call = isinstance(node, ast.Call) and ast.unparse(node.func) in ("map", "filter")
    return is_lazy_call or isinstance(node, ast.GeneratorExp)


def _advise(program: Program, node: ast.expr) -> str:
    """Return what to tell of an expression that stands alone, or "" if it may be meant to."""
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq):
        return "In Python, `==` compares two values, and a single `=` stores one."
    if _is_lazy(node):
        return (
            "`map`, `filter` and a generator in round brackets do their work only when something "
            "asks for their items, and here nothing does. A `for` loop runs at once."
        )
    # A bare name or a shape is often left over from looking at a value in a notebook.
    is_computed = isinstance(node, ast.BinOp) or (
        isinstance(node, ast.Subscript) and isinstance(node.value, ast.Call)
    )
    if is_computed and program.kind(node) in ("tensor", "int", "float", "sequence"):
        return "To keep a value, assign it to a variable or return it."
    return ""
