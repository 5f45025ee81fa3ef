"""Whole lines: missing, needless or out of place. And slips in how a class is written."""

import ast
import textwrap
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from gptcheck.diagnosis.program.inspection import Study
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.vocabulary import last_name
from gptcheck.diagnosis.repair.patches import Change, Mutation, rewrite

NEEDLESS = Mutation("line-needless", "`{code}` should not be there at all.")
MISSING = Mutation("line-missing", "A line is missing near here: {what}.")
ORDER = Mutation("line-out-of-order", "`{code}` runs too {what}.")
INSIDE = Mutation("line-inside-block", "`{code}` is inside the {what}, and belongs outside it.")
OUTSIDE = Mutation("line-outside-block", "`{code}` is outside the {what}, and belongs inside it.")
CONDITION = Mutation("needless-condition", "The test `{code}` does harm: {what}.")
ELIF = Mutation(
    "needless-else", "An `elif` is skipped whenever the test above it holds. Both may apply."
)
OVERWRITES = Mutation(
    "sum-overwritten", "`{code}` is overwritten here, where it should be added to."
)
NO_RETURN = Mutation(
    "returns-none", "`{code}` is worked out, but never returned.", is_mechanical=True
)
RETURNED = Mutation("wrong-result", "`{code}` is not all that the docstring asks for, or is more.")
COMMA = Mutation(
    "stray-comma", "The comma after `{code}` makes it a tuple of one.", is_mechanical=True
)
NO_SELF = Mutation(
    "self-missing", "`{code}` lacks `self` as its first argument.", is_mechanical=True
)
STRAY_SELF = Mutation(
    "self-in-function", "`{code}` is a plain function, so it has no `self`.", is_mechanical=True
)
METHOD = Mutation(
    "misspelt-name",
    "Nothing runs a method named `{code}`. A module is made by `__init__`, and run by `forward`.",
    is_mechanical=True,
)
STALE = Mutation(
    "value-stale", "`{code}` is set once, and is out of date when it is read again later."
)
SHARED = Mutation(
    "not-a-copy", "`{code}` makes no copy, so a later change in place reaches the original too."
)
INDENTED = Mutation(
    "method-misplaced", "`{code}` is indented inside another method.", is_mechanical=True
)
VIEWS = {"detach", "flatten", "view", "reshape", "contiguous", "float", "double", "ravel"}
BLOCKS = {ast.For: "loop", ast.While: "loop", ast.If: "`if`", ast.With: "`with` block"}


def _siblings(study: Study, node: ast.stmt) -> list[ast.stmt]:
    parent = study.parents[node]
    bodies = (getattr(parent, name, []) for name in ("body", "orelse", "finalbody"))
    return [each for each in next(b for b in bodies if node in b) if each in study.parents]


def _source(study: Study, node: Any, column: int) -> str:
    lines = "\n".join(study.lines[node.lineno - 1 : node.end_lineno])
    return textwrap.indent(textwrap.dedent(lines), " " * column)


def _before(study: Study, node: Any, text: str) -> Splice:
    return study.offsets[node.lineno - 1], study.offsets[node.lineno - 1], f"{text}\n"


def _after(study: Study, node: Any, text: str) -> Splice:
    return study.offsets[node.end_lineno] - 1, study.offsets[node.end_lineno] - 1, f"\n{text}"


def moves(study: Study, node: ast.stmt) -> Iterator[Change]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Pass):
        return
    parent, siblings = study.parents[node], _siblings(study, node)
    gone, at = (*study.span(node), "pass"), siblings.index(node)
    code = study.text(node).partition("\n")[0]

    def moved(put: Any, beside: Any, slip: Mutation, cost: float, what: str) -> Change:
        splice = put(study, beside, _source(study, node, beside.col_offset))
        return Change(slip, cost, (gone, splice), (node,), {"code": code, "what": what})

    if study.has_run(node):
        yield Change(NEEDLESS, 1.4, (gone,), (node,), {"code": code})
    for place, other in enumerate(siblings):
        cost = 1.3 + 0.25 * abs(place - at)
        if place < at and not isinstance(node, ast.Return):
            yield moved(_before, other, ORDER, cost, "late")
        elif place > at and not isinstance(other, ast.Return):
            yield moved(_after, other, ORDER, cost + 0.01, "early")
        if abs(place - at) <= 2 and place != at and type(other) in BLOCKS:
            body: list[ast.stmt] = other.body  # type: ignore[attr-defined]
            put, beside = (_after, body[-1]) if place < at else (_before, body[0])
            yield moved(put, beside, OUTSIDE, cost - 0.7, BLOCKS[type(other)])
    if type(parent) in BLOCKS:
        yield moved(
            _after, parent, INSIDE, 0.4 if node is siblings[-1] else 2, BLOCKS[type(parent)]
        )
        yield moved(_before, parent, INSIDE, 1 if node is siblings[0] else 2, BLOCKS[type(parent)])


