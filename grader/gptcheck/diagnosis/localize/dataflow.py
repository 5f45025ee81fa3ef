"""Which statement made each value of a run, and which statements read it.

It is worked out from the order in which the expressions ran. So it follows loops, helpers and
changes in place, and knows which of several assignments to a variable was the last.
"""

import ast
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from gptcheck.diagnosis.localize.value_sets import Numbers, read_numbers
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import last_name

Variable = tuple[ast.AST | None, str]  # Its function, or None for an attribute, and its name.

CHANGING_METHODS = {"append", "extend", "insert", "pop", "remove", "sort", "reverse", "update"}


@dataclass(frozen=True, eq=False)
class Value:
    """What one expression came to, once."""

    node: ast.AST
    numbers: Numbers | None
    is_none: bool
    statement: ast.stmt  # The one that holds the expression.
    # For a variable or a helper's result, the statements that gave it this value, the latest last.
    writers: tuple[ast.stmt, ...]
    callee: Any  # For a call, what was called this time. In a loop over layers, that changes.

    @property
    def is_read(self) -> bool:
        """Return whether the value is only fetched here, and was made elsewhere."""
        return bool(self.writers) or isinstance(self.node, ast.Name | ast.Attribute)

    @property
    def is_single_integer(self) -> bool:
        return self.numbers is not None and self.numbers.is_single_integer

    @property
    def maker(self) -> ast.stmt:
        """Return the statement that made the value."""
        return self.writers[-1] if self.writers else self.statement

    @property
    def origin(self) -> ast.AST:
        """Return the expression that made the value, or its statement if it is only read here."""
        return self.maker if self.is_read else self.node


class Dataflow:
    """The values of a program's failing run, in the order in which they came."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.values: list[Value] = []
        self._writers: dict[Variable, tuple[ast.stmt, ...]] = defaultdict(tuple)
        self._latest: dict[ast.AST, Any] = {}
        for node, value in program.evaluations:
            self._record(node, value)
        self.statements_read = {writer for value in self.values for writer in value.writers}

    def find_private_feeders(self, statement: ast.stmt) -> set[ast.stmt]:
        """Return the statements that make a value which only this statement reads."""
        read_here = {value.maker for value in self.values if value.statement is statement}
        read_elsewhere = {
            value.maker
            for value in self.values
            if value.writers and value.statement is not statement
        }
        return read_here - read_elsewhere - {statement}

    def _record(self, node: ast.AST, value: Any) -> None:
        statement = self.program.statement_of(node)
        writers: tuple[ast.stmt, ...] = ()
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            writers = self._writers[self._identify(node)]
        elif isinstance(node, ast.Call) and self._is_helpers_result(node):
            writers = (self.values[-1].statement,)
        self._latest[node] = value
        callee = self._latest.get(node.func) if isinstance(node, ast.Call) else None
        numbers = read_numbers(value)
        self.values.append(Value(node, numbers, value is None, statement, writers, callee))

        parent = self.program.parents[node]
        for target in _list_targets(parent, node):
            self._write(target, statement, is_update=isinstance(parent, ast.AugAssign))
        if changed := find_changed_in_place(node):
            self._write(changed, statement, is_update=True)

    def _is_helpers_result(self, call: ast.Call) -> bool:
        """Return whether a call gives what the answer's own `return` or lambda has just given."""
        previous = self.values[-1].node
        is_returned = isinstance(self.program.parents[previous], ast.Return | ast.Lambda)
        return is_returned and self.program.value(previous) is self.program.value(call)

    def _write(self, target: ast.AST, statement: ast.stmt, is_update: bool) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                self._write(item, statement, is_update)
            return
        if isinstance(target, ast.Subscript):
            self._write(target.value, statement, is_update=True)
            is_dict_entry = isinstance(getattr(target.slice, "value", None), str)
            if not is_dict_entry:
                return
        variable = self._identify(target)
        earlier = self._writers[variable] if is_update else ()
        self._writers[variable] = (*(each for each in earlier if each is not statement), statement)

    def _identify(self, node: ast.AST) -> Variable:
        """Return the variable for a name, an attribute or an entry like `grads["x"]`."""
        text = self.program.text(node)
        if text.startswith("self."):
            return None, text
        function = self.program.function_of(node)
        outer = function and self.program.function_of(self.program.parents[function])
        if outer and self._writers[outer, text]:  # An inner function sees the outer's variables.
            is_argument = any(argument.arg == text for argument in function.args.args)
            return (function if is_argument else outer), text
        return function, text


def _list_targets(parent: ast.AST, node: ast.AST) -> list[ast.expr]:
    """Return what is assigned to, once a node has been evaluated."""
    if isinstance(parent, ast.Assign) and node is parent.value:
        return parent.targets
    if isinstance(parent, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node is parent.value:
        return [parent.target]
    if isinstance(parent, ast.For | ast.comprehension) and node is parent.iter:
        return [parent.target]
    return []


def find_changed_in_place(node: ast.AST) -> ast.expr | None:
    """Return the `x` of a call like `x.append(1)` or `x.mul_(2)`, or of `nn.init.zeros_(x)`."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return None
    if node.func.attr not in CHANGING_METHODS and not node.func.attr.endswith("_"):
        return None
    is_from_library = last_name(node.func.value) in ("init", "utils", "torch")
    return node.args[0] if is_from_library and node.args else node.func.value
