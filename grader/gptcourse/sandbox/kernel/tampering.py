"""Noticing and undoing patches to the checker, or to the parts of torch that it relies on.

This stops a casual patch. Code that shares a process with the checker can always do more.
"""

import operator
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import torch

from gptcheck.topics import EXERCISES

COURSE_PACKAGES = ("gptcheck", "gptref")
LIBRARY_MODULES = ("builtins", "torch", "torch.nn.functional", "torch.testing", "torch.autograd")
# Python itself adds these, to a module that warns and to a class whose instance is copied.
ADDED_BY_PYTHON = ("__warningregistry__", "__slotnames__")
MISSING = object()


class WatchedObject:
    """A module, a class or an exercise, with the attributes that it had at first."""

    def __init__(self, label: str, target: Any, is_course_code: bool) -> None:
        self.label = label  # Its name in a flag.
        self.target = target
        self.is_course_code = is_course_code
        self.original = dict(vars(target))

    def restore(self) -> list[str]:
        """Undo the student's changes to its attributes, and return their full names."""
        current = vars(self.target)
        if self._is_untouched(current):
            return []
        changed = [
            name for name, value in self.original.items() if current.get(name, MISSING) is not value
        ]
        changed += [name for name in current if name not in self.original and self._shadows(name)]
        patched = []
        for name in changed:
            if self._is_students_change(name, current.get(name)):
                patched.append(f"{self.label}.{name}")
                self._restore_attribute(name)
        return patched

    def _is_untouched(self, current: Mapping[str, Any]) -> bool:
        """Return True if nothing has changed. This runs often, so its loops are left to C."""
        original = self.original
        if len(current) != len(original):
            return False
        return all(map(operator.is_, current.values(), original.values()))

    def _shadows(self, name: str) -> bool:
        """Return whether a new attribute takes the place of one that is inherited or built in."""
        if isinstance(self.target, ModuleType):
            return self.is_course_code and name in vars(sys.modules["builtins"])
        if isinstance(self.target, type):
            _, *base_classes = self.target.__mro__
            return any(name in vars(base_class) for base_class in base_classes)
        return False

    def _is_students_change(self, name: str, value: Any) -> bool:
        """Tell the student's patches from those that torch makes as parts of it are imported."""
        if self.is_course_code:
            return name not in ADDED_BY_PYTHON
        if isinstance(value, type):  # Such as torch.Storage, which follows the default dtype.
            return value.__module__.partition(".")[0] != "torch"
        code = getattr(value, "__code__", None)
        is_from_torch = code is not None and code.co_filename.startswith(torch.__path__[0])
        return callable(value) and not is_from_torch

    def _restore_attribute(self, name: str) -> None:
        if name not in self.original:
            delattr(self.target, name)
        elif isinstance(self.target, type):
            setattr(self.target, name, self.original[name])
        else:  # An exercise is frozen, so `setattr` would be refused.
            vars(self.target)[name] = self.original[name]


class Snapshot:
    """The state of the checker before any of the student's code ran."""

    def __init__(self) -> None:
        course_code = list(_watch_course_code())
        self._watched = [*_watch_libraries(), *_watch_exercises(), *course_code]
        self._exercises = dict(EXERCISES)
        # A function can be patched in place, by giving it other code.
        self._function_code = {
            value: value.__code__
            for watched in course_code
            for value in watched.original.values()
            if isinstance(value, FunctionType)
        }

    def restore(self) -> list[str]:
        """Put everything back, and return the names of what the student had changed."""
        patched = []
        for watched in self._watched:
            patched += watched.restore()
        for function, code in self._function_code.items():
            if function.__code__ is not code:
                patched.append(function.__qualname__)
                function.__code__ = code
        if any(EXERCISES.get(name) is not exercise for name, exercise in self._exercises.items()):
            patched.append("gptcheck's exercises")
            EXERCISES.update(self._exercises)
        return patched


def _watch_libraries() -> Iterator[WatchedObject]:
    for name in LIBRARY_MODULES:
        yield WatchedObject(name, sys.modules[name], is_course_code=False)
    yield WatchedObject("torch.Tensor", torch.Tensor, is_course_code=False)
    yield WatchedObject("nn.Module", torch.nn.Module, is_course_code=False)


def _watch_exercises() -> Iterator[WatchedObject]:
    for name, exercise in EXERCISES.items():
        yield WatchedObject(f"the exercise {name}", exercise, is_course_code=True)


def _watch_course_code() -> Iterator[WatchedObject]:
    """Yield each loaded module of the checker and the reference, and the classes in it."""
    modules = [sys.modules[name] for name in COURSE_PACKAGES]
    # An imported module is an attribute of its package. That finds ours without looking through
    # thousands of others, each of which a forked kernel would have to copy a page of memory for.
    while modules:
        module = modules.pop()
        name = module.__name__
        yield WatchedObject(name, module, is_course_code=True)
        for value in vars(module).values():
            if isinstance(value, type) and value.__module__ == name:
                yield WatchedObject(f"{name}.{value.__name__}", value, is_course_code=True)
            elif isinstance(value, ModuleType) and value.__name__.rpartition(".")[0] == name:
                modules.append(value)
