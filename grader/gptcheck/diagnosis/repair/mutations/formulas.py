"""Slips in a formula: its operators, its numbers, its terms and where its brackets close."""

import ast
from collections.abc import Iterator
from typing import Any

import torch

from gptcheck.diagnosis.program.inspection import UNKNOWN, Study
from gptcheck.diagnosis.program.vocabulary import last_name
from gptcheck.diagnosis.repair.mutations.arguments import ORDER
from gptcheck.diagnosis.repair.patches import Change, Mutation, rewrite

OPERATOR = Mutation("wrong-operator", "`{sign}` is the wrong operator in `{code}`.")
COMPARISON = Mutation("wrong-comparison", "`{code}` makes the wrong test: {what}.")
FALSY = Mutation(
    "zero-is-false",
    "The test of `{code}` takes 0, or an empty value, for None. Test for None itself.",
)
GROUPING = Mutation(
    "misplaced-bracket", "`{code}` does its steps in the wrong order: look at its brackets."
)
NUMBER = Mutation("wrong-number", "`{number}` is the wrong number in `{code}`.")
AXIS = Mutation("wrong-axis", "`{code}` works along the wrong axis.")
SIZE = Mutation("wrong-axis", "`{code}` is the size of the wrong axis.")
SWITCH = Mutation("wrong-switch", "`{code}` is set the wrong way.")
OFF_BY_ONE = Mutation("off-by-one", "`{code}` is off by one.")
SIGN = Mutation("wrong-sign", "`{code}` is the wrong way round: {what}.")
EXTRA_TERM = Mutation("term-needless", "`{code}` does not belong in `{whole}`.")
NO_TERM = Mutation("term-missing", "`{code}` lacks {what}.")
SLICE = Mutation("wrong-slice", "`{code}` takes the wrong part: look at {what}.")
SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.BitXor: "^", ast.BitAnd: "&", ast.BitOr: "|",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip
INSTEAD = {
    "+": "- *", "-": "+", "*": "/ @ + **", "/": "// *", "//": "/ * %", "%": "//", "**": "*",
    "@": "*", "^": "**", "&": "|", "|": "&",
}  # fmt: skip
OPPOSITES = {
    "<": "> >=", "<=": "> >=", ">": "< <=", ">=": "< <=", "==": "!=", "!=": "==", "is": "is_not",
    "is not": "is", "in": "not_in", "not in": "in",
}  # fmt: skip
NEIGHBOURS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "is": "==", "==": "is"}
TERMS = {"+": "a term", "-": "a term", "*": "a factor", "/": "a divisor", "//": "a divisor"}
TAKES_AN_AXIS = ["size", "shape", "transpose", "permute", "unsqueeze", "squeeze", "flatten"]
NUMERIC = ("tensor", "int", "float")


def _is_reached(study: Study, node: ast.AST) -> bool:
    return study.value(node) is not UNKNOWN or node is study.failing


def operators(study: Study, node: ast.BinOp) -> Iterator[Change]:
    sign = SIGNS.get(type(node.op), "")
    if not (sign and _is_reached(study, node)):
        return
    left, right = study.text(node.left), study.text(node.right)
    for other in INSTEAD[sign].split():
        if other != "**" or sign == "^" or isinstance(node.right, ast.Constant):
            new, habit = f"({left}) {other} ({right})", sign + other
            cost = 0.4 if other == "//" or sign == "^" else 1.2
            yield rewrite(study, node, new, OPERATOR, cost, sign=sign, habit=habit)
    if sign in ("-", "/", "//", "@", "**") or study.sort(node) not in NUMERIC:
        yield rewrite(study, node, f"({right}) {sign} ({left})", ORDER, 1.3, code=left, other=right)
    if right == "1" and sign in "+-":
        yield rewrite(study, node, left, OFF_BY_ONE, 0.8)
    whole = study.text(node)
    yield rewrite(study, node, left, EXTRA_TERM, 1.5, code=f"{sign} {right}", whole=whole)
    yield rewrite(study, node, right, EXTRA_TERM, 1.6, code=f"{left} {sign}", whole=whole)
    for new in _regrouped(study, node, left, sign, right):
        yield rewrite(study, node, new, GROUPING, 1)


