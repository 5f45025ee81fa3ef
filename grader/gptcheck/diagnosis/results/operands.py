"""Explaining an exception by its operands: what a thing really is says what was meant.

"'Linear' object has no attribute 'T'" means that a layer stands where its weight should.
"""

import ast
import dataclasses
import inspect
import re
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import UNKNOWN, Program, attribute_names, members
from gptcheck.diagnosis.program.syntax import receiver_of
from gptcheck.diagnosis.quoting import shorten_code
from gptcheck.diagnosis.results.analysis import Analysis, Certainty
from gptcheck.judging.cases import first_failed
from gptcheck.judging.describing import kind_of
from gptcheck.judging.findings import Failure, Finding, finding
from gptcheck.judging.verdict import Judge
from gptcheck.tracebacks import learner_frames

Operands = dict[str, Any]  # By the code that stands for each.

MISSING_ATTRIBUTE = re.compile(r"'(?P<type>\w+)' object has no attribute '(?P<attribute>\w+)'")
MIN_NAME_SIMILARITY = 0.75
MAX_NAMES_LISTED = 10


def refine_with_operands(
    analysis: Analysis, judge: Judge, failure: Failure, program: Program | None
) -> Analysis:
    """Replace what an exception means in general by what its operands show, if they show more."""
    failed_trial = first_failed(judge.trials)
    error = failure.error or (failed_trial.actual.error if failed_trial else None)
    if error is None or analysis.certainty is not Certainty.SYMPTOM:
        return analysis
    if program and program.error:
        specific = _explain_operands(program.error, _find_operands_in_source(program))
    else:
        specific = _explain_operands(error, _find_operands_in_frame(error))
    if specific is None:
        return analysis

    general = analysis.finding
    is_from_topic = any(meaning.cause in general.causes for meaning in judge.exercise.meanings)
    if is_from_topic and specific.causes == ("no-such-attribute",):
        return analysis  # The topic knows why that attribute is missing.
    explanation = specific.explanation
    if not general.causes:
        explanation += general.explanation
    refined = replace(
        general, causes=specific.causes, explanation=explanation, hint="", is_about_error_site=False
    )
    return replace(analysis, finding=refined)


def _find_operands_in_source(program: Program) -> Operands:
    """Return the values that met in the expression which raised."""
    node = program.failing_node
    operands: list[ast.AST] = []
    if isinstance(node, ast.With):
        operands += [item.context_expr for item in node.items]
    elif isinstance(node, ast.Call):
        receiver = receiver_of(node)
        if receiver and program.kind(receiver) == "tensor":
            operands.append(receiver)
        operands += node.args
        operands += [keyword.value for keyword in node.keywords]
        for argument in node.args:  # As in `torch.cat([a, b])`.
            operands += getattr(argument, "elts", [])
    elif node:
        operands += ast.iter_child_nodes(node)
    return {
        shorten_code(program.text(operand)): program.value(operand)
        for operand in operands
        if program.value(operand) is not UNKNOWN
    }


def _find_operands_in_frame(error: BaseException) -> Operands:
    """Return the one layer or config in scope whose type an exception names. Needs no source."""
    frames = learner_frames(error)
    if not frames:
        return {}
    innermost, _ = frames[-1]
    scope = dict(innermost.f_locals)
    for name, member in members(scope.get("self")).items():
        scope[f"self.{name}"] = member
    named = {
        name: value for name, value in scope.items() if _names_type(error, value) and members(value)
    }
    return named if len(named) == 1 else {}


def _names_type(error: BaseException, value: Any) -> bool:
    return re.search(rf"\b{type(value).__name__}\b", str(error)) is not None


