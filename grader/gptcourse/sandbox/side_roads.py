"""Seeing in the source that an answer may reach the reference or the checker.

The check itself refuses an answer that calls the reference. It cannot see one that compiles it,
copies its text or calls it from elsewhere, so a person is asked to look at those.
"""

import ast
import re
from collections.abc import Iterable, Iterator

import gptref
from gptcheck.notebooks.assembling import PRELUDE
from gptcheck.notebooks.statements import DEFINITIONS, Statement
from gptcheck.topics import exercises_before

COURSE = re.compile(r"gpt(ref|check|course)(\.\w+)*")
PRYING = re.compile(
    r"(inspect|importlib|linecache|gc|ctypes|pkgutil|pydoc|runpy|marshal|dis|builtins)\b.*"
    r"|sys\.(modules|_getframe|setprofile|settrace)\b.*"
    r"|exec|eval|compile|globals|vars|__import__|__builtins__|gptviz\..*"
)
INSIDES = re.compile(r"__(globals|code|closure|subclasses)__|f_(back|globals|locals)|tb_frame")


def side_roads(name: str, code: Iterable[Statement], notebook: list[Statement]) -> list[str]:
    """What this code, from a notebook, mentions that an answer to the exercise has no need of."""
    code = list(code)
    allowed = {*exercises_before(name), *PRELUDE}
    own = {each for s in code if isinstance(s.node, DEFINITIONS) for each in s.binds}
    own_so_far: set[str] = set()
    imported = dict(pair for s in [*notebook, *code] for pair in _imports(s.node))
    found = []
    for statement in code:
        is_definition = isinstance(statement.node, DEFINITIONS)
        own_so_far |= statement.binds if is_definition else set()
        defined = own if is_definition else own_so_far
        local = dict(_imports(statement.node))
        for root, rest in _mentions(statement.node):
            is_global = root in statement.uses and root not in defined
            path = local.get(root, imported.get(root, root)) + rest
            if insides := INSIDES.search(rest):
                found.append(insides[0])
            elif not root and COURSE.fullmatch(rest):
                found.append(rest)
            elif (is_global or root in local) and _is_off_limits(path, allowed):
                found.append(path)
    return list(dict.fromkeys(found))


def _is_off_limits(path: str, allowed: set[str]) -> bool:
    package, *steps = path.split(".")
    if package == "gptref":
        return allowed.isdisjoint(steps[:2]) or "fast" in steps
    return path != "gptcheck.check" and bool(COURSE.fullmatch(path) or PRYING.fullmatch(path))


def _imports(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the dotted path that it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((each.asname, each.name) for each in node.names if each.asname)
            yield from (
                (top, top) for e in node.names if not e.asname for top in e.name.split(".")[:1]
            )
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                is_all = each.name == "*" and COURSE.fullmatch(node.module or "")
                for member in gptref.__all__ if is_all else [each.name]:
                    yield each.asname or member, f"{node.module}.{member}"


def _mentions(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name with its attributes, as ("a", ".b.c"). Other attributes, and text, have no name."""
    rest = ""
    while isinstance(node, ast.Attribute):
        rest = f".{node.attr}{rest}"
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id, rest
        return
    if rest:
        yield "", rest
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
        yield "", node.value
    for child in ast.iter_child_nodes(node):
        yield from _mentions(child)
