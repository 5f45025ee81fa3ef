"""The statements that the cause, or the way in which the answer fails, points to."""

import ast
from collections.abc import Iterator

from gptcheck.diagnosis.localize.clues.kinds import Clue, Kind
from gptcheck.diagnosis.localize.clues.named_lines import find_named_code
from gptcheck.diagnosis.localize.dataflow import Dataflow
from gptcheck.diagnosis.localize.layers import find_wrong_layer
from gptcheck.diagnosis.localize.substitution import Leads
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Stage
from gptcheck.diagnosis.program.syntax import walk
from gptcheck.diagnosis.program.tracing import tensors_in
from gptcheck.judging.comparing import difference
from gptcheck.judging.findings import Finding


def find_cause_clues(flow: Dataflow, fault: Finding) -> Iterator[Clue]:
    """Yield the clues that need no known mistake."""
    program = flow.program
    if named := find_named_code(program, fault):
        yield Clue(Kind.NAMED, named)
        feeders = program.feeders(program.statement_of(named))
        yield from (Clue(Kind.FEEDS_NAMED, feeder) for feeder in feeders[-1:])
    if builder := find_wrong_layer(program):
        yield Clue(Kind.WRONG_LAYER, builder)
    if program.failing_node:
        yield Clue(Kind.RAISES, program.failing_node)
    for step in program.trail.wrong_steps:
        yield Clue(Kind.ON_WRONG_TRAIL, program.statement_at(step.line))
    yield from (Clue(Kind.MAKES_WRONG_DTYPE, call) for call in _find_dtype_makers(program))
    wrong_items = _find_wrong_items(program)
    for value in flow.values:
        if value.node in wrong_items and value.writers:
            yield Clue(Kind.WRITES_WRONG_ITEM, value.maker)


def find_method_clues(program: Program) -> Iterator[Clue]:
    """Yield the statements outside `__init__`, if a module is built well and then goes wrong."""
    if not Stage.RAISES <= program.run.stage < Stage.RIGHT_VALUES:
        return
    for statement in program.statements:
        function = program.function_of(statement)
        if function and function.name != "__init__":
            yield Clue(Kind.SAME_METHOD, statement)


def find_substitution_clues(leads: Leads) -> Iterator[Clue]:
    """Yield the statement that needed one of the reference's values, and those that feed it."""
    if leads.substitution:
        is_result = leads.substitution.is_the_result
        kind = Kind.NEEDS_RIGHT_RESULT if is_result else Kind.NEEDS_RIGHT_VALUE
        yield Clue(kind, leads.substitution.statement)
    yield from (Clue(Kind.FEEDS_SUSPECT, statement) for statement in leads.suspects[1:])


def _find_dtype_makers(program: Program) -> Iterator[ast.Call]:
    """Yield the calls that give a result's wrong dtype, though nothing they are given has it."""
    actual = tensors_in(program.run.outcome.returned)
    expected = tensors_in(program.run.trial.expected.returned)
    pairs = zip(actual, expected, strict=False)
    wrong_dtypes = {one.dtype for one, right in pairs if one.dtype != right.dtype}

    def has_wrong_dtype(node: ast.AST) -> bool:
        return any(tensor.dtype in wrong_dtypes for tensor in tensors_in(program.value(node)))

    for node in program.nodes:
        if isinstance(node, ast.Call) and has_wrong_dtype(node):
            _, *inside = walk(node)
            if not any(map(has_wrong_dtype, inside)):
                yield node


def _find_wrong_items(program: Program) -> list[ast.expr]:
    """Return those of the expressions in `return a, b, c` whose values are wrong."""
    trial = program.run.trial
    returned = program.final_return.value if program.final_return else None
    expected = trial.expected.returned
    if not isinstance(returned, ast.Tuple) or not isinstance(expected, list | tuple):
        return []
    return [
        item
        for item, right in zip(returned.elts, expected, strict=False)
        if difference(program.value(item), right, trial.case.tolerance)
    ]