def branches(study: Study, node: ast.If | ast.IfExp) -> Iterator[Change]:
    for new, what in [
        ("True", "what it guards is always needed"),
        ("False", "what it guards is never needed"),
    ]:
        if study.has_run(node):
            yield rewrite(study, node.test, new, CONDITION, 1.3, what=what)
    if study.text(node).startswith("elif"):
        start = study.span(node)[0]
        yield Change(ELIF, 0.5, ((start, start + 2, ""),), (node,))


def missing_lines(study: Study, function: ast.FunctionDef) -> Iterator[Change]:
    """Lines of the reference that are there for their effect, and that the answer lacks."""
    inside = [
        n
        for n in study.nodes
        if isinstance(n, ast.stmt)
        and n is not function
        and study.around(study.parents[n], ast.FunctionDef) is function
    ]
    own = "".join(study.text(function).split())
    for line in study.vocabulary.statements["__init__" if function.name == "__init__" else ""]:
        (node,) = ast.parse(line).body
        subject = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.value.func)  # type: ignore[attr-defined]
        if subject + ("=" if isinstance(node, ast.Assign) else "(") in own:
            continue
        what = f"`{subject}` is never {'set' if isinstance(node, ast.Assign) else 'called'}"
        is_first = subject.startswith("super")
        for other in inside[:1] if is_first else reversed(inside):
            put = _before if is_first or isinstance(other, ast.Return) else _after
            splice = put(study, other, " " * other.col_offset + line)
            yield Change(
                MISSING,
                0.5 if other is inside[-1] or is_first else 1.2,
                (splice,),
                (other,),
                {"what": what},
            )
    for node in inside:
        given = {argument.arg for argument in function.args.args}
        target = getattr(getattr(node, "targets", [None])[0], "value", None)
        if isinstance(target, ast.Name) and target.id in given - {"self"}:
            new = f"{' ' * node.col_offset}{target.id} = {target.id}.clone()"
            what = f"`{target.id}` is changed without being copied first"
            yield Change(
                MISSING,
                0.8,
                (
                    _before(
                        study, inside[0], new.strip().rjust(len(new.strip()) + inside[0].col_offset)
                    ),
                ),
                (node,),
                {"what": what},
            )


def assignments(study: Study, node: ast.Assign) -> Iterator[Change]:
    target, value = study.text(node.targets[0]), node.value
    if isinstance(value, ast.Tuple) and len(value.elts) == 1:
        only = study.text(value.elts[0])
        yield rewrite(study, value, only, COMMA, -2, code=only, habit="comma")
    if isinstance(value, ast.Name) and study.has_run(node):
        yield from _refreshes(study, node, value.id)
    for item in getattr(value, "elts", [value]):
        if study.sort(item) == "tensor" and _is_a_view(item) and _is_changed_later(study, node):
            yield rewrite(study, item, f"{study.text(item)}.clone()", SHARED, -1, habit="copy")
    if study.has_run(node) and target in study.things(node):
        new = f"{target} = {target} + ({study.text(value)})"
        yield rewrite(study, node, new, OVERWRITES, 1.5, code=target, habit="sum")


def _is_a_view(value: Any) -> bool:
    if isinstance(value, ast.Call) and last_name(value.func) in VIEWS:
        return _is_a_view(getattr(value.func, "value", None))
    if isinstance(value, ast.Subscript | ast.Attribute):
        return _is_a_view(value.value)
    return isinstance(value, ast.Name)


def _is_changed_later(study: Study, node: ast.Assign) -> bool:
    """Itself, or the tensor that it is a part of."""
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    updated = [(n.lineno, last_name(n.target)) for n in study.nodes if isinstance(n, ast.AugAssign)]
    return any(line > node.lineno and name in names for line, name in (*study.changes, *updated))


