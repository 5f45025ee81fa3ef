"""Which code is an answer's own: the learner's, and no other exercise's."""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from gptcheck.tracebacks import is_learners


def is_an_exercise(name: str) -> bool:
    from gptcheck.topics import EXERCISES  # Topics import the diagnosis, so this cannot be on top.

    return name in EXERCISES


def functions_of(definition: Any) -> list[FunctionType]:
    """A function itself, or a class's methods, if the learner wrote them."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    found = (inspect.unwrap(m) for m in members if isinstance(m, FunctionType | staticmethod))
    return [f for f in found if isinstance(f, FunctionType) and is_learners(f.__globals__)]


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def visible_from(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return function.__globals__ | {name: cell.cell_contents for name, cell in cells}


def names_used(function: FunctionType) -> list[str]:
    names = (name for code in _with_inner(function.__code__) for name in code.co_names)
    return [*names, *function.__code__.co_freevars]


def own_definitions(answer: Any) -> list[Any]:
    """The answer, and then the helpers that it names. Other exercises have their own checks."""
    found = [answer] if functions_of(answer) else []
    for definition in found:
        for function in functions_of(definition):
            visible = visible_from(function)
            for name in names_used(function):
                helper = None if is_an_exercise(name) else visible.get(name)
                if functions_of(helper) and all(helper is not each for each in found):
                    found.append(helper)
    return found


def own_code(answer: Any) -> set[CodeType]:
    """The code of an answer and of its helpers, whether or not its source can be found."""
    functions = (f for definition in own_definitions(answer) for f in functions_of(definition))
    return {code for function in functions for code in _with_inner(function.__code__)}