def _regrouped(study: Study, node: ast.BinOp, left: str, sign: str, right: str) -> Iterator[str]:
    if isinstance(inner := node.left, ast.BinOp):
        first, between, second = _pieces(study, inner)
        yield f"({first}) {between} (({second}) {sign} ({right}))"
        yield f"(({first}) {sign} ({right})) {between} ({second})"
        if isinstance(inner.right, ast.BinOp):  # As in `x / d ** 1/2`.
            last = inner.right.right
            yield within(study, inner, last, f"({study.text(last)}) {sign} ({right})")
    if isinstance(inner := node.right, ast.BinOp):
        first, between, second = _pieces(study, inner)
        yield f"(({left}) {sign} ({first})) {between} ({second})"
        yield f"(({left}) {sign} ({second})) {between} ({first})"
    for call, form in [
        (node.left, f"({{}}) {sign} ({right})"),
        (node.right, f"({left}) {sign} ({{}})"),
    ]:
        for operand in operands(study, call) if isinstance(call, ast.Call) else ():
            yield within(study, call, operand, form.replace("{}", study.text(operand)))


def _pieces(study: Study, node: ast.BinOp) -> tuple[str, str, str]:
    return study.text(node.left), SIGNS.get(type(node.op), ""), study.text(node.right)


def operands(study: Study, call: ast.Call) -> list[ast.expr]:
    """What a call works on: its first argument, or the tensor whose method it is."""
    owner = getattr(call.func, "value", None)
    return [owner] if owner and study.sort(owner) == "tensor" else call.args[:1]


def within(study: Study, outer: ast.AST, inner: ast.AST, new: str) -> str:
    """The text of a node, with that of a node inside it replaced."""
    (start, end), (first, last) = study.span(outer), study.span(inner)
    return f"{study.listing.text[start:first]}({new}){study.listing.text[last:end]}"


def closed_late(study: Study, call: ast.Call) -> Iterator[Change]:
    """A call takes in a term that should stay outside it, or two calls are nested the wrong way."""
    for inner in operands(study, call) if _is_reached(study, call) else ():
        if isinstance(inner, ast.BinOp):
            left, sign, right = _pieces(study, inner)
            for new in (
                f"{within(study, call, inner, left)} {sign} ({right})",
                f"({left}) {sign} {within(study, call, inner, right)}",
            ):
                yield rewrite(study, call, new, GROUPING, 1.2)
        for core in operands(study, inner) if isinstance(inner, ast.Call) else ():
            new = within(study, inner, core, within(study, call, inner, study.text(core)))
            yield rewrite(study, call, new, GROUPING, 1.3)


def choice_too_wide(study: Study, node: ast.IfExp) -> Iterator[Change]:
    """`a + b if c else d` chooses between the whole sum and d."""
    if isinstance(node.body, ast.BinOp):
        left, sign, right = _pieces(study, node.body)
        choice = f"({right}) if {study.text(node.test)} else {study.text(node.orelse)}"
        yield rewrite(study, node, f"({left}) {sign} ({choice})", GROUPING, 0.5)


def assignment_too_wide(study: Study, node: ast.NamedExpr) -> Iterator[Change]:
    """`a := b > c` keeps the result of the comparison."""
    if isinstance(node.value, ast.Compare):
        left = node.value.left
        new = within(study, node.value, left, f"{node.target.id} := {study.text(left)}")
        yield rewrite(study, node, new, GROUPING, 0.5)


def comparisons(study: Study, node: ast.Compare) -> Iterator[Change]:
    if len(node.ops) == 1 and _is_reached(study, node):
        sign = SIGNS[type(node.ops[0])]
        options = [
            (each, "it is the opposite of what is needed") for each in OPPOSITES[sign].split()
        ]
        options += [(NEIGHBOURS.get(sign, sign), "think of the case in which both sides are equal")]
        left, right = study.text(node.left), study.text(node.comparators[0])
        for other, what in options:
            new = f"({left}) {other.replace('_', ' ')} ({right})"
            yield rewrite(study, node, new, COMPARISON, 0.9, what=what)


