"""Keeping the patched copies of an answer from having any effect outside themselves.

A patch can wake a line that never ran, or give a line other data, and hundreds of copies are run.
There are two guards. Code that uses a library which does more than compute is never copied. And
while a copy runs, Python refuses to let it change a file or start a program, by whatever route.
This protects a learner from accidents. It is no sandbox.
"""

import ast
import os
import sys
from functools import cache
from types import FrameType, ModuleType
from typing import Any

from gptcheck.topics import EXERCISES

COPY_FILENAME = "<an edited copy>"  # Copies are compiled under this name, so their frames show.

COMPUTING_PACKAGES = {
    "abc", "array", "bisect", "builtins", "cmath", "collections", "contextlib",
    "copy", "dataclasses", "decimal", "einops", "enum", "fractions", "functools", "gptref", "heapq",
    "itertools", "math", "numbers", "numpy", "operator", "random", "re", "scipy", "statistics",
    "string", "struct", "torch", "types", "typing", "warnings",
}  # fmt: skip
# The parts of those packages that reach outside in ways which Python cannot refuse.
UNSAFE_BUILTINS = {"input", "breakpoint", "open", "exit", "quit", "exec", "__import__"}
UNSAFE_NAMES = {"save"}  # torch writes the file from C++.

# Python's audit events, from https://docs.python.org/3/library/audit_events.html.
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
REFUSED_EVENTS = ("open", "os.", "shutil.", "socket.", "subprocess.", "tempfile.", "builtins.input")
READING_EVENTS = {"os.listdir", "os.scandir", "os.walk"}


class OutsideEffect(BaseException):
    """Stops a patched copy. Not an Exception, so `except Exception` lets it through."""


def only_computes(tree: ast.Module, namespace: dict[str, Any]) -> bool:
    """Return whether some definitions use nothing but each other, plain data and safe libraries."""
    variables = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            variables.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            variables.add(node.id)
    return all(_is_safe(node, namespace, variables) for node in ast.walk(tree))


def _is_safe(node: ast.AST, namespace: dict[str, Any], variables: set[str]) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr not in UNSAFE_NAMES
    if isinstance(node, ast.alias):
        return node.name not in UNSAFE_NAMES
    if isinstance(node, ast.Import):
        return all(_is_computing(alias.name) for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return _is_computing(node.module or "")
    if not isinstance(node, ast.Name) or node.id in variables or node.id in EXERCISES:
        return True
    if node.id not in namespace:
        return node.id not in UNSAFE_BUILTINS
    value = namespace[node.id]
    if getattr(value, "__name__", None) in UNSAFE_NAMES | UNSAFE_BUILTINS:
        return False
    module = _name_module(value)
    return _is_computing(module) or module == namespace.get("__name__")


def _name_module(value: Any) -> str:
    """Return the name of the module that a value is, or comes from."""
    if isinstance(value, ModuleType):
        return value.__name__
    owner = getattr(value, "__self__", None)  # As for `write = log_file.write`.
    if owner is not None:
        return _name_module(owner)
    return str(getattr(value, "__module__", None) or type(value).__module__)


def _is_computing(module: str) -> bool:
    return module.partition(".")[0].lstrip("_") in COMPUTING_PACKAGES or module == "__future__"


@cache
def refuse_effects_of_copies() -> None:
    """Install the second guard. Python never removes such a hook, so it is installed only once."""
    sys.addaudithook(_refuse_if_in_copy)


def _refuse_if_in_copy(event: str, arguments: tuple) -> None:
    if not event.startswith(REFUSED_EVENTS) or event in READING_EVENTS:
        return
    if event == "open" and not arguments[2] & WRITE_FLAGS:
        return
    frame: FrameType | None = sys._getframe()
    while frame:
        filename = frame.f_code.co_filename
        if filename.startswith("<frozen importlib"):
            return  # torch imports parts of itself late, and that must not be cut short.
        if filename == COPY_FILENAME:
            raise OutsideEffect
        frame = frame.f_back
