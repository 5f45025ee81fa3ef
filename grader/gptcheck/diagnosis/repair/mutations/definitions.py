"""Patches for how a function or a method is defined: its name, its `self` and its `return`."""

import ast
from collections.abc import Iterator
from difflib import get_close_matches

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import last_name, names_in
from gptcheck.diagnosis.repair.mutations.statements import reindent
from gptcheck.diagnosis.repair.patches import (
    Effect,
    Mutation,
    Patch,
    indent_like,
    insert_after,
    replace_node,
)

RETURNS_NONE = Mutation(
    "returns-none", "`{code}` is worked out, but never returned.", is_mechanical=True
)
WRONG_RESULT = Mutation(
    "wrong-result", "`{code}` is not all that the docstring asks for, or is more."
)
SELF_MISSING = Mutation(
    "self-missing", "`{code}` lacks `self` as its first argument.", Effect.ADDS, is_mechanical=True
)
SELF_IN_FUNCTION = Mutation(
    "self-in-function", "`{code}` is a plain function, so it has no `self`.", is_mechanical=True
)
MISNAMED_METHOD = Mutation(
    "misspelt-name",
    "Nothing runs a method named `{code}`. A module is made by `__init__`, and run by `forward`.",
    is_mechanical=True,
)
METHOD_MISPLACED = Mutation(
    "method-misplaced", "`{code}` is indented inside another method.", is_mechanical=True
)
LOOP_VARIABLE_SHARED = Mutation(
    "loop-variable-shared",
    "This function reads `{code}` when it is called, by which time the loop has moved on.",
    is_mechanical=True,
)

MODULE_METHODS = ("__init__", "forward")
MIN_NAME_SIMILARITY = 0.5


def change_returned_items(program: Program, node: ast.Return) -> Iterator[Patch]:
    """Return one item of a tuple alone, or return a variable beside a single value."""
    result = node.value
    if result is None or not program.has_run(node):
        return
    for item in getattr(result, "elts", []):
        yield replace_node(program, result, program.text(item), WRONG_RESULT, prior=1)
    if not isinstance(result, ast.Tuple):
        old = program.text(result)
        for name in program.variables(node):
            yield replace_node(program, result, f"{old}, {name}", WRONG_RESULT, prior=2)
            yield replace_node(program, result, f"{name}, {old}", WRONG_RESULT, prior=2.4)


def add_return(program: Program, function: ast.FunctionDef) -> Iterator[Patch]:
    """Return a function's last expression, or one of its variables, if it ends with no `return`."""
    last = function.body[-1]
    if isinstance(last, ast.Return) or function.name == "__init__":
        return
    endings = _list_endings(last)
    for ending in endings:
        if isinstance(ending, ast.Expr):
            new = f"return {program.text(ending)}"
            yield replace_node(program, ending, new, RETURNS_NONE, prior=-1)
    for name in reversed(program.variables(last)):
        yield Patch(
            program,
            RETURNS_NONE,
            prior=0.5,
            splices=(insert_after(program, last, indent_like(last, f"return {name}")),),
            nodes=(endings[-1],),
            quotes={"code": name},
        )


def _list_endings(last: ast.stmt) -> list[ast.stmt]:
    """Return the statements on which a function ends, one for each branch of its last statement."""
    if not isinstance(last, ast.If | ast.With):
        return [last]
    endings = _list_endings(last.body[-1])
    if isinstance(last, ast.If) and last.orelse:
        endings += _list_endings(last.orelse[-1])
    return endings


def correct_signature(program: Program, function: ast.FunctionDef) -> Iterator[Patch]:
    """Rename a method, add or remove its `self`, or move it out of the method above it."""
    parent = program.parents[function]
    start, end = program.span(function)
    bracket = program.source.text.index("(", start)
    arguments = function.args.args
    has_self = bool(arguments) and arguments[0].arg == "self"

    def patch(mutation: Mutation, splice: Splice, prior: float = -2) -> Patch:
        return Patch(program, mutation, prior, (splice,), (function,), {"code": function.name})

    if isinstance(parent, ast.ClassDef):
        defined = [getattr(member, "name", "") for member in parent.body]
        for name in MODULE_METHODS:
            if name not in defined and function.name not in MODULE_METHODS:
                is_typo = get_close_matches(function.name, [name], cutoff=MIN_NAME_SIMILARITY)
                rename = Splice(start, bracket, f"def {name}")
                yield patch(MISNAMED_METHOD, rename, prior=-2 if is_typo else 0)
        if not has_self:
            yield patch(SELF_MISSING, Splice(bracket, bracket + 1, "(self, "))
    elif has_self and isinstance(parent, ast.FunctionDef):
        line_start = program.line_offsets[function.lineno - 1]
        dedented = reindent(program, function, parent.col_offset)
        yield patch(METHOD_MISPLACED, Splice(line_start, end, dedented))
    elif has_self and len(arguments) > 1:
        yield patch(SELF_IN_FUNCTION, Splice(bracket + 1, program.span(arguments[1]).start, ""))


def remove_stray_self(program: Program, node: ast.Attribute) -> Iterator[Patch]:
    """In a plain function, turn `self.x` into `x`, or into the `x` of one of its variables."""
    if last_name(node.value) != "self" or "self" in program.variables(node):
        return
    function = program.function_of(node)
    if function is None or program.enclosing(node, ast.ClassDef):
        return
    for prefix in ["", *(f"{name}." for name in program.variables(node))]:
        yield replace_node(
            program,
            node,
            prefix + node.attr,
            SELF_IN_FUNCTION,
            prior=-1,
            group=("self", prefix),
            code=function.name,
        )


def bind_loop_variable(program: Program, function: ast.Lambda | ast.FunctionDef) -> Iterator[Patch]:
    """Turn `lambda x: f(x, i)`, inside a loop over `i`, into `lambda x, i=i: f(x, i)`."""
    loop = program.enclosing(program.parents[function], ast.For | ast.ListComp)
    if loop is None or not function.args.args:
        return
    target = loop.target if isinstance(loop, ast.For) else loop.generators[0].target
    loop_variables = [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
    captured = [name for name in loop_variables if name in names_in(function)]
    if captured:
        end = program.span(function.args.args[-1]).end
        defaults = "".join(f", {name}={name}" for name in captured)
        yield Patch(
            program,
            LOOP_VARIABLE_SHARED,
            prior=-1.5,
            splices=(Splice(end, end, defaults),),
            nodes=(function,),
            quotes={"code": captured[0]},
        )
