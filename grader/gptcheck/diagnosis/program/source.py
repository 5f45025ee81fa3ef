"""An answer's own source, with that of its helpers, as one text that can be edited and run."""

import ast
import copy
import linecache
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.program.ownership import (
    functions_of,
    names_used,
    own_definitions,
    visible_from,
)
from gptcheck.judging.findings import Place

EDITED_FILE = "<an edited copy>"
MOST_LINES, MOST_EXPONENT = 300, 1024
OPEN_POWER = re.compile(r"\*\*\s*[^\s\d]")
BUILTINS = {"input", "breakpoint", "open", "exit", "quit", "exec", "__import__"}
OUTSIDE = {*BUILTINS, "os", "posix", "nt", "shutil", "pathlib", "subprocess", "pdb", "time", "save"}
Splice = tuple[int, int, str]  # The characters from one offset to another, and what replaces them.


@dataclass(frozen=True)
class Listing:
    """Definitions, of which the last is the answer."""

    name: str
    text: str
    origins: tuple[Place, ...]  # For each line of the text, the line that the learner wrote.
    namespace: dict[str, Any]
    mutable: tuple[str, ...]  # Globals that it names, and that an edited copy must not spoil.

    def build(self, tree: ast.Module | None = None, **extra: Any) -> Any:
        """A new answer from this text, or from a syntax tree of it."""
        namespace = self.namespace | extra
        for name in self.mutable:
            value = namespace[name]
            namespace[name] = value.clone() if isinstance(value, Tensor) else copy.copy(value)
        if OPEN_POWER.search(self.text):
            tree, namespace[_modest.__name__] = _bounded(tree or ast.parse(self.text)), _modest
        exec(compile(tree or self.text, EDITED_FILE, "exec"), namespace)
        return namespace[self.name]

    def spliced(self, splices: Iterable[Splice]) -> "Listing":
        """An edited copy. Its `origins` are stale until it has been `realigned`."""
        text = self.text
        for start, end, new in sorted(splices, reverse=True):
            text = text[:start] + new + text[end:]
        return replace(self, text=text)

    def realigned(self, before: "Listing") -> "Listing":
        old, new = ([line.strip() for line in each.text.split("\n")] for each in (before, self))
        origins = []
        for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
            for step, line in enumerate(new[first:last]):
                is_moved = tag != "equal" and line in old
                at = old.index(line) if is_moved else min(start + step, max(start, end - 1))
                origins.append(before.origins[min(at, len(old) - 1)])
        return replace(self, origins=tuple(origins))


def _modest(exponent: Any) -> Any:
    if type(exponent) is int and exponent > MOST_EXPONENT:
        raise OverflowError
    return exponent


def _bounded(tree: ast.Module) -> ast.Module:
    """One power of whole numbers can take hours, and nothing can stop it."""
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            guard = ast.copy_location(ast.Name(_modest.__name__, ast.Load()), node.right)
            node.right = ast.copy_location(ast.Call(guard, [node.right], []), node.right)
    return tree


def listing_of(answer: Any) -> Listing | None:
    """None if its source cannot be found, as for one that `exec` made, or is unsafe to edit."""
    lines: list[tuple[str, Place]] = []
    namespace: dict[str, Any] = {}
    used: set[str] = set()
    name = ""
    for definition in own_definitions(answer):
        functions = functions_of(definition)
        if node := _node_of(definition, functions[0].__code__):
            name = name or node.name
            lines[:0] = _lines(node, functions[0].__code__.co_filename, definition)
            namespace = visible_from(functions[0]) | namespace
            used.update(each for function in functions for each in names_used(function))
        elif definition is answer:
            return None
    if not 0 < len(lines) <= MOST_LINES:
        return None
    mutable = [n for n in used if isinstance(namespace.get(n), Tensor | list | dict | set)]
    texts, origins = zip(*lines, strict=True)
    listing = Listing(name, "\n".join(texts), origins, namespace, tuple(mutable))
    return None if _reaches_outside(listing) else listing


def _reaches_outside(listing: Listing) -> bool:
    """An edit could wake a line that waits for input, removes a file or ends the kernel."""
    for node in ast.walk(ast.parse(listing.text)):
        if isinstance(node, ast.Name):
            value = listing.namespace.get(node.id)
            home = (
                value.__name__
                if isinstance(value, ModuleType)
                else getattr(value, "__module__", "")
            )
            homes = [node.id if value is None and node.id in BUILTINS else str(home)]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            homes = [getattr(node, "module", None) or alias.name for alias in node.names]
        else:
            homes = [node.attr] * (node.attr == "save") if isinstance(node, ast.Attribute) else []
        if any(home.partition(".")[0] in OUTSIDE for home in homes):
            return True
    return False


@lru_cache(maxsize=16)
def _definitions_in(source: str) -> list[ast.FunctionDef | ast.ClassDef]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The file has been saved again since it ran.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def _first_line(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min(part.lineno for part in [node, *node.decorator_list])


def _node_of(definition: Any, code: CodeType) -> ast.FunctionDef | ast.ClassDef | None:
    for node in _definitions_in("".join(linecache.getlines(code.co_filename))):
        is_its_kind = isinstance(node, ast.ClassDef) == isinstance(definition, type)
        holds = _first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0)
        if is_its_kind and holds and node.name == definition.__name__:
            return node
    return None


def _lines(
    node: ast.FunctionDef | ast.ClassDef, file: str, definition: Any
) -> Iterator[tuple[str, Place]]:
    # A decorator that hands back the very same object has only registered it somewhere.
    first = _first_line(node) if hasattr(definition, "__wrapped__") else node.lineno
    methods = [
        m for m in node.body if isinstance(m, ast.FunctionDef) and isinstance(node, ast.ClassDef)
    ]
    for number in range(first, (node.end_lineno or 0) + 1):
        text = linecache.getline(file, number).rstrip()
        inside = [m.name for m in methods if m.lineno <= number <= (m.end_lineno or 0)]
        place = Place(".".join([node.name, *inside]), number, text)
        yield text.removeprefix(" " * node.col_offset), place
