"""Patches that put a value through one more step, or that take a step out."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from types import ModuleType

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program
from gptcheck.diagnosis.program.syntax import last_name, receiver_of
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, replace_node

STEP_MISSING = Mutation(
    "step-missing", "A step is missing: `{code}` {detail}.", Effect.ADDS, can_compensate=True
)
STEP_NEEDLESS = Mutation("step-needless", "`{code}` is a step too many.", Effect.REMOVES)
PAIR_NOT_UNPACKED = Mutation(
    "pair-not-unpacked", "`{code}` holds several things, and only one of them is meant."
)

# For each kind of value: how to say that a step is needed without writing it down, and its forms.
# In a form, {} stands for the value.
USUAL_STEPS = {
    "tensor": {
        "needs two of its axes exchanged": [
            "{}.transpose(-2, -1)", "{}.transpose(1, 2)", "{}.transpose(0, 1)",
        ],
        "needs another axis, of size 1, to line up": [
            "{}[..., None]", "{}[None]", "{}[:, None]", "{}[:, None, None]",
        ],
        "has an axis too many": [
            "{}.squeeze(-1)", "{}[0]", "{}[:, -1]", "{}.flatten()", "{}.flatten(0, 1)",
        ],
        "is still a tensor, where plain numbers are wanted": ["{}.tolist()"],
        "has the wrong dtype": ["{}.float()", "{}.bool()", "{}.long()"],
        "has to be copied first": ["{}.clone()"],
        "needs its numbers put in reading order in memory first": ["{}.contiguous()"],
        "has to be averaged": ["{}.mean()"],
        "needs its square root taken": ["{} ** 0.5"],
        "has to be squared": ["{} ** 2"],
        "has to be wrapped, to be learned": ["nn.Parameter({})"],
    },
    "int": {"needs its square root taken": ["{} ** 0.5"]},
    "float": {"has to be a whole number": ["int({})"]},
    "sequence": {
        "is a plain list, which has to become a tensor": ["torch.stack({})", "torch.tensor({})"],
        "is a plain list, which torch does not look into": [
            "nn.ModuleList({})", "nn.Sequential(*{})",
        ],
        "has to be copied first": ["list({})"],
    },
}  # fmt: skip


@dataclass(frozen=True)
class ExtraStep:
    """One step that a value could be put through."""

    form: str  # Code, in which {} stands for the value.
    detail: str
    prior: float
    name: str = ""  # Of the layer, function or method, if the learner is told it.


def add_step(program: Program, node: ast.expr) -> Iterator[Patch]:
    """Put a value through a usual step, a layer in scope, or a step of the reference's."""
    value = program.value(node)
    parent = program.parents[node]
    if value is UNKNOWN or isinstance(node, ast.Constant) or isinstance(parent, ast.Expr):
        return
    text = program.text(node)
    base_prior = 0 if isinstance(parent, ast.Assign | ast.Return) else 0.4
    if isinstance(value, tuple) and not isinstance(node, ast.Tuple) and not text.endswith("shape"):
        for index in ["[0]", "[1]"][: len(value)]:
            new = f"({text}){index}"
            prior = base_prior + 0.4
            yield replace_node(program, node, new, PAIR_NOT_UNPACKED, prior=prior, group=index)

    steps = list(_list_usual_steps(program, node))
    if isinstance(value, Tensor):
        steps += _list_steps_from_scope(program, node)
        steps += _list_references_steps(program, value)
    for step in steps:
        yield replace_node(
            program,
            node,
            step.form.replace("{}", f"({text})"),
            STEP_MISSING,
            prior=base_prior + step.prior,
            detail=step.detail,
            group=step.form,
            step=step.name,
        )


def _list_usual_steps(program: Program, node: ast.expr) -> Iterator[ExtraStep]:
    for detail, forms in USUAL_STEPS.get(program.kind(node), {}).items():
        for form in forms:
            only_reference_uses_it = _name_function(form) in program.missing_words
            yield ExtraStep(form, detail, prior=1.3 if only_reference_uses_it else 2.1)


