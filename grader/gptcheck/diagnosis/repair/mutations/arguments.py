"""Patches that change which arguments a call gets, and in what order."""

import ast
import inspect
from collections.abc import Hashable, Iterator
from difflib import get_close_matches
from itertools import combinations
from typing import Any

from torch import nn

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, overwrite

ARGUMENT_MISSING = Mutation(
    "argument-missing", "`{code}` is not given {detail}, and needs it here.", Effect.ADDS
)
ARGUMENT_NEEDLESS = Mutation(
    "argument-needless", "`{called}` should not be given `{code}`.", Effect.REMOVES
)
ONLY_FIRST_ARGUMENT = Mutation(
    "argument-needless", "`{called}` takes only the first of these arguments.", Effect.REMOVES
)
ARGUMENT_MISPLACED = Mutation(
    "argument-misplaced", "`{code}` lands in another of `{called}`'s arguments than is meant."
)
ARGUMENT_PACKING = Mutation(
    "argument-packing",
    "`{code}` gets its items {detail}, and takes them the other way.",
    is_mechanical=True,
)
WRONG_KEYWORD = Mutation(
    "wrong-keyword", "`{called}` has no argument `{code}`.", is_mechanical=True
)
WRONG_ORDER = Mutation(
    "wrong-order", "`{code}` and `{other}` are in each other's places.", can_compensate=True
)

# The keyword arguments that are often left out of a call of each function.
USUAL_KEYWORDS = {
    **dict.fromkeys(
        ["sum", "mean", "max", "amax", "argmax", "norm", "logsumexp"],
        ["dim=-1", "keepdim=True", "dim=-1, keepdim=True"],
    ),
    **dict.fromkeys(["var", "std"], ["correction=0", "dim=-1", "keepdim=True"]),
    **dict.fromkeys(["ones", "zeros", "full", "tensor"], ["dtype=torch.bool", "dtype=torch.long"]),
    **dict.fromkeys(["cat", "stack", "chunk", "split", "repeat_interleave"], ["dim=1", "dim=-1"]),
    "Linear": ["bias=False"],
    "triu": ["diagonal=1"],
    "tril": ["diagonal=-1"],
    "dropout": ["training=self.training"],
    "sort": ["descending=True", "reverse=True"],
    "argsort": ["descending=True"],
    "sorted": ["reverse=True"],
    "roll": ["dims=0"],
    "diagonal": ["dim1=-2, dim2=-1"],
}
HARMLESS_KEYWORDS = {"device", "strict"}  # The reference has them, but no result depends on them.
# torch's built-in functions have no signature to read their parameters from.
TORCH_PARAMETERS = ["dim", "keepdim", "dims", "diagonal", "descending", "bias", "p", "min"]
MAX_PARAMETERS_TO_FILL = 6  # With more, only a value with a similar name is tried for each.
MIN_KEYWORD_SIMILARITY = 0.5
MAX_ITEMS_TO_SWAP = 5


