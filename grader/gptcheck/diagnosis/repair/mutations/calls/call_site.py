"""`CallSite`: one call in a program, ready to have its arguments changed."""

import ast
import inspect
from collections.abc import Hashable
from typing import Any

from torch import nn

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.diagnosis.repair.patches import Mutation, Patch, Wording


class CallSite:
    """One call: its arguments as text, and the parameters of the function that it calls."""

    def __init__(self, program: Program, call: ast.Call) -> None:
        self.program = program
        self.call = call
        self.name = last_name(call.func)
        self.raised = call is program.failing_node
        self.positional_count = len(call.args)
        self.keywords = [keyword.arg for keyword in call.keywords]
        self.arguments = [program.text(argument) for argument in (*call.args, *call.keywords)]
        if len(self.arguments) == 1 and call.args and isinstance(call.args[0], ast.GeneratorExp):
            self.arguments[0] = self.arguments[0][1:-1]  # Its brackets are the call's own.
        self.parameters = _list_parameters(program.value(call.func))
        later_parameters = self.parameters[self.positional_count :]
        self.unfilled = [name for name in later_parameters if name not in self.keywords]

    def patch(
        self,
        arguments: list[str],
        mutation: Mutation,
        *,
        prior: float,
        group: Hashable,
        detail: Wording = "",
        code: str = "",
    ) -> Patch:
        """Return a patch that gives the call these arguments."""
        program = self.program
        opening_bracket = program.source.text.index("(", program.span(self.call.func).end)
        splice = Splice(opening_bracket, program.span(self.call).end, f"({', '.join(arguments)})")
        called = self.name or program.text(self.call.func)
        quotes = {"code": code or called, "called": called}
        group = (self.name, group)
        return Patch(program, mutation, prior, (splice,), (self.call,), quotes, detail, group)


def _list_parameters(function: Any) -> list[str]:
    if isinstance(function, nn.Module):
        function = function.forward
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return []
    return [name for name in signature.parameters if name not in ("device", "dtype")]


def state_parameters(site: CallSite) -> str:
    """Return a sentence that lists the called function's parameters, if they can be read."""
    if len(site.parameters) < 2 or "args" in site.parameters:
        return ""
    listed = ", ".join(f"`{name}`" for name in site.parameters)
    return f"In order, the parameters of this call are {listed}."
