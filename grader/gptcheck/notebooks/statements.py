"""A cell's statements, each with the names that it defines, uses and changes."""

import ast
import linecache
import re
import symtable
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

NOTEBOOK_CODE = "<your code"
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
ALTERING = {"append", "extend", "insert", "add", "update", "setdefault", "sort", "reverse"}
# Magics that run the code after them just as it stands.
WRAPPERS = re.compile(r"\A\s*%%(?:time|capture|prun)\b.*|^%time +", re.MULTILINE)
# IPython's search for magics takes minutes over long prose, so a cell that is larger than this is
# first seen to be code.
MOST_LINES, MOST_CHARACTERS, MOST_MAGICS = 200, 20_000, 10
MAGIC_LINE = re.compile(r"^([ \t]*)(?:\w+ *= *)?[%!]\w.*", re.MULTILINE)
TOO_LARGE = (
    f"it has over {MOST_LINES} lines or {MOST_CHARACTERS:,} characters, and is not Python with at "
    f"most {MOST_MAGICS} magics"
)


@dataclass(frozen=True, eq=False)
class Statement:
    """One top-level statement of a code cell."""

    source: str
    node: ast.stmt
    binds: frozenset[str]
    uses: frozenset[str]
    changes: frozenset[str]  # Names whose object it alters. For a function: when it is called.
    cell: int = 0  # Its cell's place among those that were read.

    @property
    def start(self) -> str:
        return start_of(self.source)


def start_of(source: str) -> str:
    """Enough of some code to find it by."""
    return source.strip()[:60].partition("\n")[0]


def statements(source: str, cell: int = 0) -> list[Statement]:
    """The statements of one cell. A cell that does not parse has none."""
    if is_demonstration(source) or syntax_error(source):
        return []
    return [replace(statement, cell=cell) for statement in _read(source)[0]]


def demonstration_body(source: str) -> str | None:
    """A `%%demo` cell with that line made blank, or None for any other cell."""
    for line in source.splitlines(keepends=True):
        if line.lstrip().startswith("%%demo"):
            return source.replace(line, "\n", 1)
        if line.strip() and not line.lstrip().startswith("#"):  # Comments may stand above it.
            break
    return None


def is_demonstration(source: str) -> bool:
    return demonstration_body(source) is not None


def is_cell_magic(source: str) -> bool:
    """Whether a cell is handed to a magic, such as `%%timeit`, and so defines nothing."""
    is_magic = source.lstrip().startswith("%%") and not WRAPPERS.match(source)
    return is_magic or is_demonstration(source)


def syntax_error(cell: str) -> str:
    """Why a cell does not parse, or "" if it does."""
    return _read(cell)[1]


def describe_syntax_error(error: SyntaxError) -> str:
    """What is wrong, on which line, and the start of that line."""
    where = f", on line {error.lineno}" if error.lineno else ""
    line = start_of(error.text or "")
    return f"{error.msg}{where}: `{line}`" if line else f"{error.msg}{where}"


@lru_cache(maxsize=1)
def _read(cell: str) -> tuple[list[Statement], str]:
    """A cell's statements, or else why it has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            code, tree = _as_python(cell)
            lines = code.split("\n")
            return [_statement(node, lines) for node in tree.body], ""
    except SyntaxError as error:
        return [], describe_syntax_error(error)
    except Exception:  # IPython's translation of magics fails in many ways on arbitrary text.
        return [], "it is not Python"


def _as_python(cell: str) -> tuple[str, ast.Module]:
    """A cell's code and its syntax tree. Translating magics is slow, so it is tried second."""
    with suppress(SyntaxError):
        return cell, ast.parse(cell)
    unwrapped = WRAPPERS.sub("", cell)
    if len(cell.splitlines()) > MOST_LINES or len(cell) > MOST_CHARACTERS:
        try:
            ast.parse(MAGIC_LINE.sub(r"\1pass", unwrapped, count=MOST_MAGICS))
        except SyntaxError as error:
            error.msg = f"{TOO_LARGE}: {error.msg}"
            raise
    # IPython drops the blank lines at the top. They are put back, to keep the lines' numbers.
    blank_lines = unwrapped.removesuffix(unwrapped.lstrip()).count("\n")
    code = "\n" * blank_lines + TransformerManager().transform_cell(unwrapped)
    return code, ast.parse(code)


def compile_statement(statement: Statement) -> CodeType:
    """A statement ready to run, whose lines a traceback can show."""
    source, filename = _as_in_its_cell(statement), filename_of(statement)
    linecache.cache[filename] = (0, None, source.splitlines(keepends=True), filename)
    return compile(source, filename, "exec")


def filename_of(statement: Statement) -> str:
    """What a traceback calls the file that a statement is in."""
    return f"{NOTEBOOK_CODE} {hash(_as_in_its_cell(statement)):x}>"


def _as_in_its_cell(statement: Statement) -> str:
    """With blank lines above it, so that its lines are numbered as in the cell."""
    return "\n" * (_first_line(statement.node) - 1) + statement.source


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def _statement(node: ast.stmt, lines: list[str]) -> Statement:
    if isinstance(node, DEFINITIONS):
        source = "\n".join(lines[_first_line(node) - 1 : node.end_lineno])
    elif isinstance(node, ast.Assign) and node.col_offset == 0:  # `export` keeps its layout.
        *whole, last = lines[node.lineno - 1 : node.end_lineno]
        source = "\n".join([*whole, last.encode()[: node.end_col_offset].decode()])
    else:
        source = ast.unparse(node)
    try:
        table = symtable.symtable(source, "<cell>", "exec")
    except SyntaxError as error:  # Such as a repeated argument. Its line is counted from `source`.
        error.lineno = (error.lineno or 1) + _first_line(node) - 1
        error.text = lines[min(error.lineno, len(lines)) - 1]
        raise
    binds = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        binds.add("*")
    private = set() if isinstance(node, DEFINITIONS) else _comprehension_variables(node)
    uses = frozenset(_global_names(table)) - private
    return Statement(source, node, frozenset(binds - private), uses, frozenset(_changed(node)))


def _changed(node: ast.stmt) -> Iterator[str]:
    """As in `Norm.forward = f`, `table[0] = 1`, `sizes.append(3)` and `nn.init.ones_(w)`."""
    for each in ast.walk(node):
        target: ast.AST | None = None
        if isinstance(each, ast.Global):
            yield from each.names
        elif isinstance(node, DEFINITIONS):
            continue
        elif isinstance(each, ast.Attribute | ast.Subscript) and isinstance(each.ctx, ast.Store):
            target = each
        elif isinstance(each, ast.Expr) and isinstance(call := each.value, ast.Call):
            called = ast.unparse(call.func)
            fills = called == "setattr" or (called.endswith("_") and "init." in called)
            alters = called.endswith("_") or called.rpartition(".")[2] in ALTERING
            target = call.args[0] if fills and call.args else call.func if alters else None
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id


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
