"""Telling whether a result is the expected one, and if not, where it differs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import torch
from torch import Tensor, nn


class WrongForm(Exception):
    """A result cannot be examined, since it is the wrong kind of thing. The message says how."""


@dataclass(frozen=True)
class Difference:
    """The first place where a result differs."""

    kind: Literal["type", "shape", "dtype", "value"]
    actual: Any
    expected: Any
    key: int | str | None = None  # Which item of the outermost tuple or dict.
    wrong: Tensor | None = None  # For tensors of the right shape: True where they differ.


def plain(value: Any) -> Any:
    """A result as plain data, since a subclass could claim to equal anything."""
    if isinstance(value, Tensor):
        if type(value).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise WrongForm(f"You return a {type(value).__name__}; expected a plain tensor.")
        if value.is_meta or value.layout != torch.strided:
            raise WrongForm("You return a sparse or a meta tensor; expected an ordinary one.")
        if type(value) is Tensor and not vars(value):
            return value
        with torch._C.DisableTorchFunctionSubclass():
            return Tensor.as_subclass(value, Tensor)
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    for kind, convert in _PLAIN:
        if isinstance(value, kind):
            return convert(value)
    return value


_PLAIN: list[tuple[type, Callable[[Any], Any]]] = [
    (bool, bool),
    (Integral, int),
    (Real, float),
    (bytes, lambda value: bytes(memoryview(value))),
    (str, lambda value: "".join(iter(value))),
    (list, lambda value: list(map(plain, value))),
    (tuple, lambda value: tuple(map(plain, value))),
]


def difference(
    actual: Any, expected: Any, tolerance: float, key: int | str | None = None
) -> Difference | None:
    """None if `actual` is `expected`, within `tolerance` times the largest expected value."""
    if isinstance(expected, Tensor):
        return _tensor_difference(actual, expected, tolerance, key)
    if isinstance(expected, tuple) or _holds_tensors(expected):
        if not isinstance(actual, tuple | list) or len(actual) != len(expected):
            return Difference("type", actual, expected, key)
        actual, expected = dict(enumerate(actual)), dict(enumerate(expected))
    if isinstance(expected, dict):
        if not isinstance(actual, dict) or not actual.keys() >= expected.keys():
            return Difference("type", actual, expected, key)
        found = (
            difference(actual[k], expected[k], tolerance, k if key is None else key)
            for k in expected
        )
        return next(filter(None, found), None)
    if not _same_kind(actual, expected):
        return Difference("type", actual, expected, key)
    if isinstance(expected, float) and actual is not None:
        is_same = math.isclose(actual, expected, rel_tol=tolerance)
    else:
        is_same = actual == expected
    return None if is_same else Difference("value", actual, expected, key)


def dtype_differences(
    actual: Any, expected: Any, key: int | str | None = None
) -> Iterator[Difference]:
    """The tensors with the right values in another precision, which later code would refuse."""
    if isinstance(expected, Tensor) and actual.dtype != expected.dtype:
        yield Difference("dtype", actual, expected, key)
    elif isinstance(expected, dict | tuple | list):
        for k in expected if isinstance(expected, dict) else range(len(expected)):
            yield from dtype_differences(actual[k], expected[k], k if key is None else key)


def _holds_tensors(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, Tensor | tuple) for item in value)


def _same_kind(actual: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        return isinstance(actual, list) and all(
            _same_kind(item, expected[0]) for item in actual if expected
        )
    if expected is None or (isinstance(expected, Real) and not isinstance(expected, bool)):
        return actual is None or (isinstance(actual, Real) and not isinstance(actual, bool))
    return isinstance(actual, type(expected))


def _tensor_difference(
    actual: Any, expected: Tensor, tolerance: float, key: int | str | None
) -> Difference | None:
    if not isinstance(actual, Tensor):
        return Difference("type", actual, expected, key)
    actual, expected = actual.detach(), expected.detach()
    if actual.shape != expected.shape:
        return Difference("shape", actual, expected, key)
    if _number_kind(actual) != _number_kind(expected):
        return Difference("dtype", actual, expected, key)
    if expected.is_floating_point():
        slack = tolerance * largest(expected)
        wrong = ~torch.isclose(actual.to(expected), expected, rtol=0, atol=slack, equal_nan=True)
    else:
        wrong = actual != expected
    return Difference("value", actual, expected, key, wrong) if wrong.any() else None


def _number_kind(tensor: Tensor) -> tuple[bool, bool]:
    return tensor.dtype == torch.bool, tensor.is_floating_point()


def largest(tensor: Tensor) -> float:
    """The largest finite magnitude, and not so small that rounding would look like an error."""
    finite = tensor.detach().abs().nan_to_num(nan=0, posinf=0)
    return max(float(finite.max()) if finite.numel() else 0, 0.01)


def unchanged(after: Any, before: Any) -> bool:
    """Whether an argument is exactly as it was."""
    if isinstance(before, nn.Module):
        return unchanged(after.state_dict(), before.state_dict())
    if isinstance(before, dict):
        return after.keys() == before.keys() and all(unchanged(after[k], before[k]) for k in before)
    if isinstance(before, list | tuple):
        return len(after) == len(before) and all(map(unchanged, after, before))
    if isinstance(before, Tensor):
        return isinstance(after, Tensor) and torch.equal(after, before)
    return bool(after == before)
