"""Finding the global names that a top-level statement binds, uses and changes, without running it.

From these, `definitions` works out which statements an answer depends on.
"""

import ast
import symtable
from collections.abc import Iterator

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
STAR_IMPORT = "*"  # What `from x import *` is said to bind.
MUTATING_METHODS = {"append", "extend", "insert", "add", "update", "setdefault", "sort", "reverse"}


def bound_names(node: ast.stmt, table: symtable.SymbolTable) -> frozenset[str]:
    """Return the names that a statement assigns, defines or imports. `table` is its symbols."""
    names = {
        symbol.get_name()
        for symbol in table.get_symbols()
        if symbol.is_assigned() or symbol.is_imported()
    }
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        names.add(STAR_IMPORT)
    return frozenset(names - _comprehension_variables(node))


def used_names(node: ast.stmt, table: symtable.SymbolTable) -> frozenset[str]:
    """Return the global names that a statement reads, also inside its functions and classes."""
    return frozenset(_read_globals(table)) - _comprehension_variables(node)


def changed_names(node: ast.stmt) -> frozenset[str]:
    """Return the names whose objects a statement changes in place.

    Examples are `Norm.forward = f`, `table[0] = 1`, `sizes.append(3)` and `nn.init.ones_(w)`. A
    `def` or `class` is said to change only the names that it declares `global`.
    """
    names: set[str] = set()
    for child in ast.walk(node):
        if isinstance(child, ast.Global):
            names.update(child.names)
        elif not isinstance(node, DEFINITIONS):
            target = _changed_expression(child)
            while isinstance(target, ast.Attribute | ast.Subscript):  # From `a.b[0]` down to `a`.
                target = target.value
            if isinstance(target, ast.Name):
                names.add(target.id)
    return frozenset(names)


def _changed_expression(node: ast.AST) -> ast.expr | None:
    """Return the expression whose object this one node changes, if it changes any."""
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return node
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
        return None
    call = node.value
    function = ast.unparse(call.func)
    is_in_place = function.endswith("_")  # torch's convention, as in `x.add_(1)`.
    changes_first_argument = function == "setattr" or (is_in_place and "init." in function)
    if changes_first_argument and call.args:
        return call.args[0]
    if is_in_place or function.rpartition(".")[2] in MUTATING_METHODS:
        return call.func
    return None


def _read_globals(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for inner_scope in table.get_children():
        yield from _read_globals(inner_scope)


def _comprehension_variables(statement: ast.stmt) -> set[str]:
    """Return the names that occur only as the variables of top-level comprehensions.

    From Python 3.12, symtable calls them global, though they do not outlive the comprehension.
    """
    if isinstance(statement, DEFINITIONS):
        return set()
    local_nodes: set[ast.Name] = set()
    for node in ast.walk(statement):
        if not isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            continue
        variables = {name.id for loop in node.generators for name in _name_nodes(loop.target)}
        # The first iterable is evaluated outside the comprehension, as in `[x for x in x]`.
        inside = _name_nodes(node) - _name_nodes(node.generators[0].iter)
        local_nodes |= {name for name in inside if name.id in variables}
    if not local_nodes:
        return set()
    other_nodes = _name_nodes(statement) - local_nodes
    return {name.id for name in local_nodes} - {name.id for name in other_nodes}


def _name_nodes(tree: ast.AST) -> set[ast.Name]:
    return {node for node in ast.walk(tree) if isinstance(node, ast.Name)}