@cache
def _name_function(form: str) -> str:
    """Return the function that a form calls: "{}.float()" -> "float". It is "" if there is none."""
    expression = ast.parse(form, mode="eval").body
    return last_name(expression.func) if isinstance(expression, ast.Call) else ""


def _list_steps_from_scope(program: Program, node: ast.expr) -> Iterator[ExtraStep]:
    """Yield a call of each layer in scope, and a slice to each length in scope."""
    tensor = program.value(node)
    unused = program.unused_names(node)
    is_stored = program.text(node).startswith("self.") and not isinstance(node, ast.Call)
    is_batch_of_ids = tensor.dim() == 2 and not tensor.is_floating_point()
    for name, value in program.scope(node).items():
        is_layer = isinstance(value, nn.Module) and "." in name
        if is_layer or (callable(value) and name in unused):
            prior = 0.8 if name in unused else 2.6
            yield ExtraStep(f"{name}({{}})", f"has to go through `{name}`", prior, name)
        if type(value) is not int:
            continue
        if is_stored and tensor.dim() > 0 and value < max(tensor.shape):
            for index in (f":{name}", f":{name}, :{name}", f"..., :{name}, :{name}", f":, :{name}"):
                yield ExtraStep(f"{{}}[{index}]", "is used whole, and has to be cut to size", 0.8)
        if is_batch_of_ids:
            yield ExtraStep(f"{{}}[:, -{name}:]", "has to be cut to size", prior=2)


def _list_references_steps(program: Program, tensor: Tensor) -> Iterator[ExtraStep]:
    for function in program.vocabulary.functions:
        if function.rpartition(".")[2] in program.missing_words and function[-1].islower():
            yield ExtraStep(f"{function}({{}})", f"has to go through `{function}`", 1.6, function)
    for method_call in program.vocabulary.method_calls:
        name = method_call.removeprefix(".").partition("(")[0]
        if hasattr(tensor, name):
            prior = 1.5 if name in program.missing_words else 2.8
            yield ExtraStep(f"{{}}{method_call}", f"still needs its `{name}`", prior, name)


def remove_step(
    program: Program, node: ast.Call | ast.Subscript | ast.Attribute
) -> Iterator[Patch]:
    """Replace `f(x)`, `x.f()`, `x[0]` or `x.T` by `x`."""
    if not program.was_evaluated(node) or program.is_called(node):
        return
    if isinstance(node, ast.Call):
        yield from _remove_call(program, node)
    elif program.kind(node.value) in ("tensor", "sequence"):
        operand = program.text(node.value)
        step = program.text(node).removeprefix(operand)
        is_foreign = isinstance(node, ast.Attribute) and node.attr not in program.vocabulary.words
        yield _patch_without_step(program, node, operand, step, prior=0.6 if is_foreign else 1.05)


def _remove_call(program: Program, call: ast.Call) -> Iterator[Patch]:
    name = last_name(call.func)
    is_foreign = bool(name) and name not in program.vocabulary.words  # The reference lacks it.
    prior = 0.6 if is_foreign else 1.5
    receiver = receiver_of(call)
    data_arguments = [argument for argument in call.args if program.kind(argument) != "callable"]
    if receiver and not isinstance(program.value(receiver), ModuleType | nn.Module):
        yield _patch_without_step(program, call, program.text(receiver), name, prior)
    elif data_arguments:
        operand = program.text(data_arguments[0])
        yield _patch_without_step(program, call, operand, program.text(call.func), prior)


def _patch_without_step(
    program: Program, node: ast.expr, operand: str, step: str, prior: float
) -> Patch:
    return replace_node(
        program, node, operand, STEP_NEEDLESS, prior=prior, group=step, step=step, code=step
    )
