"""Patches for brackets that are missing, needless or of the wrong kind."""

import ast
import inspect
from collections.abc import Iterator

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import Program, members
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import assigned_target, last_name
from gptcheck.diagnosis.repair.mutations.wording.describing import describe_value
from gptcheck.diagnosis.repair.patches import Mutation, Patch, replace_node

NOT_CALLED = Mutation(
    "not-called",
    "You name `{code}` but never call it, so it does not run, and you get the {detail} itself in "
    "place of its result. A call needs round brackets, even when there are no arguments.",
    is_mechanical=True,
)
NOT_APPLIED = Mutation(
    "not-called",
    "You name `{code}` but never call it, so it does not run, and you get the {detail} itself in "
    "place of its result. To call it, give it its input in round brackets.",
    is_mechanical=True,
)
LAYER_LINE_IDLE = Mutation(
    "not-called",
    "This line names the layer `{code}` but never calls it, so the line does nothing. A layer has "
    "to be given its input in round brackets, and its result has to be stored.",
    is_mechanical=True,
)
CLASS_FOR_LAYER = Mutation(
    "class-for-layer",
    "`{code}` is a class, so calling it makes a new layer, and takes your tensor for one of that "
    "layer's settings. It does not compute anything from the tensor. For that, call a layer that "
    "has already been made, or a plain function.",
    is_mechanical=True,
)
NOT_CALLABLE = Mutation(
    "needless-call",
    "The brackets after `{code}` try to call it, but it is not a function. It is already {detail}.",
    is_mechanical=True,
)
NEEDLESS_CALL = Mutation(
    "needless-call",
    "You call `{code}` here, but what is needed is the {detail} itself, so that other code can "
    "call it later. A name with round brackets after it runs at once.",
    is_mechanical=True,
)
MULTIPLICATION_MISSING = Mutation(
    "multiplication-missing",
    "`{code}` is followed by a bracket, so Python tries to call it, but it is {detail} here, and "
    "not a function or a layer. Unlike mathematics, Python needs a `*` for every multiplication.",
    is_mechanical=True,
)
CALL_FOR_INDEX = Mutation(
    "wrong-brackets",
    "Round brackets call a function, but `{code}` is {detail}, which cannot be called. Square "
    "brackets pick out an item.",
    is_mechanical=True,
)
INDEX_FOR_CALL = Mutation(
    "wrong-brackets",
    "Square brackets pick out an item, but `{code}` is a {detail}, which has to be called. A call "
    "takes round brackets.",
    is_mechanical=True,
)
ATTRIBUTE_AS_KEY = Mutation(
    "attribute-as-key",
    "`{code}` looks up a key, as you would in a dict, but `{other}` is not a dict. What it holds "
    "are attributes, which are read with a dot. {detail}",
    is_mechanical=True,
)
LAYER_FOR_WEIGHT = Mutation(
    "layer-for-weight",
    "`{code}` is a whole layer, but this line needs a tensor. The layer keeps its tensors as "
    "attributes: {detail}.",
    is_mechanical=True,
)


def take_layers_weight(program: Program, node: ast.Name | ast.Attribute) -> Iterator[Patch]:
    """Replace a layer by each of its tensors, in or just below the expression that raised."""
    layer = program.value(node)
    old = program.text(node)
    parent = program.parents[node]
    is_near_error = program.failing_node in (parent, program.parents.get(parent))
    if isinstance(layer, nn.Module) and old != "self" and is_near_error:
        names = [name for name, member in members(layer).items() if isinstance(member, Tensor)]
        listed = ", ".join(f"`{name}`" for name in names)
        for name in names:
            new = f"{old}.{name}"
            yield replace_node(
                program, node, new, LAYER_FOR_WEIGHT, prior=0.3, detail=listed, group=name
            )


