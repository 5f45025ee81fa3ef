"""Patches for brackets that are missing, needless or of the wrong kind."""

import ast
import inspect
from collections.abc import Iterator

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import Program, members
from gptcheck.diagnosis.repair.patches import Mutation, Patch, replace_node

NOT_CALLED = Mutation(
    "not-called",
    "`{code}` is named but never called: its brackets are left off.",
    is_mechanical=True,
)
NEEDLESS_CALL = Mutation(
    "needless-call", "`{code}` is called here, but is itself what is wanted.", is_mechanical=True
)
WRONG_BRACKETS = Mutation(
    "wrong-brackets",
    "`{code}` mixes up round brackets, which call, and square ones, which index.",
    is_mechanical=True,
)
ATTRIBUTE_AS_KEY = Mutation(
    "attribute-as-key",
    "`{code}` reads a setting as if from a dict. Settings are attributes, read with a dot.",
    is_mechanical=True,
)
LAYER_FOR_WEIGHT = Mutation(
    "layer-for-weight",
    "`{code}` is a whole layer, where one of its parameters is meant.",
    is_mechanical=True,
)


def take_layers_weight(program: Program, node: ast.Name | ast.Attribute) -> Iterator[Patch]:
    """Replace a layer by each of its tensors, in or just below the expression that raised."""
    layer = program.value(node)
    old = program.text(node)
    parent = program.parents[node]
    is_near_error = program.failing_node in (parent, program.parents.get(parent))
    if isinstance(layer, nn.Module) and old != "self" and is_near_error:
        for name, member in members(layer).items():
            if isinstance(member, Tensor):
                new = f"{old}.{name}"
                yield replace_node(program, node, new, LAYER_FOR_WEIGHT, prior=0.3, group=name)


def add_call(program: Program, node: ast.Name | ast.Attribute) -> Iterator[Patch]:
    """Call a function or a layer that is only named: with nothing, or with a value in scope."""
    function = program.value(node)
    old = program.text(node)
    parent = program.parents[node]
    is_layer = isinstance(function, nn.Module)
    if not callable(function) or program.is_called(node) or old == "self":
        return
    is_base_class = isinstance(parent, ast.ClassDef)
    if is_base_class or (is_layer and isinstance(parent, ast.Attribute)):
        return

    if isinstance(parent, ast.Expr):  # A line such as `loss.backward` does nothing at all.
        prior = -3.0
    elif is_layer:
        prior = 0.5
    else:
        prior = -0.5
    if isinstance(parent, ast.Subscript):  # More likely, its brackets are of the wrong kind.
        prior += 1
    yield replace_node(program, node, f"{old}()", NOT_CALLED, prior=prior)

    if isinstance(function, type):
        return
    is_named_by_error = type(function).__name__ in str(program.error or "")
    for name, argument in program.scope(node).items():
        if isinstance(argument, Tensor | int):
            prior = 0.5 + name.count(".")
            if is_layer and isinstance(argument, int):
                prior += 1
            if is_named_by_error:
                prior -= 1.5
            yield replace_node(program, node, f"{old}({name})", NOT_CALLED, prior=prior, group=name)


def remove_call(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Index something that was called, or use it as it is."""
    name = program.text(call.func)
    function = program.value(call.func)
    raised = call is program.failing_node
    if raised and not callable(function) and call.args:
        arguments = ", ".join(program.text(argument) for argument in call.args)
        yield replace_node(program, call, f"{name}[{arguments}]", WRONG_BRACKETS, prior=0)
    elif raised and not callable(function):
        yield replace_node(program, call, name, NEEDLESS_CALL, prior=0, code=name)
    elif raised and not call.args and inspect.isroutine(function):
        yield replace_node(program, call, name, NEEDLESS_CALL, prior=0.3, code=name)
    elif isinstance(function, nn.Module) and isinstance(program.parents[call], ast.Call):
        # The layer's result is passed, where the layer itself may be wanted.
        yield replace_node(program, call, name, NEEDLESS_CALL, prior=1, group="layer", code=name)


def replace_square_brackets(program: Program, node: ast.Subscript) -> Iterator[Patch]:
    """Turn `config["size"]` into `config.size`, and `layer[x]` into `layer(x)`."""
    owner = program.text(node.value)
    raised = node is program.failing_node
    if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
        if not isinstance(program.value(node.value), dict):
            new = f"{owner}.{node.slice.value}"
            yield replace_node(program, node, new, ATTRIBUTE_AS_KEY, prior=-0.7, group="dot")
        if raised:
            for name in members(program.value(node.value)):
                yield replace_node(program, node, f"{owner}.{name}", ATTRIBUTE_AS_KEY, prior=1)
    elif raised:
        new = f"{owner}({program.text(node.slice)})"
        yield replace_node(program, node, new, WRONG_BRACKETS, prior=0)
