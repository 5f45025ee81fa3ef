"""Patches that change which arguments a call gets."""

import ast
import inspect
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.repair.mutations.calls.call_site import CallSite, state_parameters
from gptcheck.diagnosis.repair.mutations.wording.describing import join_sentences
from gptcheck.diagnosis.repair.mutations.wording.glossary import (
    KEYWORDS,
    choose_glossary,
    explain_call,
)
from gptcheck.diagnosis.repair.patches import Effect, Mutation, Patch, Wording

ARGUMENT_MISSING = Mutation(
    "argument-missing",
    "You call `{called}` without an argument that it needs here. {detail}",
    Effect.ADDS,
)
ARGUMENT_NEEDLESS = Mutation(
    "argument-needless",
    "You pass `{code}` to `{called}`, and this call should not have that argument. {detail}",
    Effect.REMOVES,
)
SELF_PASSED = Mutation(
    "argument-needless",
    "You pass `self` to `{called}` yourself. When a method is called with a dot, Python passes "
    "`self` for you, so here it arrives twice.",
    Effect.REMOVES,
    is_mechanical=True,
)
ONLY_FIRST_ARGUMENT = Mutation(
    "argument-needless",
    "You pass several arguments to `{called}`, and this call needs only the first of them. Look "
    "at which arguments it takes. A layer gets its settings once, when it is made, and not each "
    "time that it is called.",
    Effect.REMOVES,
)
ARGUMENT_MISPLACED = Mutation(
    "argument-misplaced",
    "You pass `{code}` by its position, so `{called}` takes it as {detail}. An argument that is "
    "passed with its name goes to the parameter of that name, wherever it stands.",
)
ARGUMENTS_NOT_PACKED = Mutation(
    "argument-packing",
    "`{called}` expects these items together, in one list or tuple, but you passed them as "
    "separate arguments. Square brackets around several items make them one list.",
    is_mechanical=True,
)
ARGUMENTS_NOT_UNPACKED = Mutation(
    "argument-packing",
    "`{called}` expects each {detail} as a separate argument, but you passed them all together as "
    "one. A `*` in front of a list unpacks it into separate arguments.",
    is_mechanical=True,
)
WRONG_KEYWORD = Mutation(
    "wrong-keyword",
    "`{called}` does not accept the argument named `{code}` in this call. The name must be "
    "exactly that of one of its parameters. {detail}",
    is_mechanical=True,
)
FOREIGN_KEYWORD = Mutation(
    "wrong-keyword",
    "`{called}` does not accept the argument named `{code}` in this call, even if a function of "
    "another library does. {detail}",
    Effect.REMOVES,
    is_mechanical=True,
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
MISSING_AXES = {
    "transpose": ["-2, -1", "1, 2"],
    "unsqueeze": ["-1", "0", "1"],
    "softmax": ["-1"],
    "cumsum": ["-1"],
}
TAKES_A_SHAPE = {"ones", "zeros", "empty"}
HARMLESS_KEYWORDS = {"device", "strict"}  # The reference has them, but no result depends on them.
# torch's built-in functions have no signature to read their parameters from.
TORCH_PARAMETERS = ["dim", "keepdim", "dims", "diagonal", "descending", "bias", "p", "min"]
MAX_PARAMETERS_TO_FILL = 6  # With more, only a value with a similar name is tried for each.
MIN_KEYWORD_SIMILARITY = 0.5


def change_arguments(program: Program, call: ast.Call) -> Iterator[Patch]:
    """Add, remove, rename or repack the arguments of a call."""
    if program.value(call.func) is UNKNOWN or not program.text(call).endswith(")"):
        return
    site = CallSite(program, call)
    yield from _add_usual_keyword(site)
    yield from _fill_parameter(site)
    yield from _insert_positional(site)
    yield from _add_size(site)
    yield from _add_axes(site)
    yield from _remove_argument(site)
    yield from _rename_keyword(site)
    yield from _name_last_positional(site)
    yield from _repack(site)


def _add_usual_keyword(site: CallSite) -> Iterator[Patch]:
    references_keywords = site.program.vocabulary.keywords.get(site.name, [])
    for text in unique([*references_keywords, *USUAL_KEYWORDS.get(site.name, [])]):
        names = [keyword.partition("=")[0] for keyword in text.split(", ") if "=" in keyword]
        if not any(name in site.keywords or name in HARMLESS_KEYWORDS for name in names):
            detail = partial(_explain_missing_keywords, site, names)
            arguments = [*site.arguments, text]
            yield site.patch(arguments, ARGUMENT_MISSING, prior=0.7, group=text, detail=detail)


def _explain_missing_keywords(site: CallSite, names: list[str]) -> str:
    listed = " and ".join(f"`{name}`" for name in names)
    advice = f"Look at {listed}, which your call leaves out." if names else ""
    return join_sentences(advice, _explain_keywords(site, names))


def _explain_keywords(site: CallSite, names: list[str]) -> str:
    """Say what some keywords mean, if the function is torch's or Python's own."""
    if not choose_glossary(site.program, site.call.func):
        return ""
    return join_sentences(*(KEYWORDS.get(name, "") for name in names))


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
                    detail=partial(_explain_missing_keywords, site, [parameter]),
                )


