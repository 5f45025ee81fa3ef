"""Tracing a module's layer back to the expression in `__init__` that made it.

A mistake there shows only in `forward`, on a line that is itself right.
"""

import ast
from typing import Any

from torch import nn

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Stage
from gptcheck.judging.calling import run
from gptcheck.judging.comparing import difference
from gptcheck.watching import PartCall, watching


def find_builder(program: Program, module: Any, path: str) -> ast.AST | None:
    """Return the call that made the innermost layer on a path like "layers.2.weight".

    Layers that the answer's own source did not make are passed over.
    """
    if not isinstance(module, nn.Module) or not hasattr(module, "_modules"):
        return None
    layers = dict(module.named_modules(remove_duplicate=False))
    while path:
        if path in layers and (call := _find_call_that_made(program, layers[path])):
            return call
        path = path.rpartition(".")[0]
    return None


def find_activation_builder(program: Program, layer: Any) -> ast.AST | None:
    """Return the call that made a layer, if that layer is a fixed function.

    Such a layer has no weights, so nothing has compared it with a layer of the reference's.
    """
    if not isinstance(layer, nn.Module) or isinstance(layer, nn.Dropout):
        return None
    return None if list(layer.parameters()) else _find_call_that_made(program, layer)


def _find_call_that_made(program: Program, layer: nn.Module) -> ast.AST | None:
    calls = (node for node, value in program.evaluations if value is layer)
    return next((node for node in calls if isinstance(node, ast.Call)), None)


def find_wrong_layer(program: Program) -> ast.AST | None:
    """Return the call that made the first layer to give a wrong output for the right input."""
    module = program.run.module
    trial = program.run.trial
    has_finished = program.run.stage >= Stage.RAISES
    if not isinstance(module, nn.Module) or not has_finished or trial.case.large:
        return None
    names = sorted(_name_leaves(module) & _name_leaves(trial.reference))
    expected = {
        call.name: call for call in reversed(_record_calls(program, trial.reference, names))
    }
    for call in _record_calls(program, module, names):
        right = expected.pop(call.name, None)  # Only the first call of each layer is compared.
        if right is None or difference(call.input, right.input, trial.case.tolerance):
            continue
        if difference(call.output, right.output, trial.case.tolerance):
            return find_builder(program, module, call.name)
    return None


def _name_leaves(module: nn.Module) -> set[str]:
    """Return the names of the layers that hold no others. Each of those takes just one input."""
    return {name for name, layer in module.named_modules() if name and not list(layer.children())}


def _record_calls(program: Program, module: nn.Module, names: list[str]) -> list[PartCall]:
    with watching(module, names) as calls:
        run(program.exercise, module, program.run.trial.case)
    return calls
