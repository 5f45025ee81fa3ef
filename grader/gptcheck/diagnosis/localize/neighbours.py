"""Finding the lines that feed or control a suspect line.

The line at which a result goes wrong need not be the one that is at fault.
"""

import ast
from collections.abc import Iterator

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import has_body, names_in


def find_neighbours(program: Program, suspect: ast.stmt) -> Iterator[ast.stmt]:
    """Yield what fills in a statement's value later, what decides if it runs, and what it reads."""
    for filler in _find_fillers(program, suspect):
        yield filler
        yield from _find_guards(program, filler)
    for guard in _find_guards(program, suspect):
        yield guard
        yield from _find_inputs(program, guard)[:1]
    inputs = _find_inputs(program, suspect)
    yield from inputs
    for statement in inputs:
        yield from _find_inputs(program, statement)


def _find_fillers(program: Program, suspect: ast.stmt) -> list[ast.stmt]:
    """Return the later lines that write into what a statement makes, such as a blank tensor."""
    if not isinstance(suspect, ast.Assign):
        return []
    names = {program.text(target) for target in suspect.targets}
    later = [statement for statement in program.statements if statement.lineno > suspect.lineno]
    return [statement for statement in later if names & _find_names_changed(statement)]


def _find_names_changed(statement: ast.stmt) -> set[str]:
    """Return the variables that a statement may change in place."""
    if isinstance(statement, ast.Expr):
        return names_in(statement)
    if isinstance(statement, ast.AugAssign):
        return names_in(statement.target)
    if isinstance(statement, ast.Assign):
        target = statement.targets[0]
        if not isinstance(target, ast.Name | ast.Tuple):
            return names_in(target)
    return set()


def _find_guards(program: Program, suspect: ast.stmt) -> list[ast.stmt]:
    """Return the `if`, `with` or `while` around a statement, and each that could leave earlier."""
    function = program.function_of(suspect)
    early_exits = [
        statement
        for statement in program.statements
        if isinstance(statement, ast.Return | ast.Break | ast.Continue)
        and statement.lineno < suspect.lineno
        and program.function_of(statement) is function
    ]
    guards = []
    for statement in (suspect, *early_exits):
        if guard := program.enclosing(program.parents[statement], ast.If | ast.With | ast.While):
            guards.append(guard)
    return guards


def _find_inputs(program: Program, suspect: ast.stmt) -> list[ast.stmt]:
    """Return the `return`s of the helpers that a statement calls, and then the lines it reads."""
    names = names_in(suspect)
    helper_returns = [
        statement
        for statement in program.statements
        if isinstance(statement, ast.Return)
        and statement is not suspect
        and program.function_of(statement).name in names
    ]
    feeders = [feeder for feeder in program.feeders(suspect) if not has_body(feeder)]
    earlier = [feeder for feeder in feeders if feeder.lineno < suspect.lineno]
    later = [feeder for feeder in feeders if feeder.lineno >= suspect.lineno]
    return [*helper_returns, *reversed(earlier), *later]