def conditions(study: Study, node: Any) -> Iterator[Change]:
    if isinstance(node, ast.BoolOp):
        texts = [f"({study.text(each)})" for each in node.values]
        word, other = ("and", "or") if isinstance(node.op, ast.And) else ("or", "and")
        for sign in (other, "&" if word == "and" else "|"):
            yield rewrite(study, node, f" {sign} ".join(texts), OPERATOR, 1.3, sign=word)
        for at, text in enumerate(texts):
            rest = f" {word} ".join(texts[:at] + texts[at + 1 :])
            yield rewrite(
                study, node, rest, EXTRA_TERM, 1.6, code=text[1:-1], whole=study.text(node)
            )
    for test in node.values if isinstance(node, ast.BoolOp) else [node.test]:
        is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
        subject = test.operand if isinstance(test, ast.UnaryOp) and is_negated else test
        if study.value(subject) is not UNKNOWN and study.sort(subject) != "bool":
            new = f"({study.text(subject)}) is {'' if is_negated else 'not '}None"
            yield rewrite(study, test, new, FALSY, 0.3, code=study.text(subject), habit="None")


def signs(study: Study, node: Any) -> Iterator[Change]:
    value, old = study.value(node), study.text(node)
    is_mask = isinstance(value, torch.Tensor) and value.dtype == torch.bool
    what = "True stands where False should" if is_mask or type(value) is bool else "its sign"
    if isinstance(node, ast.UnaryOp):
        if _is_reached(study, node) and not isinstance(node.operand, ast.Constant):
            yield rewrite(study, node, study.text(node.operand), SIGN, 1, what=what)
            yield rewrite(
                study,
                node,
                f"~({study.text(node.operand)})",
                OPERATOR,
                1.5,
                sign=old.split()[0][:1].replace("n", "not"),
            )
    elif is_mask and not isinstance(study.parents[node], ast.UnaryOp):
        yield rewrite(study, node, f"~({old})", SIGN, 1, what=what)
    elif study.sort(node) in NUMERIC and not isinstance(node, ast.Constant):
        is_whole = isinstance(study.parents[node], ast.Return | ast.Slice)
        yield rewrite(study, node, f"-({old})", SIGN, 1.2 if is_whole else 3, what=what)


def numbers(study: Study, node: Any) -> Iterator[Change]:
    value, parent = study.value(node), study.parents[node]
    is_negative = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
    if isinstance(parent, ast.UnaryOp) or not (is_negative or isinstance(node, ast.Constant)):
        return
    holder = study.around(parent, ast.expr) or study.around(parent, ast.stmt)
    if isinstance(holder, ast.Slice | ast.Tuple):
        holder = study.around(study.parents[holder], ast.Subscript | ast.Call) or holder
    words = {"code": study.text(holder), "number": study.text(node)}
    if isinstance(value, bool):
        code = study.text(parent if isinstance(parent, ast.keyword) else holder)
        yield rewrite(study, node, str(not value), SWITCH, 1, code=code)
    elif isinstance(value, int | float):
        owner = last_name(getattr(holder, "func", None) or getattr(holder, "value", holder))
        is_axis = getattr(parent, "arg", "") in ("dim", "axis", "dims", "dim1", "dim2")
        is_reduction = isinstance(parent, ast.Call) and "dim" in "".join(
            study.vocabulary.keywords.get(owner, "")
        )
        if is_axis or ((owner in TAKES_AN_AXIS or is_reduction) and -4 < value < 4):
            slip = SIZE if owner in ("size", "shape") else AXIS
            for other in {-1, -2, 0, 1, 2, 3, -3} - {value}:
                yield rewrite(study, node, str(other), slip, 0.6 + abs(other + 0.5) / 5, **words)
            return
        options = dict.fromkeys(study.vocabulary.numbers, 1.6) | {-value: 1.3, "-math.inf": 2.5}
        options |= {value + 1: 1.1, value - 1: 1.1, -1: 1.4} if isinstance(value, int) else {}
        for number, cost in options.items():
            if number != value:
                yield rewrite(study, node, str(number), NUMBER, cost, **words)