def _insert_positional(site: CallSite) -> Iterator[Patch]:
    if not site.raised:
        return
    for index in range(site.positional_count + 1):
        for name in site.program.scope(site.call):
            if name not in site.arguments and "." not in name:
                arguments = [*site.arguments[:index], name, *site.arguments[index:]]
                detail = partial(_explain_missing_positional, site, index)
                yield site.patch(arguments, ARGUMENT_MISSING, prior=1.8, group=name, detail=detail)


def _explain_missing_positional(site: CallSite, index: int) -> str:
    if index < site.positional_count:
        gap = f"The missing one belongs before your argument number {index + 1}."
    else:
        gap = "The missing one belongs after those that you pass." if index else ""
    return join_sentences(gap, state_parameters(site))


def _add_size(site: CallSite) -> Iterator[Patch]:
    """Turn `torch.ones(n)` into `torch.ones(n, n)`."""
    if site.name in TAKES_A_SHAPE and site.positional_count == 1:
        detail = "It takes one size for each dimension, so one size gives a vector, not a matrix."
        arguments = [site.arguments[0], *site.arguments]
        if site.program.kind(site.call.args[0]) == "int":
            yield site.patch(arguments, ARGUMENT_MISSING, prior=1.4, group="size", detail=detail)


def _add_axes(site: CallSite) -> Iterator[Patch]:
    """Turn `x.transpose()` into `x.transpose(-2, -1)`, and the like, if it raised."""
    if site.raised and not site.arguments and site.name in MISSING_AXES:
        advice = "You have to give it the number of each dimension that it should work on."
        detail = join_sentences(explain_call(site.program, site.call), advice)
        for axes in MISSING_AXES[site.name]:
            yield site.patch([axes], ARGUMENT_MISSING, prior=0.5, group=axes, detail=detail)


def _remove_argument(site: CallSite) -> Iterator[Patch]:
    is_constructor = not site.name.islower()
    for index, text in enumerate(site.arguments):
        others = site.arguments[:index] + site.arguments[index + 1 :]
        keyword = text.partition("=")[0].strip()
        if text == "self" and site.raised and inspect.ismethod(site.program.value(site.call.func)):
            yield site.patch(others, SELF_PASSED, prior=-1, group=text)
        elif site.raised and f"unexpected keyword argument '{keyword}'" in str(site.program.error):
            listed = state_parameters(site)
            yield site.patch(
                others, FOREIGN_KEYWORD, prior=0.5, group=text, detail=listed, code=keyword
            )
        elif others or site.raised or is_constructor:
            is_keyword = index >= site.positional_count
            prior = 1.2 if is_keyword or not others else 2
            if is_keyword:
                detail: Wording = partial(_explain_keywords, site, [keyword])
            else:
                detail = partial(state_parameters, site)
            yield site.patch(
                others, ARGUMENT_NEEDLESS, prior=prior, group=text, detail=detail, code=text
            )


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
                    detail=f"Compare it with `{name}`."
                    if name in similar
                    else state_parameters(site),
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
        detail = f"its `{site.parameters[index]}`, although the value suits its `{parameter}`"
        yield site.patch(
            arguments, ARGUMENT_MISPLACED, prior=1.2, group=parameter, detail=detail, code=text
        )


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
            yield site.patch(arguments, ARGUMENTS_NOT_PACKED, prior=0.3, group="pack")
    if not isinstance(site.call.args[0], ast.Starred):
        arguments = [f"*({first})", *others]
        item = "layer" if site.name == "Sequential" else "item"
        yield site.patch(arguments, ARGUMENTS_NOT_UNPACKED, prior=0.3, group="unpack", detail=item)
