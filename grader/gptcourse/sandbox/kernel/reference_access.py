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
from gptcourse.sandbox.kernel.student_modules import Modules

COURSE = re.compile(r"gpt(ref|check|course)(\.\w+)*")
PRYING = re.compile(
    r"(inspect|importlib|linecache|gc|ctypes|pkgutil|pydoc|runpy|marshal|dis|builtins)\b.*"
    r"|sys\.(modules|_getframe|setprofile|settrace)\b.*"
    r"|exec|eval|compile|globals|vars|__import__|__builtins__|gptviz\..*"
)
INSIDES = re.compile(r"__(globals|code|closure|subclasses)__|f_(back|globals|locals)|tb_frame")
MOST_IMPORTS_IN_A_CHAIN = 20


def side_roads(
    name: str, code: Iterable[Statement], notebook: list[Statement], modules: Modules
) -> list[str]:
    """What this code, or a module that it imports, mentions that the exercise has no need of."""
    code = list(code)
    imported = modules.imported_by(code)
    # A module can hand on what it has imported, without ever using that itself.
    in_modules = [statement for module in imported for statement in module]
    found = _side_roads(name, code, [*in_modules, *notebook], modules)
    for module in imported:
        found += _side_roads(name, module, [*in_modules, *module], modules)
    return list(dict.fromkeys(found))


def _side_roads(
    name: str, code: list[Statement], context: list[Statement], modules: Modules
) -> list[str]:
    """Those of one notebook or module. The imports of `context` say what its names stand for."""
    allowed = {*exercises_before(name), *PRELUDE}
    own = {each for s in code if isinstance(s.node, DEFINITIONS) for each in s.binds}
    own_so_far: set[str] = set()
    imported = dict(pair for s in [*context, *code] for pair in _imports(s.node))
    found = []
    for statement in code:
        is_definition = isinstance(statement.node, DEFINITIONS)
        own_so_far |= statement.binds if is_definition else set()
        defined = own if is_definition else own_so_far
        local = dict(_imports(statement.node))
        for root, rest in _mentions(statement.node):
            is_global = root in statement.uses and root not in defined
            path = local.get(root, imported.get(root, root)) + rest
            path = _through_modules(path, modules)
            if insides := INSIDES.search(rest):
                found.append(insides[0])
            elif not root and COURSE.fullmatch(rest):
                found.append(rest)
            elif (is_global or root in local) and _is_off_limits(path, allowed):
                found.append(path)
    return found


def _through_modules(path: str, modules: Modules) -> str:
    """What a path such as `mine.helper` stands for, if the student's module imported `helper`."""
    seen: set[str] = set()
    while path not in seen and len(seen) < MOST_IMPORTS_IN_A_CHAIN:
        seen.add(path)
        module, _, rest = path.partition(".")
        member, dot, rest = rest.partition(".")
        code = [statement for each in modules.called(module) for statement in each]
        imported = dict(pair for statement in code for pair in _imports(statement.node))
        if code and modules.called(member):  # A package, and then one of its modules.
            path = member + dot + rest
        elif member in imported:
            path = imported[member] + dot + rest
    return path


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