def terms(study: Study, node: Any) -> Iterator[Change]:
    """A term or a factor that is left out: one of the reference's, or one that is at hand."""
    value, sort, old = study.value(node), study.sort(node), study.text(node)
    parent = study.parents[node]
    if (
        sort not in NUMERIC
        or isinstance(node, ast.Constant)
        or isinstance(parent, ast.Attribute)
        and sort != "tensor"
    ):
        return
    is_whole = isinstance(parent, ast.Assign | ast.Return | ast.AugAssign)
    cost = 0 if is_whole else 0.9
    if sort == "int" or (sort == "tensor" and not value.is_floating_point()):
        for sign in "+-":
            yield rewrite(study, node, f"({old}) {sign} 1", OFF_BY_ONE, 1.6)
    unused = study.unused(node)
    for name, other in study.things(node).items():
        other_sort = type(other).__name__.lower().replace("parameter", "tensor")
        if other_sort in NUMERIC and (sort == "tensor" or other_sort != "tensor"):
            is_a_shortcut = (
                other_sort == "tensor"
                and "." not in name
                and other.shape == getattr(value, "shape", 0)
            )
            for sign in ("+", "*", "-", "/" if sort != "int" else "//"):
                is_likely = name in unused or (is_a_shortcut and sign == "+") or sort == "int"
                if not is_likely:  # Some such product can mimic a cure, and explains nothing.
                    continue
                more = 1.7 + 0.5 * (sign in "-//")
                what = TERMS[sign] + (f": `{name}` is never used" if name in unused else "")
                yield rewrite(
                    study,
                    node,
                    f"({old}) {sign} {name}",
                    NO_TERM,
                    cost + more,
                    what=what,
                    habit=sign + name,
                )
    known = {*study.things(node), "math", "torch"}
    for kind, term in [*study.vocabulary.terms, (ast.Mult, "2"), (ast.FloorDiv, "2")]:
        names = {n.id for n in ast.walk(ast.parse(term)) if isinstance(n, ast.Name)}
        if names <= known and SIGNS[kind] in (*TERMS, "**") and term != "1":
            what = TERMS.get(SIGNS[kind], "a power")
            yield rewrite(
                study, node, f"({old}) {SIGNS[kind]} ({term})", NO_TERM, cost + 1.8, what=what
            )


def slices(study: Study, node: ast.Subscript) -> Iterator[Change]:
    if not (study.has_run(node) and study.sort(node.value) in ("tensor", "sequence")):
        return
    items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    texts = [study.text(item) for item in items]

    def with_these(new: list[str], what: str, cost: float) -> Change:
        change = f"{study.text(node.value)}[{', '.join(new)}]"
        splice = (
            *study.span(node),
            f"({study.text(node.value)})" + change.removeprefix(study.text(node.value)),
        )
        return Change(
            SLICE,
            cost,
            (splice,),
            (node,),
            {"code": study.text(node), "what": what},
            what + str(len(new)) + new[0],
        )

    if study.sort(node.value) == "tensor":
        for new in (
            [":", *texts],
            ["...", *texts],
            texts[1:],
            ["...", texts[-1]],
            texts[:-1],
            [*texts, ":"],
        ):
            if {*new} - {":", "..."}:
                yield with_these(new, "which axis is indexed", 1.2)
    for at, item in enumerate(items):
        options = {f"{texts[at]}:": 1.6} | ({":": 2.0} if len(items) > 1 else {})
        if isinstance(item, ast.Slice):
            low, high, step = (
                study.text(e) if e else "" for e in (item.lower, item.upper, item.step)
            )
            options = {
                f"{high}:{low}": 1.3,
                f"-({high}):": 1.2,
                f":{high}": 1.8,
                f"{low}:": 1.8,
                low: 1.6,
            }
            options |= {f"{low}:({low}) + ({high})": 1.3, f"1:{high}": 2, f"{low}:-1": 2, "-1": 2}
            options = {} if step else options
        for text, cost in options.items():
            if text and "()" not in text:
                yield with_these(
                    [*texts[:at], text, *texts[at + 1 :]], "where it starts and ends", cost
                )


FAMILIES = [
    (ast.BinOp, operators),
    (ast.Call, closed_late),
    (ast.IfExp, choice_too_wide),
    (ast.NamedExpr, assignment_too_wide),
    (ast.Compare, comparisons),
    (ast.BoolOp | ast.If | ast.IfExp | ast.While, conditions),
    (ast.expr, signs),
    (ast.Constant | ast.UnaryOp, numbers),
    (ast.expr, terms),
    (ast.Subscript, slices),
]
