"""Sentences on where a wrong value comes from, and where the value that is needed does."""

import ast

from torch import nn

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program
from gptcheck.diagnosis.program.syntax import last_name, names_in, walk_header
from gptcheck.diagnosis.repair.mutations.wording.describing import (
    compare_reshaping,
    describe_value,
    join_sentences,
    line_number,
    state_value,
)


def explain_wrong_value(program: Program, node: ast.expr, new: str) -> str:
    """Say what a value is, and where to find the one that `new` names, without that name."""
    needed = program.scope(node).get(new, UNKNOWN)
    is_number = program.kind(node) in ("int", "float")
    has_other_shape = needed is not UNKNOWN and (
        describe_value(needed) != describe_value(program.value(node))
    )
    return join_sentences(
        state_value(program, node) if is_number or has_other_shape else "",
        _state_origin(program, node) if isinstance(node, ast.Name) else "",
        locate_needed_value(program, node, new),
        _compare_enclosing_reshape(program, node, new),
    )


def _compare_enclosing_reshape(program: Program, node: ast.expr, new: str) -> str:
    parent = program.parents[node]
    if isinstance(parent, ast.Call) and node in parent.args:
        return compare_reshaping(program, parent, {node: new})
    return ""


def _state_origin(program: Program, node: ast.Name) -> str:
    setters = _find_setters(program, node.id, node)
    if len(setters) == 1:
        return f"It gets its value on line {line_number(program, setters[0])}."
    if not setters and _is_argument(program, node.id, node):
        return f"It is still the argument that `{program.function_of(node).name}` was given."
    return ""


def locate_needed_value(program: Program, node: ast.expr, new: str) -> str:
    """Say where the value that `new` names comes from, as seen from the node that it replaces."""
    tensor, is_size, _ = new.partition(".shape[")
    if is_size:
        shape = tuple(program.scope(node)[tensor].shape)
        return f"You need one of the sizes of `{tensor}`, which has shape {shape} in one test."
    if new in program.unused_names(node):
        return f"Your code never uses `{new}`, so ask yourself where that belongs."
    owner, _, _ = new.rpartition(".")
    if owner:
        kind = "layer" if isinstance(program.scope(node)[new], nn.Module) else "value"
        return f"Look through what `{owner}` holds for the {kind} that this step needs."

    setters = _find_setters(program, new, node)
    if not setters:
        is_argument = _is_argument(program, new, node)
        return "This step needs one of the function's arguments, as given." if is_argument else ""
    line = line_number(program, setters[0])
    if isinstance(node, ast.Name):
        old_setters = _find_setters(program, node.id, node)
        is_newer = all(setter.lineno < setters[0].lineno for setter in old_setters)
        if is_newer and _is_computed_from(program, setters[0], node.id):
            return (
                f"Since then, line {line} has computed a newer value from it, and this step "
                "never sees that work. It needs the newer value."
            )
        if (
            len(old_setters) == 1
            and not is_newer
            and _is_computed_from(program, old_setters[0], new)
        ):
            return f"This step needs the value that it was computed from, as line {line} left it."
    return f"Ask yourself what this step should work on, and look at what line {line} sets."


def _find_setters(program: Program, name: str, reader: ast.AST) -> list[ast.stmt]:
    """Return the statements whose value a variable can have where it is read.

    They are the last one that ran above the reader, and any below it in a loop around it.
    """
    statement = program.statement_of(reader)
    function = program.function_of(reader)
    loop = program.enclosing(statement, ast.For | ast.While)
    setters = [
        program.statement_of(node)
        for node in program.nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name
        if program.function_of(node) is function and program.has_run(node)
    ]
    above = [setter for setter in setters if setter.lineno < statement.lineno]
    last_line = loop.end_lineno if loop else 0
    below = [setter for setter in setters if statement.lineno <= setter.lineno <= last_line]
    is_set_by_comprehension = any(
        isinstance(node, ast.comprehension) and name in names_in(node.target)
        for node in walk_header(statement)
    )
    return [statement] if is_set_by_comprehension else above[-1:] + below


def _is_argument(program: Program, name: str, node: ast.AST) -> bool:
    function = program.function_of(node)
    return function is not None and any(argument.arg == name for argument in function.args.args)


def _is_computed_from(program: Program, statement: ast.stmt, name: str) -> bool:
    """Return whether a statement reads a variable, itself or through the lines that feed it."""
    pending = [statement]
    for current in pending:
        for node in walk_header(current):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id == name:
                return True
        for feeder in program.feeders(current):
            is_local = program.function_of(feeder) is program.function_of(statement)
            if is_local and feeder not in pending:
                pending.append(feeder)
    return False


def explain_unknown_name(program: Program, node: ast.expr) -> str:
    """Say why reading a variable or an attribute raised."""
    if isinstance(node, ast.Name):
        return f"Nothing named `{node.id}` has a value when this line runs."
    if isinstance(node, ast.Attribute) and "has no attribute" in str(program.error):
        owner = (
            f"`{node.value.id}`" if isinstance(node.value, ast.Name) else "The value before the dot"
        )
        return f"{owner} has nothing that is named `{node.attr}`."
    return f"Reading `{last_name(node)}` raises an error."
