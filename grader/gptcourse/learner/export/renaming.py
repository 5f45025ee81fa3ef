"""Giving a global name a new spelling in a piece of source, and leaving the rest as it was."""

import ast
import re
from collections.abc import Iterator, Mapping


def renamed(source: str, names: Mapping[str, str]) -> str:
    """The source with these names replaced, but not where they are attributes or parameters."""
    lines = source.encode().split(b"\n")  # ast counts columns in bytes.
    tree = ast.parse(source)
    found = [(node.lineno, node.col_offset, node.id) for node in _names(tree, set(names))]
    for top in tree.body:
        if isinstance(top, ast.FunctionDef | ast.ClassDef) and top.name in names:
            keyword = re.match(rb"\w+\s+", lines[top.lineno - 1])
            assert keyword
            found.append((top.lineno, keyword.end(), top.name))
    for number, column, old in sorted(found, reverse=True):
        line = lines[number - 1]
        lines[number - 1] = line[:column] + names[old].encode() + line[column + len(old.encode()) :]
    return b"\n".join(lines).decode()


def _names(node: ast.AST, wanted: set[str]) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name) and node.id in wanted:
        yield node
    inner = wanted
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        inner = wanted - {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    for child in ast.iter_child_nodes(node):
        # A parameter's default is looked up outside its function.
        yield from _names(child, wanted if isinstance(child, ast.arguments) else inner)
