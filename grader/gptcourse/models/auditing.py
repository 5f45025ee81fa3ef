"""The `audit` command: finding the model in a user's script or notebook, and auditing it."""

import ast
import dataclasses
import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import torch
from torch import nn

from gptcheck import AuditReport, audit
from gptcheck.auditing.subject import MAX_PARAMETERS
from gptcourse.models.guarding import Stopped, no_training_or_saving
from gptcourse.models.running_files import MODULE_NAME, as_users_script, describe_error, run_file
from gptref import CourseError


def audit_file(path: Path, expression: str | None, arguments: Sequence[str]) -> AuditReport:
    """Run a file, build the model that an expression gives or else its own, and audit that."""
    path = path.resolve()
    with as_users_script(path, arguments) as namespace:
        run = run_file(path, namespace)
        if run.interruption:
            click.echo(f"{run.interruption}\n")
        with no_training_or_saving():
            expression = expression or _choose_expression(path, namespace, run.first_error)
        click.echo(f"Auditing `{expression}` from {path.name}.\n")
        return audit(_evaluate(expression, namespace, run.first_error))


def _evaluate(expression: str, namespace: dict[str, Any], earlier_error: str) -> Any:
    try:
        code = compile(ast.parse(expression.strip(), mode="eval"), "--model", "eval")
    except (SyntaxError, ValueError):
        raise CourseError(
            '--model takes one Python expression, as in --model "GPT(GPTConfig())".'
        ) from None
    try:
        with no_training_or_saving():
            return eval(code, namespace)
    except Stopped as stop:
        raise CourseError(
            f"`{expression}` would {stop}, so the audit has stopped it. Give --model an expression "
            "that only builds the model."
        ) from None
    except (Exception, SystemExit) as error:
        message = f"`{expression}` raises {describe_error(error)}"
        if isinstance(error, NameError) and earlier_error:
            message += "\nThat may be because of the error above. Fix that first."
        raise CourseError(message) from None


def _choose_expression(path: Path, namespace: dict[str, Any], earlier_error: str) -> str:
    """Return the name of the file's model, or else a call that builds its last class."""
    models = {name: value for name, value in namespace.items() if _is_language_model(value)}
    parts = {id(part) for model in models.values() for part in list(model.modules())[1:]}
    names = {id(model): name for name, model in reversed(models.items()) if id(model) not in parts}
    if len(names) == 1 or "model" in names.values():
        return "model" if "model" in names.values() else next(iter(names.values()))
    if names:
        listed = sorted(names.values())
        raise CourseError(
            f"{path.name} makes several models: {', '.join(listed)}. Say which to audit, as in "
            f"--model {listed[0]}."
        )

    classes = [name for name, value in namespace.items() if _is_users_module_class(value)]
    for expression in _list_constructions(classes, namespace):
        # Building a model on the `meta` device takes no memory.
        with suppress(Exception, Stopped), torch.device("meta"):
            model = eval(expression, namespace)
            size = sum(parameter.numel() for parameter in model.parameters())
            if _is_language_model(model) and size <= MAX_PARAMETERS:
                return expression
    if earlier_error and not classes:
        raise CourseError(
            f"No model could be built. Fix the error above, and audit {path.name} again."
        )
    if not classes:
        raise CourseError(f"{path.name} defines no `nn.Module`. Give the file that has your GPT.")
    arguments = ", ".join(inspect.signature(namespace[classes[-1]]).parameters)
    if earlier_error and not arguments:
        raise CourseError(
            f"`{classes[-1]}()` could not be built, perhaps because of the error above. Fix that, "
            f"and audit {path.name} again."
        )
    raise CourseError(
        f"{path.name} makes no model that the audit can find. Say how to build one, with your own "
        f'values in the brackets: --model "{classes[-1]}({arguments})"'
    )


def _is_language_model(value: Any) -> bool:
    """Return whether something is a whole model, and not one of its layers."""
    if not isinstance(value, nn.Module):
        return False
    matrices = [parameter for parameter in value.parameters() if parameter.dim() > 1]
    layers = [type(layer).__name__.lower() for layer in value.modules()]
    return len(matrices) > 1 and len(layers) > 4 and any("embed" in layer for layer in layers)


def _is_users_module_class(value: Any) -> bool:
    is_module_class = isinstance(value, type) and issubclass(value, nn.Module)
    return is_module_class and value.__module__ == MODULE_NAME


def _list_constructions(classes: list[str], namespace: dict[str, Any]) -> Iterator[str]:
    """Yield calls that may build a model: each class, the last first, with each of the configs."""
    configs = []
    for name, value in namespace.items():
        if any(word in name.lower() for word in ("config", "cfg", "args")):
            is_class = isinstance(value, type)
            if is_class or isinstance(value, dict) or dataclasses.is_dataclass(value):
                configs.append(f"{name}()" if is_class else name)
    for name in reversed(classes):
        for config in ["", *configs]:
            yield f"{name}({config})"