def _name_callable(function: object) -> str:
    if isinstance(function, nn.Module):
        return "layer"
    return "class" if isinstance(function, type) else "function"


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
    kind = _name_callable(function)
    yield replace_node(program, node, f"{old}()", NOT_CALLED, prior=prior, detail=kind)

    if isinstance(function, type):
        return
    # In `h = self.norm`, the old `h` is the likeliest input. The scope may show only the new one.
    target = assigned_target(parent)
    if isinstance(target, ast.Name) and target.id in program.scope(node):
        new = f"{old}({target.id})"
        yield replace_node(program, node, new, NOT_APPLIED, prior=-2, detail=kind, group=target.id)
    is_named_by_error = type(function).__name__ in str(program.error or "")
    for name, argument in program.scope(node).items():
        if isinstance(argument, Tensor | int):
            prior = 0.5 + name.count(".")
            if is_layer and isinstance(argument, int):
                prior += 1
            if is_named_by_error:
                prior -= 1.5
            new = f"{old}({name})"
            yield replace_node(
                program, node, new, NOT_APPLIED, prior=prior, detail=kind, group=name
            )


def apply_idle_layer(program: Program, node: ast.Expr) -> Iterator[Patch]:
    """Turn a line such as `self.norm` into `h = self.norm(h)`."""
    if isinstance(node.value, ast.Attribute) and isinstance(program.value(node.value), nn.Module):
        for name, value in program.scope(node).items():
            if isinstance(value, Tensor) and "." not in name:
                new = f"{name} = {program.text(node)}({name})"
                yield replace_node(program, node, new, LAYER_LINE_IDLE, prior=-2, group=name)


def replace_layer_class(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Turn `nn.ReLU(x)` into a call of a layer of that class, or of the function of that name."""
    layer_class = program.value(call.func)
    if not isinstance(layer_class, type) or not issubclass(layer_class, nn.Module):
        return
    if not call.args or program.kind(call.args[0]) != "tensor":
        return
    layers = [name for name, value in program.scope(call).items() if type(value) is layer_class]
    name = last_name(call.func).lower()
    functions = [other for other in program.vocabulary.functions if other.endswith(name)]
    for new in [*layers, *functions, f"{program.text(call.func)}()"]:
        yield replace_node(program, call.func, new, CLASS_FOR_LAYER, prior=-2)


def remove_call(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Index or multiply something that was called, or use it as it is."""
    name = program.text(call.func)
    function = program.value(call.func)
    raised = call is program.failing_node
    kind = _name_callable(function) if callable(function) else describe_value(function)

    def patch(new: str, mutation: Mutation, prior: float, group: str = "") -> Patch:
        return replace_node(
            program, call, new, mutation, prior=prior, detail=kind, group=group, code=name
        )

    if raised and not callable(function) and call.args:
        arguments = ", ".join(program.text(argument) for argument in call.args)
        if program.kind(call.func) not in ("int", "float"):
            yield patch(f"{name}[{arguments}]", CALL_FOR_INDEX, prior=0)
        if program.kind(call.func) in ("int", "float", "tensor"):
            end = program.span(call.func).end
            bracket = program.source.text.index("(", end)
            splices = (Splice(bracket, bracket, " * "),)
            yield Patch(
                program, MULTIPLICATION_MISSING, 0.1, splices, (call,), {"code": name}, kind
            )
    elif raised and not callable(function):
        yield patch(name, NOT_CALLABLE, prior=0)
    elif raised and not call.args and inspect.isroutine(function):
        yield patch(name, NEEDLESS_CALL, prior=0.3)
    elif isinstance(function, nn.Module) and isinstance(program.parents[call], ast.Call):
        # The layer's result is passed, where the layer itself may be wanted.
        yield patch(name, NEEDLESS_CALL, prior=1, group="layer")


def replace_square_brackets(program: Program, node: ast.Subscript) -> Iterator[Patch]:
    """Turn `config["size"]` into `config.size`, and `layer[x]` into `layer(x)`."""
    owner = program.text(node.value)
    value = program.value(node.value)
    raised = node is program.failing_node
    if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
        if not isinstance(value, dict):
            new = f"{owner}.{node.slice.value}"
            yield replace_node(
                program, node, new, ATTRIBUTE_AS_KEY, prior=-0.7, group="dot", other=owner
            )
        if raised:
            detail = "Check the name too, against the docstring."
            for name in members(value):
                new = f"{owner}.{name}"
                yield replace_node(
                    program, node, new, ATTRIBUTE_AS_KEY, prior=1, detail=detail, other=owner
                )
    elif raised and callable(value):
        new = f"{owner}({program.text(node.slice)})"
        kind = _name_callable(value)
        yield replace_node(program, node, new, INDEX_FOR_CALL, prior=0, detail=kind, code=owner)
