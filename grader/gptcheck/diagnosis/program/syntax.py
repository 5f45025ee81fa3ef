"""Walking the part of a syntax tree that runs, and making it report its values."""

import ast
import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

NOTE = "__note__"
LONGEST_HISTORY = 64


def children(node: ast.AST) -> Iterator[ast.AST]:
    """Without docstrings, annotations, and the insides of f-strings and patterns."""
    skipped = [getattr(node, name, None) for name in ("annotation", "returns", "pattern")]
    for child in [] if isinstance(node, ast.JoinedStr) else ast.iter_child_nodes(node):
        is_text = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if not is_text and all(child is not each for each in skipped):
            yield child


def walk(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in children(node):
        yield from walk(child)


def head(statement: ast.AST) -> list[ast.AST]:
    """The nodes of a statement, without those of the statements inside it."""
    parts = [c for c in children(statement) if not isinstance(c, ast.stmt | ast.ExceptHandler)]
    return [node for part in parts for node in walk(part)]


def holds_slices(node: ast.AST) -> bool:
    """Such an expression cannot stand in brackets by itself."""
    items = node.elts if isinstance(node, ast.Tuple) else []
    return any(isinstance(each, ast.Slice) for each in (node, *items)) or type(node) is ast.Starred


def call_of(name: str, at: ast.AST, number: int, *given: ast.expr) -> ast.Call:
    """`name(number, *given)`, placed where a node is."""
    function, first = (
        ast.copy_location(each, at) for each in (ast.Name(name, ast.Load()), ast.Constant(number))
    )
    return ast.copy_location(ast.Call(function, [first, *given], []), at)


def turn_into(node: ast.AST, other: ast.AST) -> None:
    node.__class__, node.__dict__ = type(other), other.__dict__


def snapshot(value: Any) -> Any:
    """A copy that no later line can change, made unseen by whatever records torch's calls."""
    if isinstance(value, Tensor):
        with torch._C.DisableTorchFunction():
            return value.detach().clone()
    return type(value)(map(snapshot, value)) if type(value) in (list, tuple) else value


class Notes:
    """Code in which each expression hands its value to `note`."""

    def __init__(self, text: str) -> None:
        self.nodes, self.tree = list(walk(ast.parse(text))), ast.parse(text)
        self.last: dict[ast.AST, Any] = {}
        self.history: dict[ast.AST, list[Any]] = defaultdict(list)
        for index, node in enumerate(list(walk(self.tree))):
            is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            if isinstance(node, ast.expr) and is_read and not holds_slices(node):
                turn_into(node, call_of(NOTE, node, index, copy.copy(node)))

    def note(self, index: int, value: Any) -> Any:
        node = self.nodes[index]
        self.last[node] = value
        if len(self.history[node]) < LONGEST_HISTORY:
            self.history[node].append(snapshot(value))
        return value
