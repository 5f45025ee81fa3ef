"""What a reference answer is made of, as a guide to what a learner's answer may be missing."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from gptcheck.catalogue import ingredients
from gptcheck.diagnosis.program.syntax import last_name, names_in
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES

Item = TypeVar("Item")

LIBRARIES = ("torch", "math", "nn", "F")


@dataclass(frozen=True)
class Vocabulary:
    """The pieces of a reference's code. Each list has them once, in the order of their use."""

    words: set[str]  # Every name and attribute: "sqrt".
    functions: list[str]  # The functions that it calls, as written: "torch.sqrt".
    passed_functions: list[str]  # Those that it passes as arguments.
    method_calls: list[str]  # Those whose arguments are all constants: ".sum(-1)".
    keywords: dict[str, list[str]]  # For each function: {"sum": ["dim=-1"]}.
    numbers: list[float]
    keys: list[str]  # Its strings that have no spaces.
    terms: list[tuple[type, str]]  # Each operator with its right operand: (ast.Add, "eps").
    attributes: list[str]  # The attributes that it assigns to.
    # The statements that are there for their effect, such as `optimizer.step()`.
    constructor_actions: list[ast.stmt]
    actions: list[ast.stmt]


@cache
def vocabulary_of(exercise: str) -> Vocabulary:
    """Return the vocabulary of an exercise and its callees, which a learner may write out again."""
    nodes = [
        node
        for name in reversed(ingredients(exercise))
        for node in ast.walk(ast.parse(reference_source(name)))
    ]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    operations = [node for node in nodes if isinstance(node, ast.BinOp)]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    arguments = [ast.unparse(argument) for call in calls for argument in call.args]
    return Vocabulary(
        words={last_name(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)},
        functions=unique(ast.unparse(call.func) for call in calls if not _is_method_call(call)),
        passed_functions=unique(
            text for text in arguments if text in EXERCISES or text.startswith("F.")
        ),
        method_calls=unique(_list_constant_method_calls(calls)),
        keywords=_collect_keywords(calls),
        numbers=unique(value for value in constants if type(value) in (int, float)),  # type: ignore[misc]
        keys=unique(value for value in constants if isinstance(value, str) and " " not in value),
        terms=unique((type(node.op), ast.unparse(node.right)) for node in operations),
        attributes=unique(node.attr for node in attributes if isinstance(node.ctx, ast.Store)),
        constructor_actions=_list_actions(exercise, in_constructor=True),
        actions=_list_actions(exercise, in_constructor=False),
    )


def unique(items: Iterable[Item]) -> list[Item]:
    """Return the items without repeats, in the order in which they first come."""
    return list(dict.fromkeys(items))


def _is_method_call(call: ast.Call) -> bool:
    owner, dot, _ = ast.unparse(call.func).partition(".")
    return bool(dot) and owner not in LIBRARIES


def _list_constant_method_calls(calls: list[ast.Call]) -> list[str]:
    texts = []
    for call in calls:
        uses_variables = any(names_in(argument) for argument in (*call.args, *call.keywords))
        if _is_method_call(call) and not uses_variables:
            arguments = ast.unparse(call).removeprefix(ast.unparse(call.func))
            texts.append(f".{last_name(call.func)}{arguments}")
    return texts


def _collect_keywords(calls: list[ast.Call]) -> dict[str, list[str]]:
    keywords: dict[str, list[str]] = {}
    for call in calls:
        function = last_name(call.func)
        keywords[function] = unique([*keywords.get(function, []), *map(ast.unparse, call.keywords)])
    return keywords


def _list_actions(exercise: str, in_constructor: bool) -> list[ast.stmt]:
    """Return the reference's calls for effect and its assignments to attributes."""
    actions: list[ast.stmt] = []
    for function in ast.walk(ast.parse(reference_source(exercise))):
        if not isinstance(function, ast.FunctionDef):
            continue
        if (function.name == "__init__") == in_constructor:
            actions += [node for node in ast.walk(function) if _is_action(node)]  # type: ignore[misc]
    return actions


def _is_action(node: ast.AST) -> bool:
    if isinstance(node, ast.Assign):
        return isinstance(node.targets[0], ast.Attribute)
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
