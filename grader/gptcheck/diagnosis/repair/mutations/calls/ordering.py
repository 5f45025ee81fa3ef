"""Patches that exchange two arguments of a call, or two items of a tuple or a list."""

import ast
from collections.abc import Iterator
from functools import partial
from itertools import combinations

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.repair.mutations.calls.call_site import CallSite, state_parameters
from gptcheck.diagnosis.repair.mutations.formulas.operators import WRONG_ORDER
from gptcheck.diagnosis.repair.mutations.wording.describing import compare_reshaping, join_sentences
from gptcheck.diagnosis.repair.mutations.wording.glossary import explain_call
from gptcheck.diagnosis.repair.patches import Patch, overwrite

MAX_ITEMS_TO_SWAP = 5


def swap_items(program: Program, node: ast.Call | ast.Tuple | ast.List) -> Iterator[Patch]:
    """Exchange two arguments of a call, or two items of a tuple or a list."""
    items = node.args if isinstance(node, ast.Call) else node.elts
    if not program.has_run(node) or len(items) > MAX_ITEMS_TO_SWAP:
        return
    for first, second in combinations(items, 2):
        first_text = program.text(first)
        second_text = program.text(second)
        yield Patch(
            program,
            WRONG_ORDER,
            prior=1.2 if program.kind(first) == program.kind(second) else 2.2,
            splices=(
                overwrite(program, first, second_text),
                overwrite(program, second, first_text),
            ),
            nodes=(node,),
            quotes={"code": first_text, "other": second_text},
            wording=partial(
                _explain_order, program, node, {first: second_text, second: first_text}
            ),
            group=(first_text, second_text),
        )


def _explain_order(program: Program, node: ast.expr, edits: dict[ast.AST, str]) -> str:
    parent = program.parents[node]
    is_index = isinstance(parent, ast.Subscript) and parent.slice is node
    shapes = compare_reshaping(program, parent if is_index else node, edits)
    if is_index:
        return join_sentences("Each item of an index stands for one dimension, in order.", shapes)
    if isinstance(node, ast.Call):
        facts = explain_call(program, node) or state_parameters(CallSite(program, node))
        return join_sentences("Arguments are matched by position, not by name.", facts, shapes)
    if isinstance(parent, ast.Return):
        return "Compare their order with what the caller expects, or with the docstring."
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return "Python hands out the items by position, whatever names you give them."
    return "Ask yourself which of the two has to come first."
