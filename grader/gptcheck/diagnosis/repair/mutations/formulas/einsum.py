"""Patches that change the letters of an `einsum` equation."""

import ast
import string
from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.diagnosis.repair.mutations.wording.describing import Shape, shape_of
from gptcheck.diagnosis.repair.patches import (
    Mutation,
    Patch,
    replace_node,
)

LONE_SUBSCRIPT = Mutation(
    "wrong-subscripts",
    "In this `einsum`, the letters `{letters}` for {detail} do not fit the rest of the equation. "
    "The letter `{lone}` appears only once, so that dimension is not matched with any other. "
    "Dimensions that belong together must have the same letter.",
    is_mechanical=True,
)
WRONG_SUBSCRIPTS = Mutation(
    "wrong-subscripts",
    "In this `einsum`, the letters `{letters}` for {detail} do not fit the rest of the equation. "
    "Each letter names one dimension, in order. Dimensions with the same letter are matched up, "
    "and a letter that is left out after the `->` is summed over.",
)


def is_einsum_equation(program: Program, node: ast.AST) -> bool:
    call = program.parents[node]
    return isinstance(call, ast.Call) and last_name(call.func) == "einsum" and node in call.args[:1]


def change_subscripts(program: Program, node: ast.Constant) -> Iterator[Patch]:
    """Replace one letter of an equation, swap two, or add one to the result or take one out."""
    call = program.parents[node]
    if not isinstance(node.value, str) or not is_einsum_equation(program, node):
        return
    assert isinstance(call, ast.Call)
    inputs, arrow, output = node.value.replace(" ", "").partition("->")
    terms = [*inputs.split(","), output]
    operands = call.args[1:]
    if not arrow or len(operands) != len(terms) - 1 or not program.was_evaluated(call):
        return
    shapes = [shape_of(program, operand) for operand in operands]
    owners = [*(_name_operand(*pair) for pair in enumerate(operands, start=1)), "the result"]
    letters = sorted(set(node.value) & set(string.ascii_letters))
    lone_letters = _find_lone_letters(terms)

    for index in reversed(range(len(terms))):
        for term in _list_other_terms(terms[index], letters, is_output=index == len(operands)):
            new_terms = [*terms[:index], term, *terms[index + 1 :]]
            if not _is_valid(new_terms, shapes):
                continue
            # A lone letter is seldom meant, so a patch that leaves none is all but certain.
            still_lone = _find_lone_letters(new_terms)
            if lone_letters and not still_lone:
                mutation, prior = LONE_SUBSCRIPT, -1.0
            else:
                mutation, prior = WRONG_SUBSCRIPTS, 2.2 if still_lone else 0.9
            yield replace_node(
                program,
                node,
                repr(f"{','.join(new_terms[:-1])}->{new_terms[-1]}"),
                mutation,
                prior=prior,
                detail=owners[index],
                letters=terms[index],
                lone=lone_letters[-1] if lone_letters else "",
            )


def _name_operand(number: int, operand: ast.expr) -> str:
    return f"`{operand.id}`" if isinstance(operand, ast.Name) else f"tensor number {number}"


def _find_lone_letters(terms: list[str]) -> list[str]:
    counts = Counter("".join(terms).replace(".", ""))
    return [letter for letter, count in counts.items() if count == 1]


def _list_other_terms(term: str, letters: list[str], is_output: bool) -> Iterator[str]:
    """Yield the subscripts that are one small change away from those of one tensor."""
    positions = [position for position, letter in enumerate(term) if letter != "."]
    unused = [letter for letter in letters if letter not in term]
    for position in positions:
        for letter in [*unused, ""] if is_output else unused:
            yield term[:position] + letter + term[position + 1 :]
    for first, second in combinations(positions, 2):
        swapped = list(term)
        swapped[first], swapped[second] = term[second], term[first]
        yield "".join(swapped)
    if is_output:
        for position in [*positions, len(term)]:
            for letter in unused:
                yield term[:position] + letter + term[position:]


def _is_valid(terms: list[str], shapes: list[Shape | None]) -> bool:
    """Return whether torch could accept an equation, so that no run is wasted on it."""
    *inputs, output = terms
    sizes: dict[str, int] = {}
    for term, shape in zip(inputs, shapes, strict=True):
        if shape is None:
            continue
        front, _, back = term.partition("...")
        labelled = [*zip(front, shape, strict=False), *zip(back[::-1], shape[::-1], strict=False)]
        for letter, size in labelled:
            if size != 1 and sizes.setdefault(letter, size) != size:  # A size of 1 is broadcast.
                return False
    return set(output) <= set("".join(inputs))
