"""Reading an exception with its operands: what a thing really is says what was meant."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import UNKNOWN, Study, members
from gptcheck.judging.findings import Finding, finding
from gptcheck.tracebacks import learner_frames

Operands = dict[str, Any]  # By the text that stands for each.


def operands_of(study: Study) -> Operands:
    """The values that met in the expression which raised."""
    node = study.failing
    if isinstance(node, ast.With):
        parts: list[Any] = [item.context_expr for item in node.items]
    elif isinstance(node, ast.Call):
        parts = [getattr(node.func, "value", None), *node.args, *(k.value for k in node.keywords)]
        parts += [item for each in node.args for item in getattr(each, "elts", [])]
        parts = [each for each in parts if each is not parts[0] or study.sort(each) == "tensor"]
    else:
        parts = list(ast.iter_child_nodes(node)) if node else []
    known = (part for part in parts if study.value(part) is not UNKNOWN)
    return {" ".join(study.text(part).split()): study.value(part) for part in known}


def operands_in_frame(error: BaseException) -> Operands:
    """With no source: the one layer or config at hand whose type the exception names."""
    frames = learner_frames(error)
    at_hand = dict(frames[-1][0].f_locals) if frames else {}
    at_hand |= {f"self.{name}": held for name, held in members(at_hand.get("self")).items()}
    named = {n: v for n, v in at_hand.items() if re.search(rf"\b{type(v).__name__}\b", str(error))}
    named = {n: v for n, v in named.items() if members(v)}
    return named if len(named) == 1 else {}


def read(error: BaseException, operands: Operands) -> Iterator[Finding]:
    """Facts about the operands that the exception's own text bears out, the most telling first."""
    text = str(error)
    if isinstance(error, AttributeError) and error.name and "has no attribute" in text:
        holder = next((name for name, value in operands.items() if value is error.obj), "")
        yield from _not_a_tensor(f"`{holder}`" if holder else "This", error.obj, error.name)
    if match := re.search(r"'(\w+)' object has no attribute '(\w+)'", text):
        for name, value in operands.items():
            if type(value).__name__ == match[1]:
                yield from _not_a_tensor(f"`{name}`", value, match[2])
                yield from _lacks(name, value, match[2])
    for name, value in operands.items():
        if isinstance(error, TypeError) and re.search(rf"\b{type(value).__name__}\b", text):
            yield from _not_a_tensor(f"`{name}`", value, "")
            if dataclasses.is_dataclass(value) and "subscriptable" in text:
                yield finding(
                    "attribute-as-key",
                    f"`{name}` is no dict. Its settings are attributes, read with a dot.",
                )


def _not_a_tensor(name: str, value: Any, wanted: str) -> Iterator[Finding]:
    """`wanted` is the attribute that it lacked, or "" if it was refused as an operand."""
    if wanted and not hasattr(Tensor, wanted):
        return
    if isinstance(value, nn.Sequential | nn.ModuleList) and wanted:
        return  # It is as likely to be a list's method that was meant.
    if isinstance(value, nn.Module):
        own = [f"`{each}`" for each, held in members(value).items() if isinstance(held, Tensor)]
        holds = f", and its numbers are in {' and '.join(own)}" * bool(own)
        yield finding(
            "layer-for-tensor",
            f"{name} is a layer, where a tensor is needed. Calling it gives its result{holds}.",
        )
    elif inspect.isroutine(value) or isinstance(value, type):
        kind = "class" if isinstance(value, type) else "function"
        yield finding("not-called", f"{name} is a {kind}, which has not been called.")
    elif isinstance(value, tuple) and hasattr(value, "indices"):
        yield finding(
            "values-and-indices",
            f"{name} is a pair: the values, and their indices. Take the one that you mean.",
        )
    elif type(value) is tuple:
        yield finding(
            "tuple-as-tensor", f"{name} is a tuple of {len(value)}, where one tensor is needed."
        )
    elif value is None:
        yield finding("none-used", f"{name} is None here.")
    elif isinstance(value, int | float) and wanted:
        yield finding(
            "gradient-cut" if wanted == "backward" else "number-as-tensor",
            f"{name} is a plain Python number here. `{wanted}` needs a tensor.",
        )


def _lacks(name: str, value: Any, wanted: str) -> Iterator[Finding]:
    own = list(members(value))
    alike = get_close_matches(wanted, [each for each in dir(value) if each[0] != "_"], cutoff=0.75)
    if listed := ", ".join(f"`{each}`" for each in (own or alike)[:10]):
        has = f"It has {listed}." if own else f"The nearest names that it has are {listed}."
        yield finding("no-such-attribute", f"`{name}` has no `{wanted}`. {has}")
