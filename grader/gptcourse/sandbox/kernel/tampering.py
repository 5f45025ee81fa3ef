"""Noticing and undoing changes to the checker, or to the parts of torch that it relies on.

This stops a casual patch. Code that shares a process with the checker can always do more.
"""

import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch

from gptcheck.topics import EXERCISES

ABSENT = object()
OURS = ("gptcheck", "gptref")
RELIED_ON = ("builtins", "torch", "torch.nn.functional", "torch.testing", "torch.autograd")


def _watched() -> Iterator[tuple[str, Any]]:
    yield from ((name, sys.modules[name]) for name in RELIED_ON)
    yield from [("torch.Tensor", torch.Tensor), ("nn.Module", torch.nn.Module)]
    yield from ((f"the exercise {name}", exercise) for name, exercise in EXERCISES.items())
    for name, module in list(sys.modules.items()):
        if name.split(".")[0] in OURS:
            yield name, module
            for value in vars(module).values():
                if isinstance(value, type) and value.__module__ == name:
                    yield f"{name}.{value.__name__}", value


class Snapshot:
    """How things stood before any of the student's code ran."""

    def __init__(self) -> None:
        self.owners = [(label, owner, dict(vars(owner))) for label, owner in _watched()]
        self.exercises = dict(EXERCISES)
        self.code = {
            value: value.__code__
            for label, _, attributes in self.owners
            for value in attributes.values()
            if label.startswith(OURS) and isinstance(value, FunctionType)
        }

    def restore(self) -> list[str]:
        """Put everything back, and return the names of what the student had changed."""
        changed = []
        for label, owner, before in self.owners:
            now = vars(owner)
            touched = [name for name, value in before.items() if now.get(name, ABSENT) is not value]
            touched += [name for name in now if name not in before and _shadows(owner, name)]
            for name in touched:
                if _is_students(label, name, now.get(name)):
                    changed.append(f"{label}.{name}")
                    _put_back(owner, name, before.get(name, ABSENT))
        for function, code in self.code.items():
            if function.__code__ is not code:
                changed.append(function.__qualname__)
                function.__code__ = code
        if any(EXERCISES.get(name) is not exercise for name, exercise in self.exercises.items()):
            changed.append("gptcheck's exercises")
            EXERCISES.update(self.exercises)
        return changed


def _shadows(owner: Any, name: str) -> bool:
    """Whether a new attribute takes the place of one that was inherited or built in."""
    if isinstance(owner, ModuleType):
        return owner.__name__.startswith(OURS) and name in vars(sys.modules["builtins"])
    return isinstance(owner, type) and any(name in vars(base) for base in owner.__mro__[1:])


def _is_students(label: str, name: str, value: Any) -> bool:
    """torch patches itself as parts of it are first imported, which is no fault of theirs."""
    if label.startswith((*OURS, "the exercise")):
        return name not in ("__warningregistry__", "__slotnames__")
    if isinstance(value, type):  # As torch.Storage, which follows the default dtype.
        return value.__module__.partition(".")[0] != "torch"
    code = getattr(value, "__code__", None)
    return callable(value) and not (code and code.co_filename.startswith(torch.__path__[0]))


def _put_back(owner: Any, name: str, value: Any) -> None:
    if value is ABSENT:
        delattr(owner, name)
    elif isinstance(owner, type):
        setattr(owner, name, value)
    else:
        vars(owner)[name] = value
