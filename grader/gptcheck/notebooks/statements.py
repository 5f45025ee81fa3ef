"""Cutting a cell into top-level statements, each with the names that it binds, uses and changes.

A notebook's code is run a statement at a time, so that one that fails does not take the rest of its
cell with it, and so that an answer can be run with only the statements that it needs.
"""

import ast
import linecache
import re
import symtable
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

from gptcheck.notebooks.names import DEFINITIONS, bound_names, changed_names, used_names

NOTEBOOK_CODE = "<your code"  # How the file name of every statement begins.
IMPORTS = (ast.Import, ast.ImportFrom)
START_LENGTH = 60
DEMO_MAGIC = "%%demo"
# Magics that run the code after them just as it stands.
WRAPPER_MAGICS = re.compile(r"\A\s*%%(?:time|capture|prun)\b.*|^%time +", re.MULTILINE)
# A line such as `%pip list`, `!ls` or `files = !ls`. The group is its indentation.
MAGIC_LINE = re.compile(r"^([ \t]*)(?:\w+ *= *)?[%!]\w.*", re.MULTILINE)
# IPython's search for magics takes minutes over long prose. So a cell that is larger than this is
# given to IPython only if it is Python but for a few magics.
MAX_LINES = 200
MAX_CHARACTERS = 20_000
MAX_MAGICS = 10
TOO_LARGE = (
    f"it has over {MAX_LINES} lines or {MAX_CHARACTERS:,} characters, and is not Python with at "
    f"most {MAX_MAGICS} magics"
)


@dataclass(frozen=True, eq=False)
class Statement:
    """One top-level statement of a code cell. Two with the same text are still different."""

    source: str
    node: ast.stmt
    binds: frozenset[str]  # The names that it assigns, defines or imports.
    uses: frozenset[str]  # The global names that it reads.
    changes: frozenset[str]  # The names whose objects it alters. For a function: when it is called.
    cell: int = 0  # The index of its cell, among those that were read.

    @property
    def start(self) -> str:
        """Enough of its first line for a learner to find it by."""
        return start_of(self.source)

    @property
    def is_definition(self) -> bool:
        """Whether it is a `def` or a `class`."""
        return isinstance(self.node, DEFINITIONS)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, IMPORTS)


@dataclass(frozen=True)
class _ParsedCell:
    statements: list[Statement]
    error: str = ""  # Why it does not parse, and so has no statements.


def statements(source: str, cell: int = 0) -> list[Statement]:
    """Return the statements of one cell. A demonstration or a broken cell has none."""
    if is_demonstration(source):
        return []
    return [replace(statement, cell=cell) for statement in _parse_cell(source).statements]


def syntax_error(source: str) -> str:
    """Return why a cell does not parse, or "" if it does."""
    return _parse_cell(source).error


def describe_syntax_error(error: SyntaxError) -> str:
    """Return a description such as "invalid syntax, on line 3: `def f(x)`"."""
    description = error.msg
    if error.lineno:
        description += f", on line {error.lineno}"
    line = start_of(error.text or "")
    if line:
        description += f": `{line}`"
    return description


def start_of(source: str) -> str:
    """Return enough of some code's first line to find the code by."""
    return source.strip()[:START_LENGTH].partition("\n")[0]


def demonstration_body(source: str) -> str | None:
    """Return a `%%demo` cell with the magic's line made blank, or None for any other cell."""
    for line in source.splitlines(keepends=True):
        text = line.strip()
        if text.startswith(DEMO_MAGIC):
            return source.replace(line, "\n", 1)
        if text and not text.startswith("#"):  # Only comments may stand above the magic.
            return None
    return None


def is_demonstration(source: str) -> bool:
    return demonstration_body(source) is not None


def is_cell_magic(source: str) -> bool:
    """Return whether a cell is handed to a magic, such as `%%timeit`, and so defines nothing."""
    if is_demonstration(source):
        return True
    return source.lstrip().startswith("%%") and not WRAPPER_MAGICS.match(source)


def compile_statement(statement: Statement) -> CodeType:
    """Compile a statement, such that a traceback or `inspect` can show its lines."""
    source = _pad_to_its_line(statement)
    filename = filename_of(statement)
    linecache.cache[filename] = (0, None, source.splitlines(keepends=True), filename)
    return compile(source, filename, "exec")


def filename_of(statement: Statement) -> str:
    """Return the made-up file name under which a statement is compiled."""
    return f"{NOTEBOOK_CODE} {hash(_pad_to_its_line(statement)):x}>"


def _pad_to_its_line(statement: Statement) -> str:
    """Return a statement's source below blank lines, so its lines are numbered as in the cell."""
    return "\n" * (_first_line(statement.node) - 1) + statement.source


def _first_line(node: ast.stmt) -> int:
    """Return the number of a statement's first line, which may be that of a decorator."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


@lru_cache(maxsize=1)  # Callers ask for a cell's syntax error, and then for its statements.
def _parse_cell(source: str) -> _ParsedCell:
    try:
        with warnings.catch_warnings(action="ignore"):
            code, tree = _translate_to_python(source)
            lines = code.split("\n")
            return _ParsedCell([_make_statement(node, lines) for node in tree.body])
    except SyntaxError as error:
        return _ParsedCell([], describe_syntax_error(error))
    except Exception:  # IPython's translation of magics fails in many ways on arbitrary text.
        return _ParsedCell([], "it is not Python")


def _translate_to_python(source: str) -> tuple[str, ast.Module]:
    """Return a cell as plain Python, with any magics translated, and its syntax tree."""
    with suppress(SyntaxError):  # Most cells have no magics, and translating is slow.
        return source, ast.parse(source)
    unwrapped = WRAPPER_MAGICS.sub("", source)
    if len(source.splitlines()) > MAX_LINES or len(source) > MAX_CHARACTERS:
        try:
            ast.parse(MAGIC_LINE.sub(r"\1pass", unwrapped, count=MAX_MAGICS))
        except SyntaxError as error:
            error.msg = f"{TOO_LARGE}: {error.msg}"
            raise
    # IPython drops the blank lines at the top. They are put back, to keep the lines' numbers.
    leading_space = unwrapped.removesuffix(unwrapped.lstrip())
    code = "\n" * leading_space.count("\n") + TransformerManager().transform_cell(unwrapped)
    return code, ast.parse(code)


def _make_statement(node: ast.stmt, lines: list[str]) -> Statement:
    source = _source_of(node, lines)
    try:
        table = symtable.symtable(source, "<cell>", "exec")
    except SyntaxError as error:
        # Some errors, such as a repeated argument, get past `ast.parse`. Their lines are counted
        # from the start of the statement, and must be counted from the start of the cell.
        error.lineno = (error.lineno or 1) + _first_line(node) - 1
        error.text = lines[min(error.lineno, len(lines)) - 1]
        raise
    return Statement(
        source,
        node,
        binds=bound_names(node, table),
        uses=used_names(node, table),
        changes=changed_names(node),
    )


def _source_of(node: ast.stmt, lines: list[str]) -> str:
    """Return a statement's source. Definitions and assignments keep their layout, for `export`."""
    if isinstance(node, DEFINITIONS):
        return "\n".join(lines[_first_line(node) - 1 : node.end_lineno])
    if isinstance(node, ast.Assign) and node.col_offset == 0:
        *whole_lines, last_line = lines[node.lineno - 1 : node.end_lineno]
        # Another statement may follow a semicolon. The offset counts bytes, and not characters.
        last_line = last_line.encode()[: node.end_col_offset].decode()
        return "\n".join([*whole_lines, last_line])
    return ast.unparse(node)
