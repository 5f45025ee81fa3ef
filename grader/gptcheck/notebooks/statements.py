"""Reading answers out of a notebook, each with the imports and helpers that it needs."""

import ast
import linecache
import symtable
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

from gptcheck.notebooks.reading import read_notebook

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(frozen=True, eq=False)
class Statement:
    """One top-level statement of a code cell."""

    source: str
    node: ast.stmt
    binds: frozenset[str]
    uses: frozenset[str]


def notebook_statements(path: Path) -> list[Statement]:
    """The statements of a notebook's code cells, in order."""
    cells = read_notebook(path)["cells"]
    return [s for c in cells if c.get("cell_type") == "code" for s in statements(c["source"])]


def statements(cell: str) -> list[Statement]:
    """The statements of one cell. A cell that does not parse has none."""
    return [] if syntax_error(cell) else [replace(s) for s in _parsed(cell)]


def syntax_error(cell: str) -> str:
    """Why a cell does not parse, or "" if it does."""
    try:
        _parsed(cell)
    except SyntaxError as error:
        return f"{error.msg}, on line {error.lineno}"
    except Exception:  # IPython's translation of magics fails in many ways on arbitrary text.
        return "it is not Python"
    return ""


@lru_cache(maxsize=1)
def _parsed(cell: str) -> list[Statement]:
    with warnings.catch_warnings(action="ignore"):
        try:
            code, tree = cell, ast.parse(cell)
        except SyntaxError:  # It may hold magics. Translating those is slow, so it comes second.
            code = TransformerManager().transform_cell(cell)
            tree = ast.parse(code)
        lines = code.split("\n")
        return [_statement(node, lines) for node in tree.body]


def compiled(statement: Statement) -> CodeType:
    """A statement ready to run, whose lines a traceback can show."""
    filename = f"<your code {hash(statement.source):x}>"
    linecache.cache[filename] = (0, None, statement.source.splitlines(keepends=True), filename)
    return compile(statement.source, filename, "exec")


def _statement(node: ast.stmt, lines: list[str]) -> Statement:
    if isinstance(node, DEFINITIONS):
        first = min(part.lineno for part in [node, *node.decorator_list])
        source = "\n".join(lines[first - 1 : node.end_lineno])
    elif isinstance(node, ast.Assign) and node.col_offset == 0:  # `export` keeps its layout.
        *whole, last = lines[node.lineno - 1 : node.end_lineno]
        source = "\n".join([*whole, last.encode()[: node.end_col_offset].decode()])
    else:
        source = ast.unparse(node)
    table = symtable.symtable(source, "<cell>", "exec")
    binds = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    if isinstance(node, ast.Assign):  # As in `LayerNorm.forward = forward`.
        owners = [t.value for t in node.targets if isinstance(t, ast.Attribute | ast.Subscript)]
        binds |= {owner.id for owner in owners if isinstance(owner, ast.Name)}
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        binds.add("*")
    private = set() if isinstance(node, DEFINITIONS) else _comprehension_variables(node)
    return Statement(
        source, node, frozenset(binds - private), frozenset(_global_names(table)) - private
    )


def _comprehension_variables(node: ast.stmt) -> set[str]:
    """Names that live only inside comprehensions. From Python 3.12, symtable calls them global."""

    def names(*trees: ast.AST) -> set[ast.Name]:
        return {each for tree in trees for each in ast.walk(tree) if isinstance(each, ast.Name)}

    private: set[ast.Name] = set()
    for each in ast.walk(node):
        if loops := getattr(each, "generators", None):
            bound = {name.id for name in names(*(loop.target for loop in loops))}
            private |= {name for name in names(each) - names(loops[0].iter) if name.id in bound}
    return {name.id for name in private} - {name.id for name in names(node) - private}


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from _global_names(child)


def definition(name: str, among: Iterable[Statement]) -> Statement | None:
    """The last `def` or `class` of a name, or failing that, the last statement that binds it."""
    binders = [s for s in among if name in s.binds]
    return next(reversed([s for s in binders if isinstance(s.node, DEFINITIONS)] or binders), None)


def is_unwritten(statement: Statement) -> bool:
    """Whether a definition still holds the stub's placeholder, with no code before it."""
    for function in ast.walk(statement.node):
        if isinstance(function, ast.FunctionDef):
            body = [node for node in function.body if not isinstance(node, ast.Expr)]
            if body and ast.unparse(body[0]).startswith("raise NotImplementedError"):
                return True
    return False


def with_helpers(
    answer: Statement, among: list[Statement], given: Collection[str], exercises: Collection[str]
) -> list[Statement]:
    """An answer and the statements that it depends on, in the notebook's order.

    Names in `given` are supplied by the caller. A scratch variable that took the name of one of
    the `exercises` is not a helper.
    """
    needed = {answer}
    seen = set(given)
    waiting = {"*", *answer.uses, *answer.binds}
    while waiting := waiting - seen:
        name = waiting.pop()
        seen.add(name)
        binders = [s for s in among if name in s.binds]
        if name in answer.binds:
            later = binders[binders.index(answer) + 1 :]
            binders = [s for s in later if _sets_attribute(s)]
        elif name in exercises:
            binders = [s for s in binders if isinstance(s.node, DEFINITIONS + IMPORTS)]
        needed.update(binders)
        waiting.update(*(s.uses for s in binders))
    return [s for s in among if s in needed]


def _sets_attribute(statement: Statement) -> bool:
    node = statement.node
    return isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Attribute)
