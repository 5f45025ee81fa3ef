"""Renaming global variables in source code, without changing anything else in it.

The text is edited in place, since `ast.unparse` would drop the learner's comments.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Edit(NamedTuple):
    """A stretch of source code, and the text to put there. Lines count from 1, columns in bytes."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str

    @classmethod
    def replacing(cls, node: ast.stmt | ast.expr | ast.alias, text: str) -> "Edit":
        assert node.end_lineno and node.end_col_offset
        return cls(node.lineno, node.col_offset, node.end_lineno, node.end_col_offset, text)


def apply_edits(source: str, edits: list[Edit]) -> str:
    lines = source.encode().split(b"\n")
    # From the end backwards, so that no edit shifts a place that is still to come.
    for edit in sorted(edits, reverse=True):
        before = lines[edit.line - 1][: edit.column]
        after = lines[edit.end_line - 1][edit.end_column :]
        lines[edit.line - 1 : edit.end_line] = [before + edit.text.encode() + after]
    return b"\n".join(lines).decode()


def rename_globals(source: str, new_names: Mapping[str, str]) -> str:
    """Return the source with names replaced, but not where they are attributes or parameters."""
    changed = {old: new for old, new in new_names.items() if old != new}
    lines = source.encode().split(b"\n")
    tree = ast.parse(source)
    edits = list(_rename_uses(tree, changed))
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in changed:
            keyword = re.match(rb"\w+\s+", lines[node.lineno - 1])  # `def` or `class`.
            assert keyword
            end = keyword.end() + len(node.name.encode())
            edits.append(Edit(node.lineno, keyword.end(), node.lineno, end, changed[node.name]))
    return apply_edits(source, edits)


def _rename_uses(node: ast.AST, new_names: Mapping[str, str]) -> Iterator[Edit]:
    """Yield an edit for each use of a name, except within a function that has it as a parameter."""
    if isinstance(node, ast.Name) and node.id in new_names:
        yield Edit.replacing(node, new_names[node.id])
    if isinstance(node, ast.alias) and (node.asname or node.name) in new_names:
        # An import inside a function or a block binds the name too, so it follows the name's uses.
        yield Edit.replacing(node, f"{node.name} as {new_names[node.asname or node.name]}")
    names_inside = new_names
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        names_inside = {old: new for old, new in new_names.items() if old not in parameters}
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.arguments):  # A default value is looked up outside its function.
            yield from _rename_uses(child, new_names)
        else:
            yield from _rename_uses(child, names_inside)
