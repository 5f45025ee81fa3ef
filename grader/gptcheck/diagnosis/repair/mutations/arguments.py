"""Slips in a call: its brackets, and which arguments it gets."""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import combinations
from typing import Any

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import UNKNOWN, Study, members
from gptcheck.diagnosis.program.vocabulary import last_name
from gptcheck.diagnosis.repair.patches import Change, Mutation, rewrite

NOT_CALLED = Mutation(
    "not-called",
    "`{code}` is named but never called: its brackets are left off.",
    is_mechanical=True,
)
CALLED = Mutation(
    "needless-call", "`{code}` is called here, but is itself what is wanted.", is_mechanical=True
)
BRACKETS = Mutation(
    "wrong-brackets",
    "`{code}` mixes up round brackets, which call, and square ones, which index.",
    is_mechanical=True,
)
AS_DICT = Mutation(
    "attribute-as-key",
    "`{code}` reads a setting as if from a dict. Settings are attributes, read with a dot.",
    is_mechanical=True,
)
LAYER = Mutation(
    "layer-for-weight",
    "`{code}` is a whole layer, where one of its parameters is meant.",
    is_mechanical=True,
)
PACKED = Mutation(
    "argument-packing",
    "`{code}` gets its items {what}, and takes them the other way.",
    is_mechanical=True,
)
KEYWORD = Mutation("wrong-keyword", "`{called}` has no argument `{code}`.", is_mechanical=True)
MISSING = Mutation("argument-missing", "`{code}` is not given {what}, and needs it here.")
EXTRA = Mutation("argument-needless", "`{called}` should not be given `{code}`.")
SURPLUS = Mutation("argument-needless", "`{called}` takes only the first of these arguments.")
ORDER = Mutation("wrong-order", "`{code}` and `{other}` are in each other's places.")
UNNAMED = Mutation(
    "argument-misplaced", "`{code}` lands in another of `{called}`'s arguments than is meant."
)
USUAL_KEYWORDS = dict.fromkeys(
    ["sum", "mean", "var", "std", "max", "amax", "argmax", "norm", "logsumexp"],
    ["dim=-1", "keepdim=True", "dim=-1, keepdim=True"],
) | {
    "var": ["correction=0", "dim=-1", "keepdim=True"],
    "std": ["correction=0", "dim=-1", "keepdim=True"],
    "Linear": ["bias=False"],
    "triu": ["diagonal=1"],
    "tril": ["diagonal=-1"],
    "dropout": ["training=self.training"],
    "sort": ["descending=True", "reverse=True"],
    "argsort": ["descending=True"],
    "sorted": ["reverse=True"],
    "roll": ["dims=0"],
    "diagonal": ["dim1=-2, dim2=-1"],
    **dict.fromkeys(["ones", "zeros", "full", "tensor"], ["dtype=torch.bool", "dtype=torch.long"]),
    **dict.fromkeys(["cat", "stack", "chunk", "split", "repeat_interleave"], ["dim=1", "dim=-1"]),
}


def brackets(study: Study, node: Any) -> Iterator[Change]:
    value, old, parent = study.value(node), study.text(node), study.parents[node]
    is_called = getattr(parent, "func", None) is node
    if isinstance(value, nn.Module) and old != "self":
        for name, held in members(value).items():
            is_suspect = study.failing in (parent, study.parents.get(parent))
            if isinstance(held, Tensor) and is_suspect:
                yield rewrite(study, node, f"{old}.{name}", LAYER, 0.3, habit=name)
    if not callable(value) or is_called or old == "self" or isinstance(parent, ast.ClassDef):
        return
    is_plain = isinstance(parent, ast.Attribute) and isinstance(value, nn.Module)
    if not is_plain:
        cost = -3 if isinstance(parent, ast.Expr) else -0.5 + isinstance(value, nn.Module)
        cost += isinstance(parent, ast.Subscript)  # There, the brackets are of the wrong kind.
        yield rewrite(study, node, f"{old}()", NOT_CALLED, cost)
        for name, other in study.things(node).items():
            if isinstance(other, Tensor | int) and not isinstance(value, type):
                cost = 0.5 + name.count(".") + isinstance(other, int) * isinstance(value, nn.Module)
                cost -= 1.5 * (type(value).__name__ in str(study.trying.outcome.error or ""))
                yield rewrite(study, node, f"{old}({name})", NOT_CALLED, cost, habit=name)


def wrong_brackets(study: Study, node: Any) -> Iterator[Change]:
    if isinstance(node, ast.Call):
        called, given = study.text(node.func), ", ".join(map(study.text, node.args))
        function = study.value(node.func)
        if node is study.failing and not callable(function) and given:
            yield rewrite(study, node, f"{called}[{given}]", BRACKETS, 0)
        elif node is study.failing and not callable(function):
            yield rewrite(study, node, called, CALLED, 0, code=called)
        elif node is study.failing and not given and inspect.isroutine(function):
            yield rewrite(study, node, called, CALLED, 0.3, code=called)
        elif isinstance(study.parents[node], ast.Call) and isinstance(function, nn.Module):
            yield rewrite(study, node, called, CALLED, 1, code=called, habit="call")
    elif isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
        owner = study.text(node.value)
        if not isinstance(study.value(node.value), dict):
            yield rewrite(study, node, f"{owner}.{node.slice.value}", AS_DICT, -0.7, habit="dot")
        for name in members(study.value(node.value)) if node is study.failing else ():
            yield rewrite(study, node, f"{owner}.{name}", AS_DICT, 1)
    elif node is study.failing:
        new = f"{study.text(node.value)}({study.text(node.slice)})"
        yield rewrite(study, node, new, BRACKETS, 0)


