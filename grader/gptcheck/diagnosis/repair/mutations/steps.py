"""A step that a value should go through, or one that it should not."""

import ast
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import UNKNOWN, Study
from gptcheck.diagnosis.program.vocabulary import last_name
from gptcheck.diagnosis.repair.patches import Change, Mutation, rewrite

MISSING = Mutation("step-missing", "A step is missing: `{code}` {what}.")
NEEDLESS = Mutation("step-needless", "`{code}` is a step too many.")
WHOLE = Mutation(
    "pair-not-unpacked", "`{code}` holds several things, and only one of them is meant."
)
IN_PLACE = Mutation(
    "works-in-place", "`{code}` works in place, on a tensor or list that is still needed."
)
NOT_IN_PLACE = Mutation(
    "result-discarded", "`{code}` makes a new value and changes nothing. Its result is thrown away."
)
LATE = Mutation(
    "loop-variable-shared",
    "This function reads `{code}` when it is called, by which time the loop has moved on.",
    is_mechanical=True,
)
# What is done to a tensor, and how to say that it is needed without writing it down.
USUAL_STEPS = {
    "needs two of its axes exchanged": (
        "{}.transpose(-2, -1) | {}.transpose(1, 2) | {}.transpose(0, 1)"
    ),
    "needs another axis, of size 1, to line up": (
        "{}[..., None] | {}[None] | {}[:, None] | {}[:, None, None]"
    ),
    "has an axis too many": "{}.squeeze(-1) | {}[0] | {}[:, -1] | {}.flatten() | {}.flatten(0, 1)",
    "is still a tensor, where plain numbers are wanted": "{}.tolist()",
    "has the wrong dtype": "{}.float() | {}.bool() | {}.long()",
    "has to be copied first": "{}.clone()",
    "needs its numbers put in reading order in memory first": "{}.contiguous()",
    "has to be averaged": "{}.mean()",
    "needs its square root taken": "{} ** 0.5",
    "has to be squared": "{} ** 2",
    "has to be wrapped, to be learned": "nn.Parameter({})",
}
OTHER_STEPS = {
    "int": {"needs its square root taken": "{} ** 0.5"},
    "float": {"has to be a whole number": "int({})"},
    "sequence": {
        "is a plain list, which has to become a tensor": "torch.stack({}) | torch.tensor({})",
        "is a plain list, which torch does not look into": "nn.ModuleList({}) | nn.Sequential(*{})",
        "has to be copied first": "list({})",
    },
}


def missing(study: Study, node: Any) -> Iterator[Change]:
    value, old, parent = study.value(node), f"({study.text(node)})", study.parents[node]
    if value is UNKNOWN or isinstance(node, ast.Constant) or isinstance(parent, ast.Expr):
        return
    cost = 0 if isinstance(parent, ast.Assign | ast.Return) else 0.4

    def through(form: str, what: str, more: float) -> Change:
        return rewrite(
            study, node, form.replace("{}", old), MISSING, cost + more, what=what, habit=form
        )

    if (
        isinstance(value, tuple)
        and not isinstance(node, ast.Tuple)
        and study.text(node)[-5:] != "shape"
    ):
        for index in range(min(len(value), 2)):
            yield rewrite(study, node, f"{old}[{index}]", WHOLE, cost + 0.4, habit=f"[{index}]")
    steps = USUAL_STEPS if isinstance(value, Tensor) else OTHER_STEPS.get(study.sort(node), {})
    for what, forms in steps.items():
        for form in forms.split(" | "):
            is_used = (
                last_name(getattr(ast.parse(form, mode="eval").body, "func", node)) in study.lacking
            )
            yield through(form, what, 1.3 if is_used else 2.1)
    if not isinstance(value, Tensor):
        return
    is_stored = study.text(node).startswith("self.") and not isinstance(node, ast.Call)
    for name, thing in study.things(node).items():
        if (
            isinstance(thing, nn.Module)
            and "." in name
            or name in study.unused(node)
            and callable(thing)
        ):
            more = 0.8 if name in study.unused(node) else 2.6
            yield through(f"{name}({{}})", f"has to go through `{name}`", more)
        elif type(thing) is int and value.dim() and thing < max(value.shape) and is_stored:
            for form in ("{}[:N]", "{}[:N, :N]", "{}[..., :N, :N]", "{}[:, :N]"):
                yield through(
                    form.replace("N", name), "is used whole, and has to be cut to size", 0.8
                )
        if type(thing) is int and value.dim() == 2 and not value.is_floating_point():
            yield through(f"{{}}[:, -{name}:]", "has to be cut to size", 2)
    for function in study.vocabulary.functions:
        if function.rpartition(".")[2] in study.lacking and function[-1].islower():
            yield through(f"{function}({{}})", f"has to go through `{function}`", 1.6)
    for method in study.vocabulary.methods:
        name = method[1:].partition("(")[0]
        if hasattr(value, name):
            yield through(
                f"{{}}{method}", f"still needs its `{name}`", 1.5 if name in study.lacking else 2.8
            )


