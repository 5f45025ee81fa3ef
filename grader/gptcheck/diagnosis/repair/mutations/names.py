"""The wrong name: of a variable, a part, a function or a stored entry."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from types import ModuleType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.program.inspection import UNKNOWN, Study, sort_of
from gptcheck.diagnosis.program.vocabulary import LIBRARIES, last_name
from gptcheck.diagnosis.repair.patches import Change, Mutation, rewrite

VARIABLE = Mutation(
    "wrong-variable", "`{code}` is the wrong value here. The right one is at hand, by another name."
)
PART = Mutation("wrong-part", "`{code}` is the wrong part or setting here. Another one is meant.")
SIZE = Mutation("wrong-size", "`{code}` is the wrong size here. Another axis or count is meant.")
GLOBAL = Mutation(
    "notebook-variable",
    "`{code}` is a variable from elsewhere in your notebook. Use what this call is given.",
    is_mechanical=True,
)
FIXED = Mutation(
    "fixed-number",
    "`{code}` is fixed here, but should follow from an argument, a setting or a size.",
)
SPELLING = Mutation(
    "misspelt-name", "`{code}` is not the name that is needed here.", is_mechanical=True
)
OWNER = Mutation(
    "owner-missing", "`{code}` lacks the name of what holds it, before a dot.", is_mechanical=True
)
NOT_OWNED = Mutation(
    "wrong-owner",
    "`{code}` looks in the wrong place: what stands before the dot.",
    is_mechanical=True,
)
FUNCTION = Mutation(
    "wrong-function", "`{code}` is the wrong operation here. A related one is needed."
)
FOREIGN = Mutation(
    "foreign-name",
    "`{code}` is another library's name for this. In torch it has a different one.",
    is_mechanical=True,
)
LIBRARY = Mutation("wrong-owner", "`{code}` is from the wrong library for what it is given.")
KEY = Mutation("wrong-key", "{code} names the wrong entry.")
TARGET = Mutation(
    "wrong-target", "The result is kept as `{code}`, which is not the name that later code reads."
)
FROM_ELSEWHERE = {
    "copy": "clone", "astype": "to", "concatenate": "cat", "expand_dims": "unsqueeze",
    "power": "pow", "array": "tensor", "reduce_mean": "mean", "reduce_sum": "sum",
    "Dense": "Linear", "take_along_axis": "take_along_dim", "identity": "eye",
    "add": "append", "push": "append",
}  # fmt: skip
# Functions that are taken for each other, in torch or on the way from another library.
RELATIVES = [
    family.split()
    for family in """
    sum mean cumsum logsumexp | max amax argmax min amin argmin | max maximum clamp | tril triu
    sin cos | sqrt rsqrt square exp | var std | cat stack | view reshape | exp log log2 log10
    repeat repeat_interleave expand tile | ones zeros randn empty eye | ones_like zeros_like
    tanh sigmoid erf tan | append extend | eval train | split chunk | any all | sort argsort
    squeeze unsqueeze | transpose permute | no_grad enable_grad | item tolist | range arange
    ModuleList Sequential | register_forward_hook register_forward_pre_hook | matmul mm bmm dot mul
    clone detach contiguous | Linear Embedding | bool float long int | size numel dim
    masked_fill masked_fill_ | Tensor tensor | Dropout Dropout1d | diag diagonal | min max sorted
    zip enumerate
    """.replace("\n", "|").split("|")
]


def _is_a_size(study: Study, node: ast.AST) -> bool:
    return bool(re.fullmatch(r"len\(.*\)|.*\.(shape\[.*\]|size\(.+\))", study.text(node)))


def _stand_ins(study: Study, node: ast.AST, value: Any) -> Iterator[tuple[str, float]]:
    """What could take a value's place, each with a cost."""
    for name, other in study.things(node).items():
        cost = 0.4 * name.count(".")
        if value is UNKNOWN:
            yield name, cost + 0.5
        elif isinstance(value, Tensor) and isinstance(other, Tensor):
            yield name, cost + 0.7 * (value.shape != other.shape) + (value.dtype != other.dtype)
        elif {sort_of(value), sort_of(other)} == {"int", "float"}:
            yield name, cost + 1.5
        elif sort_of(value) == sort_of(other) or value is None:
            yield name, cost + 0.8 * (type(value) is not type(other))
        if isinstance(other, Tensor) and sort_of(value) in ("int", "Unknown") and "." not in name:
            axes = {-1, *range(-other.dim(), -1)[-1:], *range(other.dim())[:2]}
            yield from ((f"{name}.shape[{axis}]", 1.0) for axis in sorted(axes) if other.dim())


