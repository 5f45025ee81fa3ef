"""Reading the model's source: the expression at a site, and where a name gets its value."""

import ast
import linecache
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from types import CodeType, FunctionType

from torch import nn

from gptcheck.auditing.tracing.graph import Site
from gptcheck.auditing.tracing.recorder import is_users
from gptcheck.judging.findings import Place
from gptcheck.tracebacks import place_in

REGISTERING_METHODS = {"register_buffer", "register_parameter", "add_module"}
CALLED_FOR_EFFECT = ("print", "append", "extend", "update", "register", "warn", "log", "_")
BYTES_PER_INSTRUCTION = 2
MAX_JOINED_LINES = 7


def place_of(site: Site) -> Place:
    """Return a site's line, with the expression that was being evaluated marked."""
    place = place_in(site.code, site.line)
    first_line, last_line, start, end = _span_of(site)
    if first_line == last_line == site.line and start is not None and end is not None:
        encoded = place.text.encode()  # Python counts columns in bytes.
        start = len(encoded[:start].decode(errors="ignore"))
        end = len(encoded[:end].decode(errors="ignore"))
        return replace(place, start=start, end=end)
    if first_line == site.line and last_line:
        return _join_lines(place, site.code, last_line)
    return place


def place_of_value(value: ast.expr, code: CodeType) -> Place:
    """Return the line on which an expression begins, with the rest of it if it is short."""
    return _join_lines(place_in(code, value.lineno), code, value.end_lineno or value.lineno)


def _join_lines(place: Place, code: CodeType, last_line: int) -> Place:
    """Add the following lines to a place's text, since `x = einsum(` alone would say nothing."""
    if not place.text or not 0 < last_line - place.line < MAX_JOINED_LINES:
        return place
    numbers = range(place.line, last_line + 1)
    lines = [linecache.getline(code.co_filename, number) for number in numbers]
    pieces = [line.partition("  #")[0].strip() for line in lines]
    return replace(place, text=" ".join(piece for piece in pieces if not piece.startswith("#")))


def expression_at(site: Site) -> ast.AST | None:
    """Return the expression that was being evaluated, or else the statement on the site's line."""
    span = _span_of(site)
    statement = None
    for node in _nodes_of(site.code):
        if isinstance(node, ast.expr):
            if (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset) == span:
                return node
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.Return) and node.lineno == site.line:
            statement = node
    return statement


def assignments_to(name: str, code: CodeType) -> Iterator[tuple[int, ast.expr]]:
    """Yield the line and the value of each statement in a function that sets `name`.

    `name` is a variable, or an attribute such as "self.mask". Setting a slice of it counts too.
    """
    for node in sorted(_nodes_of(code), key=lambda node: getattr(node, "lineno", 0)):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if name in [found for target in targets for found in _names_set_by(target)]:
                yield node.value.lineno, node.value
        elif isinstance(node, ast.Call) and _registered_name(node) == name:
            yield node.args[1].lineno, node.args[1]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == f"{name}.append":
            yield node.lineno, node
        elif isinstance(node, ast.Call) and name.removeprefix("self.").isdigit():
            # In a subclass of `nn.Sequential`, the layers are numbered arguments.
            index = int(name.removeprefix("self."))
            if ast.unparse(node.func).endswith(".__init__") and index < len(node.args):
                yield node.args[index].lineno, node.args[index]


def function_called_by(call: ast.Call, module: nn.Module) -> CodeType | None:
    """Return the user's own method or function that a call in one of a module's methods names."""
    name = ast.unparse(call.func)
    if name.startswith("self."):
        function = getattr(type(module), name.removeprefix("self."), None)
    else:
        function = getattr(type(module).__init__, "__globals__", {}).get(name)
    if isinstance(function, FunctionType) and is_users(function.__module__):
        return function.__code__
    return None


def methods_of(module: nn.Module) -> list[CodeType]:
    """Return the code of each method that the user wrote for a module, `__init__` first."""
    methods = []
    for cls in type(module).__mro__:
        if cls is not object and is_users(cls.__module__):
            functions = [item for item in vars(cls).values() if isinstance(item, FunctionType)]
            methods += [function.__code__ for function in functions]
    return sorted(methods, key=lambda code: code.co_name != "__init__")


def narrow_to_item(container: ast.expr, key: str) -> ast.expr:
    """Return the part of `nn.ModuleDict(...)` or `nn.Sequential(...)` that makes one item."""
    for node in ast.walk(container):
        if isinstance(node, ast.keyword) and node.arg == key:
            return node.value
        if isinstance(node, ast.Dict):
            for item_key, value in zip(node.keys, node.values, strict=True):
                if isinstance(item_key, ast.Constant) and item_key.value == key:
                    return value
    if isinstance(container, ast.Call) and key.isdigit() and int(key) < len(container.args):
        return container.args[int(key)]
    return container


def places_in(code: CodeType) -> list[Place]:
    """Return each line of a function that does something, in order."""
    lines = {line for _, _, line in code.co_lines() if line} - {code.co_firstlineno}
    return [place_in(code, line) for line in sorted(lines)]


def idle_places_in(code: CodeType) -> list[Place]:
    """Return a function's calls that stand alone as statements, so that their results are lost."""
    places = []
    for node in _nodes_of(code):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            name = ast.unparse(node.value.func).rpartition(".")[2]
            if not name.endswith("_") and not name.startswith(CALLED_FOR_EFFECT):
                places.append(place_of_value(node.value, code))
    return places


def text_of(code: CodeType) -> str:
    """Return a function's source without its comments, or "" if it cannot be found."""
    nodes = _nodes_of(code)
    return ast.unparse(nodes[0]) if nodes else ""


def _span_of(site: Site) -> tuple[int | None, int | None, int | None, int | None]:
    index = site.instruction // BYTES_PER_INSTRUCTION
    return next(islice(site.code.co_positions(), index, None))


def _nodes_of(code: CodeType) -> list[ast.AST]:
    """Return every node of a function's syntax tree, the definition itself first."""
    tree = _parse("".join(linecache.getlines(code.co_filename)))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            decorators = getattr(node, "decorator_list", [])
            if code.co_firstlineno == min(item.lineno for item in [node, *decorators]):
                return list(ast.walk(node))
    return []


@lru_cache(maxsize=16)
def _parse(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # Such as a notebook's cell that has magics.
        return ast.Module([], [])


def _names_set_by(target: ast.expr) -> list[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for item in target.elts for name in _names_set_by(item)]
    if isinstance(target, ast.Subscript):
        return _names_set_by(target.value)
    return [ast.unparse(target)]


def _registered_name(call: ast.Call) -> str:
    """Return "self.mask" for `self.register_buffer("mask", ...)`, and "" for any other call."""
    is_registering = isinstance(call.func, ast.Attribute) and call.func.attr in REGISTERING_METHODS
    if is_registering and len(call.args) > 1 and isinstance(call.args[0], ast.Constant):
        return f"self.{call.args[0].value!s}"
    return ""
