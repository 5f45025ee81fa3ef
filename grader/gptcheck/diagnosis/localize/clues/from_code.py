"""What makes a statement likely or unlikely to be at fault, whatever the cause is."""

import ast
from collections.abc import Iterator

from torch import Tensor

from gptcheck.diagnosis.localize.clues.kinds import Clue, Kind
from gptcheck.diagnosis.localize.dataflow import Dataflow, find_changed_in_place
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import assigned_target, has_body, last_name, walk_header

OPERATIONS = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call | ast.Subscript
OPERATIONS_IN_A_LONG_LINE = 6
EVERYDAY_NUMBERS = (0, 1, 2)
EVERYDAY_FUNCTIONS = {"zip", "enumerate", "len", "size", "append", "list", "items", "stack"}
BLANK_MAKERS = ("zeros", "ones", "empty", "full", "new_", "clone", "copy", "deepcopy")


def find_code_clues(flow: Dataflow) -> Iterator[Clue]:
    """Yield the clues that each statement gives by itself."""
    program = flow.program
    for statement in program.statements:
        nodes = list(walk_header(statement))
        operations = [node for node in nodes if isinstance(node, OPERATIONS)]
        yield Clue(Kind.LENGTH, statement, min(1, len(operations) / OPERATIONS_IN_A_LONG_LINE))
        is_in_loop = program.enclosing(program.parents[statement], ast.For | ast.While)
        holds = {
            Kind.HAS_NO_EFFECT: _has_no_effect(flow, statement),
            Kind.OVERWRITES_ENTRY: _overwrites_entry(program, statement),
            Kind.UNUSUAL_CALL: any(_is_unusual_call(program, node) for node in nodes),
            Kind.UNUSUAL_NUMBER: any(_is_unusual_number(program, node) for node in nodes),
            Kind.UPDATES: is_in_loop or isinstance(statement, ast.AugAssign),
            Kind.SETS_UP: not operations or _makes_blank(statement),
            Kind.RETURNS: _gives_result(program, statement),
            Kind.ONLY_PASSES_ON: isinstance(statement, ast.Return) and not operations,
            Kind.COMPUTES_NUMBER: _computes_number(program, statement),
            Kind.BEGINS_BLOCK: isinstance(statement, ast.For | ast.With),
            Kind.NEVER_RAN: not program.has_run(statement),
        }
        yield from (Clue(kind, statement) for kind in holds if holds[kind])


def _has_no_effect(flow: Dataflow, statement: ast.stmt) -> bool:
    """Return whether a statement ran, and its result was thrown away."""
    program = flow.program
    if not program.has_run(statement) or program.error:
        return False
    if isinstance(statement, ast.Expr):
        if not isinstance(statement.value, ast.Call):
            return True
        if program.exercise.observe or find_changed_in_place(statement.value):
            return False  # The call may be there for what it does, and not for its result.
        return program.kind(statement.value) == "tensor"
    if _steps_loop_variable(program, statement):
        return True
    target = assigned_target(statement)
    if isinstance(target, ast.Attribute):
        # A misspelt attribute, such as `require_grad`, is made in silence.
        owner = program.value(target.value)
        return isinstance(owner, Tensor) and not hasattr(Tensor, target.attr)
    if isinstance(target, ast.Name) and isinstance(statement, ast.Assign):
        return program.kind(statement.value) == "tensor" and statement not in flow.statements_read
    return False


def _steps_loop_variable(program: Program, statement: ast.stmt) -> bool:
    """Return whether a round of `for i in ...` ends with `i += 1`, which the next round undoes."""
    loop = program.enclosing(statement, ast.For)
    if loop is None or not isinstance(statement, ast.AugAssign):
        return False
    if program.text(statement.target) != program.text(loop.target):
        return False
    current: ast.AST = statement
    while current is not loop:
        parent = program.parents[current]
        last_statements = getattr(parent, "body", [])[-1:] + getattr(parent, "orelse", [])[-1:]
        if current not in last_statements or isinstance(parent, ast.While):
            return False
        current = parent
    return True


def _overwrites_entry(program: Program, statement: ast.stmt) -> bool:
    """Return whether a line like `places[pair] = i` has stored twice under one key of a dict."""
    target = assigned_target(statement)
    if not isinstance(statement, ast.Assign) or not isinstance(target, ast.Subscript):
        return False
    if not isinstance(program.value(target.value), dict):
        return False
    if program.text(target.value) in program.text(statement.value):
        return False  # It builds on the old entry, as a count does.
    keys = [repr(key) for key in program.history[target.slice]]
    return len(set(keys)) < len(keys)


def _computes_number(program: Program, statement: ast.stmt) -> bool:
    """Return whether a statement works out a plain number, such as a count or a factor."""
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, OPERATIONS):
        return False
    return program.kind(statement.value) in ("int", "float")


def _gives_result(program: Program, statement: ast.stmt) -> bool:
    """Return whether a statement is a `return` of the answer's own, and not of a helper's."""
    if not isinstance(statement, ast.Return):
        return False
    return program.function_of(statement).name in (program.source.name, "forward")


def _is_unusual_call(program: Program, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or last_name(node.func) in EVERYDAY_FUNCTIONS:
        return False
    return last_name(node.func) not in program.vocabulary.words


def _is_unusual_number(program: Program, node: ast.AST) -> bool:
    if not isinstance(node, ast.Constant) or type(node.value) not in (int, float):
        return False
    return node.value not in (*program.vocabulary.numbers, *EVERYDAY_NUMBERS)


def _makes_blank(statement: ast.stmt) -> bool:
    value = None if has_body(statement) else getattr(statement, "value", None)
    return isinstance(value, ast.Call) and last_name(value.func).startswith(BLANK_MAKERS)
