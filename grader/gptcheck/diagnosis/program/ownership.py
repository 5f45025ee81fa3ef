"""Which code belongs to an answer: what the learner wrote for it, and not for other exercises."""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from gptcheck.diagnosis.program.grafting import Grafted
from gptcheck.topics import EXERCISES
from gptcheck.tracebacks import is_learners


def find_definitions(answer: Any) -> list[Any]:
    """Return the answer, and then the learner's functions and classes that it uses.

    Answers to other exercises are left out, since they have their own checks.
    """
    if isinstance(answer, Grafted):
        answer = answer.answer
    definitions = [answer] if find_functions(answer) else []
    for definition in definitions:  # The list grows as helpers are found.
        for function in find_functions(definition):
            scope = scope_of(function)
            for name in names_used(function):
                helper = scope.get(name)
                is_new = all(helper is not known for known in definitions)
                if name not in EXERCISES and is_new and find_functions(helper):
                    definitions.append(helper)
    return definitions


def find_code_objects(answer: Any) -> set[CodeType]:
    """Return the code of an answer and of its helpers, whether or not its source can be found."""
    code_objects: set[CodeType] = set()
    for definition in find_definitions(answer):
        for function in find_functions(definition):
            code_objects.update(_walk_code(function.__code__))
    return code_objects


def find_functions(definition: Any) -> list[FunctionType]:
    """Return a function itself, or a class's methods, if the learner wrote them."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    functions = []
    for member in members:
        if isinstance(member, FunctionType | staticmethod):
            function = inspect.unwrap(member)
            if isinstance(function, FunctionType) and is_learners(function.__globals__):
                functions.append(function)
    return functions


def scope_of(function: FunctionType) -> dict[str, Any]:
    """Return the globals and the enclosing variables that a function can see."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return function.__globals__ | {name: cell.cell_contents for name, cell in cells}


def names_used(function: FunctionType) -> list[str]:
    """Return the names of the globals, attributes and enclosing variables that a function uses."""
    names = [name for code in _walk_code(function.__code__) for name in code.co_names]
    return [*names, *function.__code__.co_freevars]


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)