def other_values(study: Study, node: Any) -> Iterator[Change]:
    value, old = study.value(node), study.text(node)
    is_size = isinstance(node, ast.Call | ast.Subscript) and _is_a_size(study, node)
    is_lost = node is study.failing and value is UNKNOWN
    if isinstance(node, ast.Call | ast.Subscript) and not is_size:
        return
    if (value is UNKNOWN and not is_lost) or isinstance(value, ModuleType | type | str):
        return
    if old == "self" or (callable(value) and old not in study.things(node)):
        return
    is_global = isinstance(node, ast.Name) and node.id not in study.variables(node)
    slip, cost = (PART if "." in old else VARIABLE), 1.0
    if isinstance(node, ast.Constant):
        slip, cost = FIXED, 1.1 if type(value) is bool else 2.6 if value in (0, 1, 2, None) else 0.6
    elif is_lost:
        slip = SPELLING
    elif is_size:
        slip = SIZE
    elif is_global:
        slip, cost = GLOBAL, 0
    shaping = last_name(getattr(study.parents[node], "func", node)) in ("view", "reshape")
    if shaping and type(value) is int and not isinstance(node, ast.Constant):
        yield rewrite(study, node, "-1", SIZE, 0.9)
    for name, more in _stand_ins(study, node, value):
        if name != old and name != "self":
            if name.endswith(f".{old}"):
                yield rewrite(study, node, name, GLOBAL if slip is GLOBAL else OWNER, 0)
            elif is_lost and name.rpartition(".")[2] == last_name(node):
                yield rewrite(study, node, name, NOT_OWNED, 0)
            else:
                is_alike = is_lost and bool(get_close_matches(old, [name], cutoff=0.75))
                is_alike = is_alike or (is_size and old == f"len({name.partition('.shape')[0]})")
                yield rewrite(study, node, name, slip, cost + more - bool(is_alike))


def lost_names(study: Study, node: Any) -> Iterator[Change]:
    """A name that does not exist, where a library or the object itself has one like it."""
    if node is not study.failing:
        return
    name, namespace = last_name(node), study.listing.namespace
    if isinstance(node, ast.Name):
        owner, known = "", [*study.vocabulary.functions, "True", "False", "None", "len"]
    else:
        owner, known = f"{study.text(node.value)}.", dir(study.value(node.value))
    for library in filter(namespace.__contains__, LIBRARIES):
        is_a_method = owner and not isinstance(study.value(node.value), ModuleType)
        if hasattr(namespace[library], name) and not is_a_method:
            yield rewrite(study, node, f"{library}.{name}", NOT_OWNED if owner else OWNER, 0)
    alike = get_close_matches(name, known, n=4, cutoff=0.6)
    if name in FROM_ELSEWHERE and owner:
        yield rewrite(study, node, owner + FROM_ELSEWHERE[name], FOREIGN, -0.5, code=name)
    used = [each for each in known if each in study.vocabulary.words or not owner]
    for rank, other in enumerate(dict.fromkeys([*alike, *used][:30])):
        slip = SPELLING if other in alike else FUNCTION if _is_called(study, node) else PART
        cost = min(0.2 * rank, 1.5) if other in alike else 1.2
        yield rewrite(study, node, owner + other, slip, cost, code=name)


def _is_called(study: Study, node: ast.AST) -> bool:
    return getattr(study.parents[node], "func", None) is node