def _explain_operands(error: BaseException, operands: Operands) -> Finding | None:
    """Return the most telling fact about the operands that the exception's own text bears out."""
    text = str(error)
    if isinstance(error, AttributeError) and error.name and "has no attribute" in text:
        names = [f"`{name}`" for name, value in operands.items() if value is error.obj]
        subject = names[0] if names else "A value on the line that fails"
        if fault := _explain_non_tensor(subject, error.obj, error.name):
            return fault
    if match := MISSING_ATTRIBUTE.search(text):
        for name, value in operands.items():
            if type(value).__name__ == match["type"]:
                fault = _explain_non_tensor(f"`{name}`", value, match["attribute"])
                if fault := fault or _suggest_attributes(name, value, match["attribute"]):
                    return fault
    if isinstance(error, TypeError):
        for name, value in operands.items():
            if not _names_type(error, value):
                continue
            if fault := _explain_non_tensor(f"`{name}`", value):
                return fault
            if dataclasses.is_dataclass(value) and "subscriptable" in text:
                return finding(
                    "attribute-as-key",
                    f"You index `{name}` with square brackets, but it is not a dict. Its settings "
                    "are attributes, so you read one by writing a dot and then its name.",
                )
    return None


def _explain_non_tensor(subject: str, value: Any, attribute: str = "") -> Finding | None:
    """Say what a value is, if it was used as a tensor and is something else.

    `attribute` is the one that it lacked, or "" if it was refused as an operand.
    """
    if attribute and not hasattr(Tensor, attribute):
        return None
    if attribute and isinstance(value, nn.Sequential | nn.ModuleList):
        return None  # It is as likely to be a list's method that was meant.
    if isinstance(value, nn.Module):
        weights = [f"`{name}`" for name, held in members(value).items() if isinstance(held, Tensor)]
        more = (
            f" If you want its own numbers, they are in {' and '.join(weights)}." if weights else ""
        )
        return finding(
            "layer-for-tensor",
            f"{subject} is a layer, but you use it as if it were a tensor. To get a layer's "
            f"output, call it, with its input in round brackets.{more}",
        )
    if inspect.isroutine(value) or isinstance(value, type):
        kind = "class" if isinstance(value, type) else "function"
        return finding(
            "not-called",
            f"{subject} is a {kind}, and you use it without calling it. Its name alone stands for "
            f"the {kind} itself. To get its result, put round brackets after it, with any "
            "arguments inside.",
        )
    if isinstance(value, tuple) and hasattr(value, "indices"):
        return finding(
            "values-and-indices",
            f"{subject} is a pair of tensors, but you use it as one. It holds both the values "
            "that were found and their indices. Pick the one that you need, with `.values` or "
            "`.indices`.",
        )
    if type(value) is tuple:
        advice = "Look at where it comes from, and take out the item that you need."
        if len(value) == 1:
            advice += " A comma at the end of a line also makes a tuple."
        fact = f"{subject} is {kind_of(value)}, but you use it as if it were a single tensor."
        return finding("tuple-as-tensor", f"{fact} {advice}")
    if value is None:
        return finding(
            "none-used",
            f"{subject} is None, but you use it as if it held a value. Look at where it comes "
            "from. An optional argument may be None, and so is the result of a function that has "
            "no `return`.",
        )
    if attribute and isinstance(value, int | float):
        return finding(
            "gradient-cut" if attribute == "backward" else "number-as-tensor",
            f"{subject} is a plain Python number, but you ask it for `.{attribute}`, as if it "
            "were a tensor. Sizes are plain numbers, and so is the result of `.item()`.",
        )
    return None


def _suggest_attributes(name: str, value: Any, missing: str) -> Finding | None:
    """List what a module or config does hold, or another value's names that are like `missing`."""
    if attributes := list(members(value)):
        opening = "It does have"
    else:
        public = [
            attribute for attribute in attribute_names(value) if not attribute.startswith("_")
        ]
        attributes = get_close_matches(missing, public, cutoff=MIN_NAME_SIMILARITY)
        opening = "Check the spelling. It does have"
    if not attributes:
        return None
    listed = ", ".join(f"`{attribute}`" for attribute in attributes[:MAX_NAMES_LISTED])
    fact = f"You ask `{name}` for `.{missing}`, but it has nothing of that name."
    return finding("no-such-attribute", f"{fact} {opening} {listed}.")
