"""Freeing a learner's code of its imports of the course, wherever in that code they stand.

The exported file holds its own copy of each thing that an answer takes from gptref. So
`from gptref import gelu` can go, and `gptref.gelu(x)` becomes `gelu(x)`. The text is edited in
place, to keep the learner's comments.
"""

import ast
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from gptcheck.notebooks.statements import IMPORTS
from gptcourse.learner.export.imports import Import, imports_in
from gptcourse.learner.export.renaming import Edit, apply_edits


class Member(NamedTuple):
    """A function, class or constant in one of gptref's modules."""

    name: str
    module: ModuleType


def find_target(item: Import) -> Member | ModuleType | None:
    """Return what an import of the course binds, or None if it is nothing of gptref's."""
    if item.package != "gptref":
        return None
    try:
        module = importlib.import_module(item.module if item.member else item.meaning)
    except ImportError:
        return None
    return _look_up(item.member, module) if item.member else module


def _look_up(name: str, module: ModuleType) -> Member | ModuleType | None:
    if hasattr(module, name):
        value = getattr(module, name)
        is_submodule = isinstance(value, ModuleType) and value.__name__.startswith("gptref.")
        return value if is_submodule else Member(name, module)
    try:
        return importlib.import_module(f"{module.__name__}.{name}")
    except ImportError:
        return None


class ImportRemover:
    """Rewrites the statements of one answer, and collects the members of gptref that they use."""

    def __init__(self, imports: list[Import]) -> None:
        """`imports` are all those of the answer, at any depth."""
        self.needed: list[Member] = []
        # Names that stood for a module of the course's, or for something that cannot be copied.
        # The file does not define them, so code that still uses one cannot be exported.
        self.lost_names: set[str] = set()
        self._modules: dict[str, ModuleType] = {}
        for item in imports:
            if not item.is_from_course:
                continue
            target = find_target(item)
            if isinstance(target, ModuleType):
                self._modules[item.name] = target
            if not isinstance(target, Member):
                self.lost_names.add(item.name)

    def rewrite(self, source: str) -> str:
        """Return a statement's source with no import of the course in it."""
        tree = ast.parse(source)
        return apply_edits(source, list(self._find_edits(tree, _names_bound_in(tree))))

    def _find_edits(self, parent: ast.AST, bound: set[str]) -> Iterator[Edit]:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, IMPORTS):
                if any(item.is_from_course for item in imports_in(node)):
                    is_in_class = isinstance(parent, ast.ClassDef)
                    yield Edit.replacing(node, self._replace_import(node, bound, is_in_class))
            elif isinstance(node, ast.Attribute) and isinstance(
                member := self._follow(node), Member
            ):
                yield Edit.replacing(node, self._refer_to(member, bound))
            else:
                yield from self._find_edits(node, bound)

    def _follow(self, node: ast.expr) -> Member | ModuleType | None:
        """Return what an expression such as `gptref.io.hub` stands for, if it is gptref's."""
        if isinstance(node, ast.Name):
            return self._modules.get(node.id)
        if isinstance(node, ast.Attribute):
            owner = self._follow(node.value)
            if isinstance(owner, ModuleType):
                return _look_up(node.attr, owner)
        return None

    def _replace_import(self, node: ast.stmt, bound: set[str], is_in_class: bool) -> str:
        """Return one line that gives the import's names their values without the course."""
        steps = []
        for item in imports_in(node):
            if not item.is_from_course:  # As in `import math, gptref`.
                steps.append(f"import {item.module}" + (f" as {item.alias}" if item.alias else ""))
                continue
            target = find_target(item)
            if isinstance(target, Member):
                value = self._refer_to(target, bound)
                if value != item.name or is_in_class:  # In a class, it makes an attribute.
                    steps.append(f"{item.name} = {value}")
        return "; ".join(steps) or "pass"

    def _refer_to(self, member: Member, bound: set[str]) -> str:
        """Return an expression for the file's copy of a member, which is now needed."""
        self.needed.append(member)
        if member.name in bound:  # A local variable may hide the global one.
            return f"globals()[{member.name!r}]"
        return member.name


def _names_bound_in(tree: ast.Module) -> set[str]:
    """Return the names that any part of the code binds, but for plain imports of the course."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node not in tree.body:
            names.add(node.name)
        for item in imports_in(node):
            if item.alias or not item.is_from_course:
                names.add(item.name)
    return names
