"""Recovering code that a stray key has turned into Markdown."""

import ast
import re

from gptcheck.notebooks.definitions import holds_code
from gptcheck.notebooks.statements import is_demonstration, statements
from gptcourse.learner.repair.damage import RECOVERED_FROM, Problem
from gptcourse.notebook.cells import Cell, defined_names, is_code

# In JupyterLab, the keys 1 to 6 turn a cell into Markdown, and its first line into a heading.
HEADING_BEFORE_CODE = re.compile(
    r"\A#{1,6} (?=def |class |import |from \S+ import |@|%%demo|check\()"
)
DEFINITION_LINE = re.compile(r"(?m)^(def|class) .*[(:]")
ACTIONS = (ast.Call, ast.Assign, ast.Import, ast.ImportFrom)


def undo_heading(cell: Cell) -> Cell:
    """Return the cell without the # signs that JupyterLab has put before its code, if it has."""
    if is_code(cell) or not HEADING_BEFORE_CODE.match(cell["source"]):
        return cell
    source = HEADING_BEFORE_CODE.sub("", cell["source"])
    if is_demonstration(source) or looks_like_code(source):
        return cell | {"source": source, RECOVERED_FROM: Problem.MADE_HEADING}
    return cell


def restore_helpers(cells: list[Cell]) -> list[Cell]:
    """Turn text cells back into code, where they define a name that the code needs and lacks.

    Other code in a text cell may be a note, and is left alone.
    """
    suspects = [
        index
        for index, cell in enumerate(cells)
        if not holds_code(cell) and looks_like_code(cell["source"])
    ]
    if not suspects:
        return cells
    undefined = _find_undefined_names(cells)
    restored = list(cells)
    for index in suspects:
        cell = cells[index]
        if any(statement.binds & undefined for statement in statements(cell["source"])):
            restored[index] = cell | {"cell_type": "code", RECOVERED_FROM: Problem.HELPER_MADE_TEXT}
    return restored


def _find_undefined_names(cells: list[Cell]) -> set[str]:
    used: set[str] = set()
    defined: set[str] = set()
    for cell in cells:
        if holds_code(cell):
            for statement in statements(cell["source"]):
                used |= statement.uses
                defined |= statement.binds
    return used - defined


def looks_like_code(text: str) -> bool:
    """Return whether text defines, calls, assigns or imports something.

    To parse is not enough, since a single word or a heading does. A definition need not parse.
    """
    if defined_names(text) and DEFINITION_LINE.search(text) and "```" not in text:
        return True
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return any(isinstance(node, ACTIONS) for node in ast.walk(tree))
