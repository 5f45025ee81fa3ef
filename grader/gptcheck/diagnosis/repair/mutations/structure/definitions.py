"""Patches for how a function or a method is defined: its name, its `self` and its class."""

import ast
from collections.abc import Iterator
from difflib import get_close_matches

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import last_name, names_in
from gptcheck.diagnosis.repair.mutations.structure.statements import reindent
from gptcheck.diagnosis.repair.patches import (
    Effect,
    Mutation,
    Patch,
    replace_node,
)

SELF_MISSING = Mutation(
    "self-missing",
    "The method `{code}` does not have `self` as its first parameter. Python passes the object "
    "itself as the first argument of every method, so each of your parameters gets the value that "
    "was meant for the one before it.",
    Effect.ADDS,
    is_mechanical=True,
)
SELF_IN_FUNCTION = Mutation(
    "self-in-function",
    "`{code}` is a plain function and not a method of a class, so it has no `self`. Everything "
    "that it needs comes in through its other parameters.",
    is_mechanical=True,
)
MISNAMED_METHOD = Mutation(
    "misspelt-name",
    "Your class has a method named `{code}`, but none named `{detail}`. Python runs `__init__`, "
    "with two underscores on each side, to make a module, and torch runs `forward` when the "
    "module is called. Both names must be exact.",
    is_mechanical=True,
)
METHOD_MISPLACED = Mutation(
    "method-misplaced",
    "`{code}` is indented inside another method, so it is a local function there, and your class "
    "does not have it. All the methods of a class must begin at the same indentation.",
    is_mechanical=True,
)
BASE_CLASS_MISSING = Mutation(
    "not-a-module",
    "Your class `{code}` does not inherit from `nn.Module`, so torch cannot find its parameters "
    "or call its `forward`. A class names the one that it inherits from in brackets, after its "
    "own name.",
    is_mechanical=True,
)
LOOP_VARIABLE_SHARED = Mutation(
    "loop-variable-shared",
    "This function reads the loop's variable `{code}` when it is called, and not when it is "
    "defined. By then the loop has moved on, so every function that the loop made sees the same, "
    "last value. Each one needs to keep its own, as a default argument does.",
    is_mechanical=True,
)

MODULE_METHODS = ("__init__", "forward")
MIN_NAME_SIMILARITY = 0.5


def correct_signature(program: Program, function: ast.FunctionDef) -> Iterator[Patch]:
    """Rename a method, add or remove its `self`, or move it out of the method above it."""
    parent = program.parents[function]
    start, end = program.span(function)
    bracket = program.source.text.index("(", start)
    arguments = function.args.args
    has_self = bool(arguments) and arguments[0].arg == "self"

    def patch(mutation: Mutation, splice: Splice, prior: float = -2, detail: str = "") -> Patch:
        quotes = {"code": function.name}
        return Patch(program, mutation, prior, (splice,), (function,), quotes, detail)

    if isinstance(parent, ast.ClassDef):
        defined = [getattr(member, "name", "") for member in parent.body]
        for name in MODULE_METHODS:
            if name not in defined and function.name not in MODULE_METHODS:
                is_typo = get_close_matches(function.name, [name], cutoff=MIN_NAME_SIMILARITY)
                rename = Splice(start, bracket, f"def {name}")
                yield patch(MISNAMED_METHOD, rename, prior=-2 if is_typo else 0, detail=name)
        if not has_self:
            yield patch(SELF_MISSING, Splice(bracket, bracket + 1, "(self, "))
    elif has_self and isinstance(parent, ast.FunctionDef):
        line_start = program.line_offsets[function.lineno - 1]
        dedented = reindent(program, function, parent.col_offset)
        yield patch(METHOD_MISPLACED, Splice(line_start, end, dedented))
    elif has_self and len(arguments) > 1:
        yield patch(SELF_IN_FUNCTION, Splice(bracket + 1, program.span(arguments[1]).start, ""))


def add_base_class(program: Program, node: ast.ClassDef) -> Iterator[Patch]:
    """Turn `class Layer:` into `class Layer(nn.Module):`."""
    has_forward = any(getattr(member, "name", "") == "forward" for member in node.body)
    if has_forward and not node.bases:
        start = program.span(node).start
        header = f"class {node.name}(nn.Module)"
        splice = Splice(start, program.source.text.index(":", start), header)
        yield Patch(program, BASE_CLASS_MISSING, -2, (splice,), (node,), {"code": node.name})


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
