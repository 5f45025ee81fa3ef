"""The lines that have a say in what a suspect line does, for where the evidence names too few."""

import ast
from collections.abc import Iterator

from gptcheck.diagnosis.program.inspection import Study


def neighbours(study: Study, suspect: ast.stmt) -> Iterator[ast.stmt]:
    """The nearest first: what fills it in later, what decides whether it runs, what it reads."""
    for filler in _fillers(study, suspect):
        yield filler
        yield from _tests(study, filler)
    for test in _tests(study, suspect):
        yield test
        yield from _inputs(study, test)[:1]
    inputs = _inputs(study, suspect)
    yield from inputs
    for each in inputs:
        yield from _inputs(study, each)


def _fillers(study: Study, suspect: ast.stmt) -> list[ast.stmt]:
    """A blank tensor or list is only as right as the lines that write into it."""
    names = {study.text(target) for target in getattr(suspect, "targets", ())}
    later = [each for each in study.statements if each.lineno > suspect.lineno]
    return [each for each in later if names & _acted_on(each)]


def _acted_on(statement: ast.stmt) -> set[str]:
    """The variables that a statement changes in place, or is there in order to."""
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name | ast.Tuple):
        return set()
    holder = getattr(statement, "targets", [getattr(statement, "target", statement)])[0]
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
        return set()
    return {node.id for node in ast.walk(holder) if isinstance(node, ast.Name)}


def steering(study: Study) -> list[ast.stmt]:
    """The tests that ran, and then the loops, each with the line that works out what it goes by."""
    ran = [each for each in study.statements if study.has_run(each)]
    tests = [each for each in ran if isinstance(each, ast.If | ast.While)]
    loops = [each for each in ran if isinstance(each, ast.For)]
    return [line for each in (*tests, *loops) for line in (each, *_inputs(study, each)[:1])]


def _tests(study: Study, suspect: ast.stmt) -> list[ast.stmt]:
    """The `if`, `with` or `while` around it, and each earlier `if` that could have skipped it."""
    function = study.around(suspect, ast.FunctionDef)
    exits = [
        each
        for each in study.statements
        if isinstance(each, ast.Return | ast.Break | ast.Continue)
        and each.lineno < suspect.lineno
        and study.around(each, ast.FunctionDef) is function
    ]
    around = [
        study.around(study.parents[each], ast.If | ast.With | ast.While)
        for each in (suspect, *exits)
    ]
    return [each for each in around if each]


def _inputs(study: Study, suspect: ast.stmt) -> list[ast.stmt]:
    """What it reads, the latest first. From a helper that it calls, that is the result."""
    called = {node.id for node in ast.walk(suspect) if isinstance(node, ast.Name)}
    results = [
        each
        for each in study.statements
        if isinstance(each, ast.Return)
        and each is not suspect
        and study.around(each, ast.FunctionDef).name in called
    ]
    feeders = [each for each in study.feeders(suspect) if not hasattr(each, "body")]
    earlier = [each for each in feeders[::-1] if each.lineno < suspect.lineno]
    return [*results, *earlier, *(each for each in feeders if each not in earlier)]
