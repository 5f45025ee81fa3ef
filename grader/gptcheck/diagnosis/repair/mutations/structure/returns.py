"""Patches for a `return` that is missing, or that gives too much or too little."""

import ast
from collections.abc import Iterator
from itertools import permutations

from torch import Tensor

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.repair.patches import (
    Mutation,
    Patch,
    indent_like,
    insert_after,
    replace_node,
)

PRINTS_RESULT = Mutation(
    "result-printed",
    "You print the result, but you do not return it. `print` only shows a value on the screen, so "
    "the code that calls `{code}` gets None. A function hands back its result with `return`.",
    is_mechanical=True,
)
RETURN_MISSING = Mutation(
    "returns-none",
    "`{code}` reaches its end without a `return`, so the code that calls it gets None. Python "
    "does not hand back the last value that a function computes unless you return it.",
    is_mechanical=True,
)
RETURN_EMPTY = Mutation(
    "returns-none",
    "This `return` has no value after it on the same line, so the code that calls `{code}` gets "
    "None.",
    is_mechanical=True,
)
RETURNS_TOO_MUCH = Mutation(
    "wrong-result",
    "You return {count} things, and {detail} `{other}` alone. The commas after `return` make them "
    "all into one tuple.",
)
RETURNS_ONE_TOO_MANY = Mutation(
    "wrong-result",
    "You return {count} things, and {detail} one fewer. `{other}` is not among them.",
)
RETURNS_TOO_LITTLE = Mutation(
    "wrong-result",
    "You return only `{code}`, and {detail}. Values with commas between them are returned "
    "together, as a tuple.",
)
RETURNS_A_LIST = Mutation(
    "wrong-result",
    "You return a list or a set, and {detail} `{other}` alone, with no brackets around it.",
)

MAX_VARIABLES_TO_PAIR = 4


def change_returned_items(program: Program, node: ast.Return) -> Iterator[Patch]:
    """Return fewer items of a tuple, or return a variable beside a single value."""
    result = node.value
    if result is None or not program.has_run(node):
        return
    demand = _name_demand(program, node)
    items = [program.text(item) for item in getattr(result, "elts", [])]
    count = str(len(items))
    for index, item in enumerate(items):
        mutation = RETURNS_TOO_MUCH if isinstance(result, ast.Tuple) else RETURNS_A_LIST
        yield replace_node(
            program, result, item, mutation, prior=1, detail=demand, count=count, other=item
        )
        if isinstance(result, ast.Tuple) and len(items) > 2:
            new = ", ".join(items[:index] + items[index + 1 :])
            yield replace_node(
                program,
                result,
                new,
                RETURNS_ONE_TOO_MANY,
                prior=1,
                detail=demand,
                count=count,
                other=item,
            )
    if isinstance(result, ast.Tuple):
        return
    old = program.text(result)
    for name in program.variables(node):
        for new, side, prior in [(f"{old}, {name}", "after", 2), (f"{name}, {old}", "before", 2.4)]:
            detail = f"{demand} two things, with another value {side} this one"
            yield replace_node(program, result, new, RETURNS_TOO_LITTLE, prior=prior, detail=detail)


def _name_demand(program: Program, node: ast.Return) -> str:
    """Say what decides the result of a function: the docstring, or for a helper, its caller."""
    function = program.function_of(node)
    owner = program.parents[function] if function.name == "forward" else function
    is_answer = getattr(owner, "name", "") == program.source.name
    return "the docstring asks for" if is_answer else "the code that calls this function expects"


def return_printed_value(program: Program, node: ast.Expr | ast.Return) -> Iterator[Patch]:
    """Turn `print(x)` or `return print(x)` into `return x`, where a function ends."""
    call = node.value
    function = program.function_of(node)
    if not isinstance(call, ast.Call) or last_name(call.func) != "print" or function is None:
        return
    if isinstance(node, ast.Expr) and node not in _list_endings(function.body[-1]):
        return
    values = [program.text(value) for value in call.args if program.kind(value) != "str"]
    if len(values) > 1:
        values.append(", ".join(values))
    for value in values:
        new = f"return {value}"
        yield replace_node(
            program, node, new, PRINTS_RESULT, prior=-3, group="all", code=function.name
        )


def add_return(program: Program, function: ast.FunctionDef) -> Iterator[Patch]:
    """Return a function's last expression, or what it has computed, if it returns nothing."""
    last = function.body[-1]
    if function.name == "__init__" or (isinstance(last, ast.Return) and last.value):
        return
    endings = _list_endings(last)
    for ending in endings:
        if isinstance(ending, ast.Expr) and program.value(ending.value) is not None:
            new = f"return {program.text(ending)}"
            yield replace_node(program, ending, new, RETURN_MISSING, prior=-2, code=function.name)
    for result, prior in _list_results(program, function):
        if isinstance(last, ast.Return):
            new = f"return {result}"
            yield replace_node(program, last, new, RETURN_EMPTY, prior=prior, code=function.name)
        else:
            splice = insert_after(program, last, indent_like(last, f"return {result}"))
            quotes = {"code": function.name}
            yield Patch(program, RETURN_MISSING, prior, (splice,), (endings[-1],), quotes)


def _list_results(program: Program, function: ast.FunctionDef) -> Iterator[tuple[str, float]]:
    """Yield what a function may have been meant to return, each with its prior."""
    writes = sorted([*program.assignments, *program.changes_in_place], reverse=True)
    variables = program.variables(function.body[-1])
    lines = range(function.lineno, (function.end_lineno or 0) + 1)
    inside = [write for write in writes if write.line in lines]
    computed = unique(write.name for write in inside if write.name in variables)
    for rank, name in enumerate(computed):
        yield name, 0.5 if rank else -1.5
    # An argument may have been changed through a part of it, as a model is through its layers.
    for name in variables:
        if name not in computed and name != "self" and not isinstance(variables[name], Tensor):
            yield name, 1
    if isinstance(program.run.trial.expected.returned, tuple):
        for pair in permutations(computed[:MAX_VARIABLES_TO_PAIR], 2):
            yield ", ".join(pair), 0


def _list_endings(last: ast.stmt) -> list[ast.stmt]:
    """Return the statements on which a function ends, one for each branch of its last statement."""
    if not isinstance(last, ast.If | ast.With):
        return [last]
    endings = _list_endings(last.body[-1])
    if isinstance(last, ast.If) and last.orelse:
        endings += _list_endings(last.orelse[-1])
    return endings
