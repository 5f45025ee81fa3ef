"""Patches for a name that is used where it does not mean what the learner thinks."""

import ast
import builtins
from collections.abc import Iterator

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import last_name, receiver_of
from gptcheck.diagnosis.program.vocabulary import LIBRARIES
from gptcheck.diagnosis.repair.patches import (
    Effect,
    Mutation,
    Patch,
    indent_like,
    insert_after,
    overwrite,
    replace_node,
)

FUNCTION_SHADOWED = Mutation(
    "function-shadowed",
    "You use the name `{code}` both for a function and for a variable of your own. Once a "
    "function assigns to a name, that name means the variable everywhere inside it, so the "
    "function of that name cannot be called there. Give the variable another name.",
    is_mechanical=True,
)
ARGUMENT_NOT_STORED = Mutation(
    "argument-not-stored",
    "`{code}` is an argument of `__init__`, so it exists only while `__init__` runs, and this "
    "method cannot see it. To keep a value for later, a module has to store it on `self`.",
    Effect.ADDS,
    is_mechanical=True,
)
ARGUMENT_NOT_DECLARED = Mutation(
    "argument-not-declared",
    "`{other}` uses `{code}`, but does not list it among its parameters, so it cannot be given "
    "that value. Compare your `def` line with the one in the exercise.",
    Effect.ADDS,
    is_mechanical=True,
)
FUNCTION_AS_METHOD = Mutation(
    "wrong-owner",
    "`{code}` is a plain function, so it does not belong to what you wrote before the dot. A "
    "plain function is called by its name alone, and gets everything that it needs as arguments.",
    is_mechanical=True,
)


def rename_shadowing_variable(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Turn `total = total(x)` into `total_ = total(x)`, and rename the variable's uses."""
    if program.failing_node not in (call, call.func) or not isinstance(call.func, ast.Name):
        return
    name = call.func.id
    function = program.function_of(call)
    hidden = program.source.namespace.get(name, getattr(builtins, name, None))
    if function is None or not callable(hidden):
        return
    uses = [
        node
        for node in program.nodes
        if isinstance(node, ast.Name) and node.id == name
        if program.function_of(node) is function and not program.is_called(node)
    ]
    writes = [use for use in uses if isinstance(use.ctx, ast.Store)]
    if writes:
        splices = tuple(overwrite(program, use, f"{name}_") for use in uses)
        yield Patch(program, FUNCTION_SHADOWED, -3, splices, (writes[0],), {"code": name})


def store_argument(program: Program, node: ast.Name) -> Iterator[Patch]:
    """Store an argument of `__init__` on `self`, if another method reads it by its bare name."""
    owner = program.enclosing(node, ast.ClassDef)
    if owner is None or not program.was_evaluated(node) or node.id in program.variables(node):
        return
    if f"self.{node.id}" in program.scope(node):
        return
    for method in owner.body:
        is_constructor = isinstance(method, ast.FunctionDef) and method.name == "__init__"
        if is_constructor and node.id in [argument.arg for argument in method.args.args[1:]]:
            last = method.body[-1]
            line = indent_like(last, f"self.{node.id} = {node.id}")
            splices = (
                insert_after(program, last, line),
                overwrite(program, node, f"self.{node.id}"),
            )
            yield Patch(
                program, ARGUMENT_NOT_STORED, -1, splices, (node, method), {"code": node.id}
            )


def add_parameter(program: Program, function: ast.FunctionDef) -> Iterator[Patch]:
    """Add each name that a function reads and never gets, if it was given too many arguments."""
    if f"{function.name}() takes" not in str(program.error) or not function.args.args:
        return
    parameters = [argument.arg for argument in function.args.args]
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    end = program.span(function.args.args[-1]).end
    for name in sorted({node.id for node in names} - set(parameters)):
        first_use = min((node for node in names if node.id == name), key=_order_of_evaluation)
        value = program.source.namespace.get(name, getattr(builtins, name, None))
        is_data = not callable(value) and name not in LIBRARIES
        if is_data and isinstance(first_use.ctx, ast.Load):
            quotes = {"code": name, "other": function.name}
            yield Patch(
                program,
                ARGUMENT_NOT_DECLARED,
                -1,
                (Splice(end, end, f", {name}"),),
                (function,),
                quotes,
            )


def _order_of_evaluation(node: ast.Name) -> tuple[int, bool]:
    """Sort by line, with a line's reads before its writes."""
    return node.lineno, isinstance(node.ctx, ast.Store)


def call_as_function(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Turn `self.helper(x)` or `x.helper()` into `helper(x)`, if there is no such method."""
    name = last_name(call.func)
    receiver = receiver_of(call)
    if call.func is not program.failing_node or receiver is None:
        return
    if not callable(program.source.namespace.get(name)):
        return
    arguments = [program.text(argument) for argument in (*call.args, *call.keywords)]
    if program.kind(receiver) == "tensor":
        arguments.insert(0, program.text(receiver))
    new = f"{name}({', '.join(arguments)})"
    yield replace_node(program, call, new, FUNCTION_AS_METHOD, prior=-1, code=name)
