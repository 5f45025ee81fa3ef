"""Putting answers from many notebooks, and what they need of gptref, into one namespace."""

import ast
import importlib
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from types import ModuleType

import gptref
from gptcheck.notebooks.assembling import Part
from gptcheck.notebooks.statements import IMPORTS, Statement, statements
from gptcheck.topics import EXERCISES
from gptcourse.learner.export.renaming import renamed

COURSE_PACKAGES = ("gptref", "gptcheck", "gptviz", "gptcourse")
# What an answer may use without importing it, besides gptref's names.
USUAL_IMPORTS = """
import copy, math, torch, torch.nn.functional as F
from collections.abc import Callable
from typing import Any
from torch import Tensor, nn
"""
REFERENCE_NOTE = "# The reference's.\n"
MARKERS = re.compile(r"^ *(# YOUR CODE HERE|### (BEGIN|END) SOLUTION) *\n?", re.MULTILINE)


@dataclass(frozen=True)
class Import:
    """One name that an import statement binds."""

    module: str
    member: str  # Empty for a plain `import`.
    alias: str

    @property
    def name(self) -> str:
        return self.alias or self.member or self.module.partition(".")[0]

    @property
    def meaning(self) -> str:
        """The same for any two imports that bind the same thing."""
        return (
            f"{self.module}.{self.member}"
            if self.member
            else self.module
            if self.alias
            else self.name
        )

    @property
    def is_courses(self) -> bool:
        return self.module.partition(".")[0] in COURSE_PACKAGES


@dataclass(frozen=True)
class Piece:
    """Code for the file, and the exercise that it is or that it first served."""

    source: str
    exercise: str | None


def _imports(among: Iterable[Statement]) -> Iterator[Import]:
    for node in (statement.node for statement in among):
        if isinstance(node, ast.Import):
            yield from (Import(each.name, "", each.asname or "") for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (
                Import(node.module or "", each.name, each.asname or "") for each in node.names
            )


def import_lines(imports: set[Import]) -> list[str]:
    """The standard library's, a blank line, and then the others."""
    groups: dict[bool, list[str]] = {True: [], False: []}
    members = defaultdict(list)
    for each in sorted(imports, key=lambda each: (each.module, each.member, each.alias)):
        alias = f" as {each.alias}" if each.alias else ""
        if each.member and each.member != "*":
            members[each.module].append(each.member + alias)
        else:
            line = f"from {each.module} import *" if each.member else f"import {each.module}{alias}"
            groups[_is_standard(each.module)].append(line)
    for module, names in members.items():
        groups[_is_standard(module)].append(f"from {module} import {', '.join(names)}")
    return [*groups[True], "", *groups[False]]


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


@cache
def _module_code(module: ModuleType) -> list[Statement]:
    return statements(inspect.getsource(module))


class Linker:
    """Collects pieces so that each comes after those that it needs.

    `taken` says what each name already stands for. A learner's helper that would clash is renamed.
    """

    def __init__(self, parts: dict[str, Part], taken: dict[str, str] | None = None) -> None:
        self.parts, self.taken = parts, dict(taken or {})
        self.imports: set[Import] = set()
        self.pieces: list[Piece] = []
        self.exercises: list[str] = []
        self._done: set[object] = set()

    def add_exercise(self, name: str) -> None:
        if name in self.exercises:
            return
        self.exercises.append(name)
        self.taken[name] = f"gptref {name}"
        if self.parts[name].is_learners:
            self._add_answer(name)
        else:
            module = importlib.import_module(EXERCISES[name].reference.__module__)
            self._add_definition(name, module, REFERENCE_NOTE)

    def add_given(self, name: str, module: ModuleType) -> None:
        """Add whatever a name stands for in one of the course's modules."""
        if name in EXERCISES:
            self.add_exercise(name)
        elif found := [each for each in _imports(_module_code(module)) if each.name == name]:
            for each in found:
                self._add_import(each)
        else:
            self._add_definition(name, module)

    def _add_definition(self, name: str, module: ModuleType, comment: str = "") -> None:
        for statement in _module_code(module):
            if name in statement.binds and statement not in self._done:
                self._done.add(statement)
                self.taken[name] = f"gptref {name}"
                for used in sorted(statement.uses - {name}):
                    self.add_given(used, module)
                self.pieces.append(Piece(comment + statement.source, None))

    def _add_import(self, each: Import) -> None:
        if not each.is_courses:
            self.imports.add(each)
            self.taken[each.name] = each.meaning
        elif each.module.startswith("gptref") and each.member:
            self.add_given(each.member, importlib.import_module(each.module))

    def _add_answer(self, name: str) -> None:
        chapter, code = EXERCISES[name].chapter, self.parts[name].code
        own = [s for s in code if not isinstance(s.node, IMPORTS)]
        used = {used for statement in own for used in statement.uses}
        helpers = {bound for statement in own for bound in statement.binds} - {name}
        spelling = {
            old: self._free_name(old, f"{chapter} {old}", chapter) for old in sorted(helpers)
        }
        imported = {each.name: each for each in _imports([*statements(USUAL_IMPORTS), *code])}
        for wanted in sorted(used - helpers - {name}):
            if each := imported.get(wanted):
                spelling[wanted] = self._add_learners_import(each, chapter)
            elif wanted in EXERCISES or hasattr(gptref, wanted):
                self.add_given(wanted, gptref)
        self.imports |= {
            each for each in _imports(code) if each.name == "*" and not each.is_courses
        }
        for statement in own:
            if statement not in self._done:
                self._done.add(statement)
                source = MARKERS.sub("", renamed(statement.source, spelling)).rstrip()
                self.pieces.append(Piece(source, name))

    def _add_learners_import(self, each: Import, chapter: str) -> str:
        """Returns the name that it has in the file."""
        if each.is_courses:
            self._add_import(each)
            return each.member or each.name
        name = self._free_name(each.name, each.meaning, chapter)
        self._add_import(each if name == each.name else Import(each.module, each.member, name))
        return name

    def _free_name(self, name: str, meaning: str, chapter: str) -> str:
        while self.taken.setdefault(name, meaning) != meaning:
            name += f"_{chapter[:2]}"
        return name
