"""Renaming global variables in source code, without changing anything else in it.

The text is edited in place, since `ast.unparse` would drop the learner's comments.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Occurrence(NamedTuple):
    line: int  # From 1.
    column: int  # In bytes, as ast counts them.
    name: str


def rename_globals(source: str, new_names: Mapping[str, str]) -> str:
    """Return the source with names replaced, but not where they are attributes or parameters."""
    lines = source.encode().split(b"\n")
    tree = ast.parse(source)
    occurrences = list(_find_uses(tree, set(new_names)))
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in new_names:
            keyword = re.match(rb"\w+\s+", lines[node.lineno - 1])  # `def` or `class`.
            assert keyword
            occurrences.append(Occurrence(node.lineno, keyword.end(), node.name))

    # From the end backwards, so that no edit shifts a column that is still to come.
    for number, start, name in sorted(occurrences, reverse=True):
        line = lines[number - 1]
        end = start + len(name.encode())
        lines[number - 1] = line[:start] + new_names[name].encode() + line[end:]
    return b"\n".join(lines).decode()


def _find_uses(node: ast.AST, names: set[str]) -> Iterator[Occurrence]:
    """Yield each use of these names, except within a function that has one as a parameter."""
    if isinstance(node, ast.Name) and node.id in names:
        yield Occurrence(node.lineno, node.col_offset, node.id)
    names_inside = names
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        names_inside = names - parameters
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.arguments):  # A default value is looked up outside its function.
            yield from _find_uses(child, names)
        else:
            yield from _find_uses(child, names_inside)