def needless(study: Study, node: Any) -> Iterator[Change]:
    if study.value(node) is UNKNOWN and node is not study.failing:
        return
    if isinstance(node, ast.Call):
        owner = getattr(node.func, "value", None)
        is_a_method = owner and not isinstance(study.value(owner), ModuleType | nn.Module)
        given = [each for each in node.args if study.sort(each) != "callable"]
        inners = [owner] if owner and is_a_method else given[:1]
        step = last_name(node.func) if is_a_method else study.text(node.func)
    else:
        inners = [node.value] if study.sort(node.value) in ("tensor", "sequence") else []
        step = study.text(node).removeprefix(study.text(node.value))
    if getattr(study.parents[node], "func", None) is not node:
        for inner in inners:
            is_foreign = last_name(getattr(node, "func", node)) not in study.vocabulary.words
            rest, cost = (
                study.text(inner),
                0.6 if is_foreign else 1.5 if isinstance(node, ast.Call) else 1.05,
            )
            yield rewrite(study, node, rest, NEEDLESS, cost, code=step, habit=step)


def in_place(study: Study, node: Any) -> Iterator[Change]:
    if not study.has_run(node):
        return
    if isinstance(node, ast.AugAssign):
        target, value = study.text(node.target), study.text(node.value)
        sign = ast.unparse(ast.AugAssign(ast.Name("_"), node.op, ast.Name("_")))[2:-3]
        new = f"{target} = {target} {sign} ({value})"
        yield rewrite(study, node, new, IN_PLACE, 0.5, code=f"{sign}=", habit="in place")
    elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        owner = getattr(call.func, "value", None)
        if study.value(call) is not None:
            first = [
                study.text(each) for each in (owner, *call.args[:1]) if isinstance(each, ast.Name)
            ]
            alike = [n for n, v in study.things(node).items() if type(v) is type(study.value(call))]
            for name in dict.fromkeys([*first, *alike]):
                new = f"{name} = {study.text(call)}"
                yield rewrite(
                    study,
                    node,
                    new,
                    NOT_IN_PLACE,
                    0 if name in first else 1.5,
                    habit=last_name(call.func),
                )
    elif isinstance(node, ast.Attribute) and node.attr[-1] == "_" != node.attr[0]:
        new = study.text(node).removesuffix("_")
        yield rewrite(study, node, new, IN_PLACE, 0.8, code=node.attr, habit="in place")


def late_binding(study: Study, node: ast.Lambda | ast.FunctionDef) -> Iterator[Change]:
    loop = study.around(study.parents[node], ast.For | ast.ListComp)
    if loop and node.args.args:
        target = loop.target if isinstance(loop, ast.For) else loop.generators[0].target
        used = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        names = [n.id for n in ast.walk(target) if isinstance(n, ast.Name) and n.id in used]
        end = study.span(node.args.args[-1])[1]
        if names:
            splice = (end, end, "".join(f", {name}={name}" for name in names))
            yield Change(LATE, -1.5, (splice,), (node,), {"code": names[0]})


FAMILIES = [
    (ast.expr, missing),
    (ast.Call | ast.Subscript | ast.Attribute, needless),
    (ast.AugAssign | ast.Expr | ast.Attribute, in_place),
    (ast.Lambda | ast.FunctionDef, late_binding),
]