def _refreshes(study: Study, node: ast.Assign, source: str) -> Iterator[Change]:
    """A second name for a value, given again after some later line has made a newer one."""
    target, siblings = study.text(node.targets[0]), _siblings(study, node)
    for earlier, later in pairwise(siblings[siblings.index(node) + 1 :]):
        newest = getattr(earlier, "targets", [getattr(earlier, "target", None)])[0]
        if isinstance(newest, ast.Name) and newest.id != target:
            splice = _before(study, later, f"{' ' * later.col_offset}{target} = {newest.id}")
            cost = 1.2 if newest.id == source else 1.4
            yield Change(STALE, cost, (splice,), (node, later), {"code": target})


def returns(study: Study, node: Any) -> Iterator[Change]:
    if isinstance(node, ast.Return) and node.value and study.has_run(node):
        old = study.text(node.value)
        for item in getattr(node.value, "elts", []):
            yield rewrite(study, node.value, study.text(item), RETURNED, 1)
        for name in [] if isinstance(node.value, ast.Tuple) else study.variables(node):
            yield rewrite(study, node.value, f"{old}, {name}", RETURNED, 2)
            yield rewrite(study, node.value, f"{name}, {old}", RETURNED, 2.4)
    elif isinstance(node, ast.FunctionDef) and not isinstance(last := node.body[-1], ast.Return):
        if node.name == "__init__":
            return
        for end in _ends(last):
            if isinstance(end, ast.Expr):
                yield rewrite(study, end, f"return {study.text(end)}", NO_RETURN, -1)
        for name in reversed(study.variables(last)):
            splice = _after(study, last, f"{' ' * last.col_offset}return {name}")
            yield Change(NO_RETURN, 0.5, (splice,), (_ends(last)[-1],), {"code": name})


def _ends(last: ast.stmt) -> list[ast.stmt]:
    """The statements on which a function ends, one for each branch."""
    if not isinstance(last, ast.If | ast.With):
        return [last]
    branches = [last.body, getattr(last, "orelse", [])]
    return [end for branch in branches if branch for end in _ends(branch[-1])]


def signatures(study: Study, node: ast.FunctionDef) -> Iterator[Change]:
    parent, start = study.parents[node], study.span(node)[0]
    opening = study.listing.text.index("(", start)
    first, words = [each.arg for each in node.args.args[:1]], {"code": node.name}
    if isinstance(parent, ast.ClassDef):
        defined = [getattr(member, "name", "") for member in parent.body]
        absent = [name for name in ("__init__", "forward") if name not in defined]
        for name in absent if node.name not in ("__init__", "forward") else ():
            cost = -2 if get_close_matches(node.name, [name], cutoff=0.5) else 0
            yield Change(METHOD, cost, ((start, opening, f"def {name}"),), (node,), words)
        if first != ["self"]:
            yield Change(NO_SELF, -2, ((opening, opening + 1, "(self, "),), (node,), words)
    elif first == ["self"] and isinstance(parent, ast.FunctionDef):
        lines = study.offsets[node.lineno - 1], study.span(node)[1]
        splice = (*lines, _source(study, node, parent.col_offset))
        yield Change(INDENTED, -2, (splice,), (node,), words)
    elif first == ["self"] and len(node.args.args) > 1:
        splice = (opening + 1, study.span(node.args.args[1])[0], "")
        yield Change(STRAY_SELF, -2, (splice,), (node,), words)


def stray_self(study: Study, node: ast.Attribute) -> Iterator[Change]:
    if last_name(node.value) == "self" and "self" not in study.variables(node):
        function = study.around(node, ast.FunctionDef)
        if function and not study.around(node, ast.ClassDef):
            for owner in ["", *(f"{name}." for name in study.variables(node))]:
                new = owner + node.attr
                yield rewrite(
                    study, node, new, STRAY_SELF, -1, code=function.name, habit=f"self{owner}"
                )


FAMILIES = [
    (ast.stmt, moves),
    (ast.If | ast.IfExp, branches),
    (ast.FunctionDef, missing_lines),
    (ast.Assign, assignments),
    (ast.Return | ast.FunctionDef, returns),
    (ast.FunctionDef, signatures),
    (ast.Attribute, stray_self),
]
