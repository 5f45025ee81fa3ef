"""Reading import statements, and writing them at the top of the exported file."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gptcheck.notebooks.statements import Statement

COURSE_PACKAGES = ("gptref", "gptcheck", "gptviz", "gptcourse")


@dataclass(frozen=True, order=True)
class Import:
    """One name that an import statement binds: `from module import member as alias`."""

    module: str
    member: str  # Empty for a plain `import`.
    alias: str  # Empty if there is no `as`.

    @property
    def package(self) -> str:
        return self.module.split(".")[0]

    @property
    def name(self) -> str:
        """The name that it binds. `import torch.nn` binds `torch`."""
        return self.alias or self.member or self.package

    @property
    def meaning(self) -> str:
        """The full name of what it binds, which is the same however that is imported."""
        if self.member:
            return f"{self.module}.{self.member}"
        return self.module if self.alias else self.package

    @property
    def is_from_course(self) -> bool:
        return self.package in COURSE_PACKAGES


def find_imports(statements: Iterable[Statement]) -> Iterator[Import]:
    """Yield each name that is imported by those of these statements that are imports."""
    for statement in statements:
        yield from imports_in(statement.node)


def find_imports_at_any_depth(source: str) -> Iterator[Import]:
    """Yield each name that the code imports, also inside its functions, classes and blocks."""
    for node in ast.walk(ast.parse(source)):
        yield from imports_in(node)


def imports_in(node: ast.AST) -> Iterator[Import]:
    """Yield each name that this one node imports, if it is an import."""
    if isinstance(node, ast.Import):
        for imported in node.names:
            yield Import(imported.name, "", imported.asname or "")
    elif isinstance(node, ast.ImportFrom):
        for imported in node.names:
            yield Import(node.module or "", imported.name, imported.asname or "")


def import_lines(imports: set[Import]) -> list[str]:
    """Return the standard library's imports as lines of code, a blank line, and then the others."""
    standard = {item for item in imports if item.package in sys.stdlib_module_names}
    return [*_write_lines(standard), "", *_write_lines(imports - standard)]


def _write_lines(imports: set[Import]) -> list[str]:
    lines = []
    members_by_module = defaultdict(list)
    for item in sorted(imports):
        alias = f" as {item.alias}" if item.alias else ""
        if not item.member:
            lines.append(f"import {item.module}{alias}")
        elif item.member == "*":
            lines.append(f"from {item.module} import *")
        else:
            members_by_module[item.module].append(item.member + alias)
    for module, members in members_by_module.items():
        lines.append(f"from {module} import {', '.join(members)}")
    return lines
