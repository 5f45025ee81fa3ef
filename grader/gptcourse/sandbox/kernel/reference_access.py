"""Spotting, in the source, that an answer may reach the reference or the checker.

The check itself refuses an answer that calls the reference. It cannot see one that compiles it,
copies its text or calls it from elsewhere. This module finds signs of those, for a person to judge.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import gptref
from gptcheck.notebooks.assembling import PRELUDE
from gptcheck.notebooks.statements import DEFINITIONS, Statement
from gptcheck.topics import exercises_before
from gptcourse.sandbox.kernel.student_modules import StudentModules

COURSE_PATH = re.compile(r"gpt(ref|check|course)(\.\w+)*")
# Ways to find or run code without naming it. gptviz is here because it holds the reference.
INTROSPECTION_PATH = re.compile(
    r"(inspect|importlib|linecache|gc|ctypes|pkgutil|pydoc|runpy|marshal|dis|builtins)\b.*"
    r"|sys\.(modules|_getframe|setprofile|settrace)\b.*"
    r"|exec|eval|compile|globals|vars|__import__|__builtins__|gptviz\..*"
)
INTERNAL_ATTRIBUTE = re.compile(
    r"__(globals|code|closure|subclasses)__|f_(back|globals|locals)|tb_frame"
)
MAX_IMPORT_CHAIN = 20


@dataclass(frozen=True)
class Mention:
    """Something in the source that may name an object.

    code        variable   suffix
    a.b.c       "a"        ".b.c"
    f().b       ""         ".b"
    "gptref"    ""         "gptref"
    """

    variable: str
    suffix: str


def find_reference_access(
    exercise: str, code: list[Statement], notebook: list[Statement], modules: StudentModules
) -> list[str]:
    """Return the suspicious names in some code, or in the student's modules that it imports.

    An example is "gptref.relu". The imports of the whole `notebook` say what the code's names mean.
    """
    allowed = {*exercises_before(exercise), *PRELUDE}
    # A module can pass on what it has imported, without ever using that itself.
    in_modules = modules.find_imported_statements(code)
    accesses = _search(code, [*in_modules, *notebook], allowed, modules)
    for module in modules.find_imported_modules(code):
        accesses += _search(module, [*in_modules, *module], allowed, modules)
    return list(dict.fromkeys(accesses))


def _search(
    code: list[Statement], context: list[Statement], allowed: set[str], modules: StudentModules
) -> list[str]:
    """Return the suspicious names in the code of one notebook or module.

    The imports in `context` also apply to it. `allowed` is what it may take from the reference.
    """
    imports = _map_imports([*context, *code])
    all_defined: set[str] = set()
    for statement in code:
        if isinstance(statement.node, DEFINITIONS):
            all_defined |= statement.binds

    accesses = []
    defined_so_far: set[str] = set()
    for statement in code:
        # A name that the student defines is their own, even if it is also imported. A function's
        # body runs later, so it sees all the definitions. Other code sees only those above it.
        if isinstance(statement.node, DEFINITIONS):
            defined_so_far |= statement.binds
            students_names = all_defined
        else:
            students_names = defined_so_far
        local_imports = _map_imports([statement])
        foreign_names = (statement.uses - students_names) | local_imports.keys()

        for mention in _find_mentions(statement.node):
            variable = mention.variable
            if internal := INTERNAL_ATTRIBUTE.search(mention.suffix):
                accesses.append(internal[0])
            elif not variable and COURSE_PATH.fullmatch(mention.suffix):
                accesses.append(mention.suffix)
            elif variable in foreign_names:
                origin = local_imports.get(variable) or imports.get(variable, variable)
                path = _follow_student_modules(origin + mention.suffix, modules)
                if _is_off_limits(path, allowed):
                    accesses.append(path)
    return accesses


def _follow_student_modules(path: str, modules: StudentModules) -> str:
    """Return what a dotted path stands for, if it leads through the student's modules.

    If mine.py has `from gptref import relu as helper`, then "mine.helper" -> "gptref.relu".
    """
    seen: set[str] = set()
    while path not in seen and len(seen) < MAX_IMPORT_CHAIN:
        seen.add(path)
        module, _, within_module = path.partition(".")
        member, dot, attributes = within_module.partition(".")
        code = modules.find_statements_in(module)
        if not code:
            break
        imports = _map_imports(code)
        if modules.find_statements_in(member) is not None:  # A package, and one of its modules.
            path = within_module
        elif member in imports:
            path = imports[member] + dot + attributes
    return path


def _is_off_limits(path: str, allowed: set[str]) -> bool:
    """Return whether an answer has no honest need of the object at this dotted path."""
    package, *parts = path.split(".")
    if package == "gptref":
        # An answer is at gptref.relu, and also in its module, at gptref.feed_forward.relu.
        possible_names = parts[:2]
        if parts[:1] == ["io"]:  # Its modules lie one level deeper.
            possible_names = parts[1:3]
        return allowed.isdisjoint(possible_names) or "fast" in parts
    if path == "gptcheck.check":
        return False
    return bool(COURSE_PATH.fullmatch(path) or INTROSPECTION_PATH.fullmatch(path))


def _map_imports(code: Iterable[Statement]) -> dict[str, str]:
    """Return the dotted path of each name that the code imports, at any depth. The last wins."""
    paths = {}
    for statement in code:
        if "import" not in statement.source:  # Walking its tree would take far longer.
            continue
        for node in ast.walk(statement.node):
            if isinstance(node, ast.Import):
                paths.update(_map_plain_import(node))
            elif isinstance(node, ast.ImportFrom):
                paths.update(_map_from_import(node))
    return paths


def _map_plain_import(node: ast.Import) -> dict[str, str]:
    """`import a.b as c, d.e` -> {"c": "a.b", "d": "d"}"""
    paths = {}
    for alias in node.names:
        if alias.asname:
            paths[alias.asname] = alias.name
        else:
            package = alias.name.partition(".")[0]
            paths[package] = package
    return paths


def _map_from_import(node: ast.ImportFrom) -> dict[str, str]:
    """`from a import b as c` -> {"c": "a.b"}. A `*` from the course may bring any of gptref."""
    paths = {}
    for alias in node.names:
        if alias.name == "*" and COURSE_PATH.fullmatch(node.module or ""):
            for name in gptref.__all__:
                paths[name] = f"{node.module}.{name}"
        else:
            paths[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    return paths


def _find_mentions(node: ast.AST) -> Iterator[Mention]:
    """Yield each variable with its attributes, each other attribute, and each one-word string."""
    attributes = ""
    while isinstance(node, ast.Attribute):
        attributes = f".{node.attr}{attributes}"
        node = node.value
    if isinstance(node, ast.Name):
        yield Mention(node.id, attributes)
        return
    if attributes:
        yield Mention("", attributes)
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
        yield Mention("", node.value)
    for child in ast.iter_child_nodes(node):
        yield from _find_mentions(child)
