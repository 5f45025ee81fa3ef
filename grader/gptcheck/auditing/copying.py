"""Copying a model so completely that nothing done to the copy can reach the original.

`copy.deepcopy` is not enough. It refuses a tensor that is part of a gradient's graph, and it does
not copy a lambda, which would go on calling the original's layers.
"""

import copy
from collections import defaultdict
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.tracebacks import one_line
from gptref import CourseError

TORCH_ATTRIBUTES = set(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}


@dataclass
class Contents:
    """All that a model holds, also in plain lists and attributes, where torch does not look."""

    modules: dict[str, nn.Module] = field(default_factory=dict)
    tensors: dict[int, Tensor] = field(default_factory=dict)  # By their ids.
    names: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    functions: list[FunctionType] = field(default_factory=list)


def list_contents(model: nn.Module) -> Contents:
    contents = Contents()

    def visit(value: Any, path: str, holders: tuple[int, ...]) -> None:
        if isinstance(value, Tensor):
            contents.tensors[id(value)] = value
            contents.names[id(value)].append(path)
        elif isinstance(value, FunctionType):
            contents.functions.append(value)
        elif id(value) not in holders:
            if isinstance(value, nn.Module):
                contents.modules[path] = value
            for key, item in _items_of(value):
                visit(item, f"{path}.{key}".removeprefix("."), (*holders, id(value)))

    visit(model, "", ())
    return contents


def copy_model(model: nn.Module) -> tuple[nn.Module, dict[int, Tensor]]:
    """Return a copy in float32 on the CPU, and the original of each of its tensors by its id."""
    contents = list_contents(model)
    memo: dict[int, Any] = {}
    originals = {}
    for tensor in contents.tensors.values():
        memo[id(tensor)] = _copy_tensor(tensor)
        originals[id(memo[id(tensor)])] = tensor
    for function in contents.functions:
        memo[id(function)] = _copy_function(function)
    try:
        duplicate = copy.deepcopy(model, memo)
    except Exception as error:
        raise CourseError(
            f"The audit works on a copy of the model, and this one cannot be copied "
            f"({one_line(error)}). Remove the attribute that holds that, and audit it again."
        ) from None
    for function in contents.functions:
        _point_at_copies(memo[id(function)], memo)
    return duplicate, originals


def _items_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, nn.Module):
        items = []
        for name, item in vars(value).items():
            if name in ("_parameters", "_buffers", "_modules"):
                items += item.items()
            elif name not in TORCH_ATTRIBUTES:
                items.append((name, item))
        return items
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    return []


def _copy_tensor(tensor: Tensor) -> Tensor:
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    duplicate = tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    if isinstance(tensor, nn.Parameter):
        return nn.Parameter(duplicate, requires_grad=tensor.requires_grad)
    return duplicate


def _copy_function(function: FunctionType) -> FunctionType:
    """Return the same function with variables of its own, if it remembers any from outside."""
    if not function.__closure__ and not function.__defaults__:
        return function
    cells = tuple(CellType(cell.cell_contents) for cell in function.__closure__ or ())
    duplicate = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, cells
    )
    duplicate.__kwdefaults__ = function.__kwdefaults__
    return duplicate


def _point_at_copies(function: FunctionType, memo: dict[int, Any]) -> None:
    for cell in function.__closure__ or ():
        cell.cell_contents = memo.get(id(cell.cell_contents), cell.cell_contents)
    if function.__defaults__:
        function.__defaults__ = tuple(memo.get(id(value), value) for value in function.__defaults__)