def change_arguments(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Add, remove, rename or repack the arguments of a call."""
    if program.value(call.func) is UNKNOWN or not program.text(call).endswith(")"):
        return
    site = CallSite(program, call)
    yield from _add_usual_keyword(site)
    yield from _fill_parameter(site)
    yield from _insert_positional(site)
    yield from _remove_argument(site)
    yield from _rename_keyword(site)
    yield from _name_last_positional(site)
    yield from _repack(site)


class CallSite:
    """One call: its arguments as text, and the parameters of the function that it calls."""

    def __init__(self, program: Program, call: ast.Call) -> None:
        self.program = program
        self.call = call
        self.name = last_name(call.func)
        self.raised = call is program.failing_node
        self.positional_count = len(call.args)
        self.keywords = [keyword.arg for keyword in call.keywords]
        self.arguments = [program.text(argument) for argument in (*call.args, *call.keywords)]
        if len(self.arguments) == 1 and call.args and isinstance(call.args[0], ast.GeneratorExp):
            self.arguments[0] = self.arguments[0][1:-1]  # Its brackets are the call's own.
        self.parameters = _list_parameters(program.value(call.func))
        later_parameters = self.parameters[self.positional_count :]
        self.unfilled = [name for name in later_parameters if name not in self.keywords]

    def patch(
        self,
        arguments: list[str],
        mutation: Mutation,
        *,
        prior: float,
        group: Hashable,
        detail: str = "",
        code: str = "",
    ) -> Patch:
        """Return a patch that gives the call these arguments."""
        program = self.program
        opening_bracket = program.source.text.index("(", program.span(self.call.func).end)
        splice = Splice(opening_bracket, program.span(self.call).end, f"({', '.join(arguments)})")
        called = self.name or program.text(self.call.func)
        quotes = {"code": code or called, "called": called}
        group = (self.name, group)
        return Patch(program, mutation, prior, (splice,), (self.call,), quotes, detail, group)


def _list_parameters(function: Any) -> list[str]:
    if isinstance(function, nn.Module):
        function = function.forward
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return []
    return [name for name in signature.parameters if name not in ("device", "dtype")]


def _add_usual_keyword(site: CallSite) -> Iterator[Patch]:
    references_keywords = site.program.vocabulary.keywords.get(site.name, [])
    for text in unique([*references_keywords, *USUAL_KEYWORDS.get(site.name, [])]):
        names = [keyword.partition("=")[0] for keyword in text.split(", ") if "=" in keyword]
        if not any(name in site.keywords or name in HARMLESS_KEYWORDS for name in names):
            detail = " and ".join(f"`{name}`" for name in names)
            arguments = [*site.arguments, text]
            yield site.patch(arguments, ARGUMENT_MISSING, prior=0.7, group=text, detail=detail)


def _fill_parameter(site: CallSite) -> Iterator[Patch]:
    """Pass each value in scope for each parameter that has been left at its default."""
    tries_every_value = site.raised or len(site.parameters) <= MAX_PARAMETERS_TO_FILL
    for parameter in site.unfilled:
        for name in site.program.scope(site.call):
            is_similar = parameter in name or name.rpartition(".")[2] in parameter
            if name != "self" and (is_similar or tries_every_value):
                text = f"{parameter}={name}"
                yield site.patch(
                    [*site.arguments, text],
                    ARGUMENT_MISSING,
                    prior=0.2 if is_similar else 2.2,
                    group=text,
                    detail=f"its `{parameter}`",
                )


def _insert_positional(site: CallSite) -> Iterator[Patch]:
    if not site.raised:
        return
    for index in range(site.positional_count + 1):
        for name in site.program.scope(site.call):
            if name not in site.arguments and "." not in name:
                arguments = [*site.arguments[:index], name, *site.arguments[index:]]
                detail = "one of its arguments"
                yield site.patch(arguments, ARGUMENT_MISSING, prior=1.8, group=name, detail=detail)


def _remove_argument(site: CallSite) -> Iterator[Patch]:
    is_constructor = not site.name.islower()
    for index, text in enumerate(site.arguments):
        others = site.arguments[:index] + site.arguments[index + 1 :]
        if others or site.raised or is_constructor:
            is_keyword = index >= site.positional_count
            prior = 1.2 if is_keyword or not others else 2
            yield site.patch(others, ARGUMENT_NEEDLESS, prior=prior, group=text, code=text)


def _rename_keyword(site: CallSite) -> Iterator[Patch]:
    if not site.raised:
        return
    known = [*site.parameters, *TORCH_PARAMETERS]
    for index, keyword in enumerate(site.call.keywords, start=site.positional_count):
        similar = get_close_matches(keyword.arg or "", known, cutoff=MIN_KEYWORD_SIMILARITY)
        for name in unique([*similar, *known]):
            if name not in site.keywords:
                arguments = list(site.arguments)
                arguments[index] = f"{name}={site.program.text(keyword.value)}"
                yield site.patch(
                    arguments,
                    WRONG_KEYWORD,
                    prior=0.1 if name in similar else 0.9,
                    group=(keyword.arg, name),
                    code=str(keyword.arg),
                )


def _name_last_positional(site: CallSite) -> Iterator[Patch]:
    """Give the last positional argument to a later parameter: `x.norm(-1)` -> `x.norm(dim=-1)`."""
    if site.positional_count == 0:
        return
    index = site.positional_count - 1
    text = site.arguments[index]
    for parameter in site.unfilled:
        arguments = list(site.arguments)
        arguments[index] = f"{parameter}={text}"
        yield site.patch(arguments, ARGUMENT_MISPLACED, prior=1.2, group=parameter, code=text)


def _repack(site: CallSite) -> Iterator[Patch]:
    """Keep only the first of many arguments, put arguments in a list, or unpack a list."""
    count = site.positional_count
    if not site.raised or count == 0:
        return
    first, *others = site.arguments
    if count > 2:
        yield site.patch([first], ONLY_FIRST_ARGUMENT, prior=0.8, group="first")
    if count > 1:
        for packed in unique([2, count]):  # The first two, as in `cat(a, b, -1)`, or all.
            arguments = [f"[{', '.join(site.arguments[:packed])}]", *site.arguments[packed:]]
            detail = "one by one"
            yield site.patch(arguments, ARGUMENT_PACKING, prior=0.3, group="pack", detail=detail)
    if not isinstance(site.call.args[0], ast.Starred):
        arguments = [f"*({first})", *others]
        detail = "all in one list"
        yield site.patch(arguments, ARGUMENT_PACKING, prior=0.3, group="unpack", detail=detail)


def swap_items(program: Program, node: ast.Call | ast.Tuple | ast.List) -> Iterator[Patch]:
    """Exchange two arguments of a call, or two items of a tuple or a list."""
    items = node.args if isinstance(node, ast.Call) else node.elts
    if not program.has_run(node) or len(items) > MAX_ITEMS_TO_SWAP:
        return
    for first, second in combinations(items, 2):
        first_text = program.text(first)
        second_text = program.text(second)
        yield Patch(
            program,
            WRONG_ORDER,
            prior=1.2 if program.kind(first) == program.kind(second) else 2.2,
            splices=(
                overwrite(program, first, second_text),
                overwrite(program, second, first_text),
            ),
            nodes=(node,),
            quotes={"code": first_text, "other": second_text},
            group=(first_text, second_text),
        )