def other_functions(study: Study, call: ast.Call) -> Iterator[Change]:
    node, old = call.func, study.text(call.func)
    name = last_name(node)
    if not name or study.value(node) is UNKNOWN:
        return
    owner = study.value(getattr(node, "value", None))
    for other in {each: 0 for family in RELATIVES if name in family for each in family}:
        if other != name and (owner is UNKNOWN or hasattr(owner, other)):
            is_usual = other in study.vocabulary.words or {name, other} == {"sum", "mean"}
            cost = 0.8 if is_usual else 2
            new = old.removesuffix(name) + other
            yield rewrite(study, node, new, FUNCTION, cost, code=name, habit=f"{name} {other}")
    if isinstance(owner, ModuleType):
        if hasattr(owner, name.capitalize()) and name.islower():
            new = old.removesuffix(name) + name.capitalize()
            yield rewrite(study, node, new, SPELLING, 0, code=name)
        for library in filter(study.listing.namespace.__contains__, LIBRARIES):
            if hasattr(study.listing.namespace[library], name):
                yield rewrite(study, node, f"{library}.{name}", LIBRARY, 1)
    is_free = owner is UNKNOWN or isinstance(owner, ModuleType)
    if is_free and old not in (*study.vocabulary.functions, "super", "range", "len"):
        for other in study.vocabulary.functions:
            is_as_large = name[0].isupper() == other.rpartition(".")[2][0].isupper()
            if is_as_large and f"{other}(" not in study.listing.text:
                yield rewrite(study, node, other, FUNCTION, 1.6)


def passed_functions(study: Study, node: Any) -> Iterator[Change]:
    """A function that is handed on, where the reference hands on another."""
    value = study.value(node)
    if callable(value) and isinstance(study.parents[node], ast.Call | ast.keyword | ast.Assign):
        for other in [] if _is_called(study, node) else study.vocabulary.passed:
            yield rewrite(study, node, other, FUNCTION, 1)


def other_keys(study: Study, node: Any) -> Iterator[Change]:
    """Text that names an entry, with one of its words exchanged for one that is in use."""
    if not isinstance(study.value(node), str):
        return
    old = study.text(node)
    known = {w: 0 for text in study.vocabulary.texts for w in re.findall(r"[A-Za-z_]\w*", text)}
    for word in list(re.finditer(r"(?<![{\w])[A-Za-z_]\w*(?![\w}]|['\"].)", old)):
        for other in filter(word[0].__ne__, known):
            new = old[: word.start()] + other + old[word.end() :]
            is_alike = get_close_matches(word[0], [other], cutoff=0.6)
            cost = 2.6 - 1.2 * (word[0] not in known) - bool(is_alike)
            yield rewrite(study, node, new, KEY, cost, habit=f"{word[0]} {other}")


def other_targets(study: Study, node: ast.Assign) -> Iterator[Change]:
    """What is assigned to, and for an attribute every use of it."""
    target, value = node.targets[0], study.value(node.value)
    old = study.text(target)
    if value is UNKNOWN or not isinstance(target, ast.Name | ast.Attribute):
        return
    others = [n for n, other in study.things(node).items() if sort_of(other) == sort_of(value)]
    for name in filter(old.__ne__, others):
        if name.count(".") == old.count("."):
            yield rewrite(study, target, name, TARGET, 2)
    if isinstance(target, ast.Name) and f"self.{old}" in study.listing.text:
        yield rewrite(study, target, f"self.{old}", OWNER, 0, habit="self.")
    parts = [f"self.{n}" for n in study.vocabulary.parts if f"self.{n} " not in study.listing.text]
    for name in parts if old.startswith("self.") and old[5:] not in study.vocabulary.parts else ():
        uses = [n for n in study.nodes if isinstance(n, ast.Attribute) and study.text(n) == old]
        splices = tuple((*study.span(use), name) for use in uses)
        yield Change(SPELLING, 0.5, splices, (target,), {"code": old})


def discarded(study: Study, node: ast.Name) -> Iterator[Change]:
    if node.id == "_" and isinstance(node.ctx, ast.Store) and study.has_run(node):
        for name in study.things(node):
            if name.isidentifier() and name != "self":
                yield rewrite(study, node, name, TARGET, 0.8)


FAMILIES = [
    (ast.Name, discarded),
    (ast.Name | ast.Attribute | ast.Constant | ast.Call | ast.Subscript, other_values),
    (ast.Name | ast.Attribute, lost_names),
    (ast.Name | ast.Attribute, passed_functions),
    (ast.Call, other_functions),
    (ast.Constant | ast.JoinedStr, other_keys),
    (ast.Assign, other_targets),
]