def _parameters(study: Study, call: ast.Call) -> list[str]:
    function = study.value(call.func)
    with suppress(TypeError, ValueError):
        signature = inspect.signature(
            getattr(function, "forward", function) if isinstance(function, nn.Module) else function
        )
        return [name for name in signature.parameters if name not in ("device", "dtype")]
    return []


def arguments(study: Study, call: ast.Call) -> Iterator[Change]:
    if study.value(call.func) is UNKNOWN or not study.text(call).endswith(")"):
        return
    called, name = study.text(call.func), last_name(call.func)
    given = [study.text(each) for each in (*call.args, *call.keywords)]
    given = [
        text[1:-1] if isinstance(each, ast.GeneratorExp) and len(given) == 1 else text
        for text, each in zip(given, (*call.args, *call.keywords), strict=True)
    ]
    start, end = study.span(call.func)[1], study.span(call)[1]
    start = study.listing.text.index("(", start)

    def with_these(
        texts: list[str], slip: Mutation, cost: float, habit: str, **words: str
    ) -> Change:
        splice = (start, end, f"({', '.join(texts)})")
        words = {"code": name or called, "called": name or called} | words
        return Change(slip, cost, (splice,), (call,), words, (name, habit))

    named = [keyword.arg for keyword in call.keywords]
    parameters = _parameters(study, call)
    for text in {
        **study.vocabulary.keywords.get(name, {}),
        **dict.fromkeys(USUAL_KEYWORDS.get(name, [])),
    }:
        keys = [each.partition("=")[0] for each in text.split(", ") if "=" in each]
        if not {*keys} & {*named, "device", "strict"}:
            what = " and ".join(f"`{key}`" for key in keys)
            yield with_these([*given, text], MISSING, 0.7, text, what=what)
    for parameter in [p for p in parameters[len(call.args) :] if p not in named]:
        for thing, _ in study.things(call).items():
            is_alike = parameter in thing or thing.rpartition(".")[2] in parameter
            if thing != "self" and (is_alike or call is study.failing or len(parameters) < 7):
                text, cost = f"{parameter}={thing}", 0.2 if is_alike else 2.2
                yield with_these([*given, text], MISSING, cost, text, what=f"its `{parameter}`")
    for at in range(len(call.args) + 1) if call is study.failing else ():
        for thing in study.things(call):
            if thing not in given and "." not in thing:
                texts = [*given[:at], thing, *given[at:]]
                yield with_these(texts, MISSING, 1.8, thing, what="one of its arguments")
    for at, text in enumerate(given):
        rest = given[:at] + given[at + 1 :]
        if rest or call is study.failing or not name.islower():
            cost = 1.2 if at >= len(call.args) or not rest else 2
            yield with_these(rest, EXTRA, cost, text, code=text)
    for at, keyword in enumerate(call.keywords if call is study.failing else [], len(call.args)):
        known = [
            *parameters,
            "dim",
            "keepdim",
            "dims",
            "diagonal",
            "descending",
            "bias",
            "p",
            "min",
        ]
        alike = get_close_matches(keyword.arg or "", known, cutoff=0.5)
        for other in filter(lambda each: each not in named, dict.fromkeys([*alike, *known])):
            texts = [*given[:at], f"{other}={study.text(keyword.value)}", *given[at + 1 :]]
            cost = 0.1 if other in alike else 0.9
            yield with_these(texts, KEYWORD, cost, f"{keyword.arg} {other}", code=f"{keyword.arg}")
    count = len(call.args)
    for parameter in [p for p in parameters[count:] if p not in named] if count else ():
        texts = [*given[: count - 1], f"{parameter}={given[count - 1]}", *given[count:]]
        yield with_these(texts, UNNAMED, 1.2, parameter, code=given[count - 1])
    if call is study.failing and count > 2:
        yield with_these(given[:1], SURPLUS, 0.8, "surplus")
    if call is study.failing and count:
        for upto in {min(2, count), count} - {1}:
            texts = [f"[{', '.join(given[:upto])}]", *given[upto:]]
            yield with_these(texts, PACKED, 0.3, "pack", what="one by one")
        if not isinstance(call.args[0], ast.Starred):
            texts = [f"*({given[0]})", *given[1:]]
            yield with_these(texts, PACKED, 0.3, "unpack", what="all in one list")


def swaps(study: Study, node: Any) -> Iterator[Change]:
    items = node.args if isinstance(node, ast.Call) else node.elts
    if study.has_run(node) and len(items) <= 5:
        for one, other in combinations(items, 2):
            first, second = study.text(one), study.text(other)
            splices = (*study.span(one), second), (*study.span(other), first)
            cost = 1.2 if study.sort(one) == study.sort(other) else 2.2
            words = {"code": first, "other": second}
            yield Change(ORDER, cost, splices, (node,), words, (first, second))


FAMILIES = [
    (ast.Name | ast.Attribute, brackets),
    (ast.Call | ast.Subscript, wrong_brackets),
    (ast.Call, arguments),
    (ast.Call | ast.Tuple | ast.List, swaps),
]
