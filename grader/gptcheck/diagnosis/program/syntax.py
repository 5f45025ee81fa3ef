"""Helpers for syntax trees: walking the part that runs, and making expressions log their values."""

import ast
import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

LOG_FUNCTION = "__log__"
MAX_HISTORY = 64  # How many values are kept for an expression that runs many times.


def children(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node's children, without docstrings, annotations, patterns or parts of f-strings."""
    if isinstance(node, ast.JoinedStr):
        return
    skipped = [getattr(node, field, None) for field in ("annotation", "returns", "pattern")]
    for child in ast.iter_child_nodes(node):
        is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if not is_docstring and child not in skipped:
            yield child


def walk(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node and all that `children` reaches from it, each before its own children."""
    yield node
    for child in children(node):
        yield from walk(child)


def walk_header(statement: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a statement, without those of the statements in its body."""
    for child in children(statement):
        if not isinstance(child, ast.stmt | ast.ExceptHandler):
            yield from walk(child)


def last_name(node: ast.AST) -> str:
    """Return the name that a node ends in: `torch.sqrt` -> "sqrt". It is "" for other nodes."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def names_in(node: ast.AST) -> set[str]:
    """Return the names of all the variables that appear in a node."""
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def has_body(statement: ast.AST) -> bool:
    """Return whether a statement holds others, as `if`, `for` and `def` do."""
    return hasattr(statement, "body")


def assigned_target(statement: ast.AST) -> ast.expr | None:
    """Return what a plain assignment assigns to, or None for any other statement."""
    return statement.targets[0] if isinstance(statement, ast.Assign) else None


def receiver_of(call: ast.Call) -> ast.expr | None:
    """Return what stands before the dot in a call: `x.sum()` -> `x`."""
    return getattr(call.func, "value", None)


def can_be_bracketed(node: ast.AST) -> bool:
    """Return whether an expression may stand in brackets, which `1:3, 0` and `*items` may not."""
    if isinstance(node, ast.Tuple):
        return not any(isinstance(item, ast.Slice) for item in node.elts)
    return not isinstance(node, ast.Slice | ast.Starred)


def make_call(function: str, location: ast.AST, index: int, *arguments: ast.expr) -> ast.Call:
    """Return the node for `function(index, *arguments)`, with the position of another node."""
    name = ast.copy_location(ast.Name(function, ast.Load()), location)
    first_argument = ast.copy_location(ast.Constant(index), location)
    return ast.copy_location(ast.Call(name, [first_argument, *arguments], []), location)


def overwrite_node(node: ast.AST, replacement: ast.AST) -> None:
    """Turn a node into another, in place, so that its parent need not be changed."""
    node.__class__ = type(replacement)
    node.__dict__ = replacement.__dict__


def snapshot(value: Any) -> Any:
    """Return a copy that no later line can change. Whatever traces torch does not see it made."""
    if isinstance(value, Tensor):
        with torch._C.DisableTorchFunction():
            return value.detach().clone()
    if type(value) in (list, tuple):
        return type(value)(snapshot(item) for item in value)
    return value


class ValueLog:
    """Code in which each expression logs its value: `a + 1` becomes `log(log(a) + log(1))`.

    Build `logging_tree` with `hooks` among its globals, and run it. The values are filed under
    `nodes`, which are those of the unchanged text.
    """

    def __init__(self, text: str) -> None:
        self.nodes = list(walk(ast.parse(text)))
        self.latest: dict[ast.AST, Any] = {}
        self.history: dict[ast.AST, list[Any]] = defaultdict(list)
        self.evaluations: list[tuple[ast.AST, Any]] = []  # The same, in the order of the run.
        self.hooks = {LOG_FUNCTION: self._log}
        self.logging_tree = ast.parse(text)
        for index, node in enumerate(list(walk(self.logging_tree))):
            is_written_to = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            if isinstance(node, ast.expr) and can_be_bracketed(node) and not is_written_to:
                overwrite_node(node, make_call(LOG_FUNCTION, node, index, copy.copy(node)))

    def _log(self, index: int, value: Any) -> Any:
        node = self.nodes[index]
        self.latest[node] = value
        if len(self.history[node]) < MAX_HISTORY:
            self.history[node].append(snapshot(value))
            self.evaluations.append((node, self.history[node][-1]))
        return value
