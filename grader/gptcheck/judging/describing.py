"""Short forms of values, calls and differences, for findings to hold."""

import inspect
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.cases import Call, Case
from gptcheck.judging.comparing import Difference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Evidence, EvidenceKind, Mismatch, Sample

# The largest values that are written out.
MAX_TENSOR_ENTRIES = 8
MAX_LIST_ITEMS = 20
MAX_DICT_ITEMS = 4
MAX_CHARACTERS = 80

DIGITS = 4
MAX_DIGITS = 9  # Enough to tell any two float32 numbers apart.

SAMPLE_ROWS = 4
SAMPLE_COLUMNS = 6
SAMPLE_DIGITS = 3


def shape(tensor: Tensor) -> str:
    """Return a tensor's shape as text, such as "(2, 3)"."""
    return str(tuple(tensor.shape))


def show(value: Any, digits: int = DIGITS) -> str:
    """Return a small value in full, and a large one by its shape or its type."""
    if isinstance(value, Tensor):
        if 0 < value.numel() <= MAX_TENSOR_ENTRIES:
            return show(value.tolist(), digits)
        return f"<tensor {shape(value)}>"
    if isinstance(value, list | tuple):
        items = [show(item, digits) for item in value[:MAX_LIST_ITEMS]]
        if len(value) > MAX_LIST_ITEMS:
            items.append("...")
        joined = ", ".join(items)
        return f"[{joined}]" if isinstance(value, list) else f"({joined})"
    if isinstance(value, dict):
        return repr(dict(value)) if len(value) <= MAX_DICT_ITEMS else f"<dict of {len(value)}>"
    if is_dataclass(value) and not isinstance(value, type):
        return _show_config(value)
    if isinstance(value, nn.Module):
        return f"<{type(value).__name__}>" if "\n" in repr(value) else repr(value)
    if inspect.isbuiltin(value):
        return f"torch.{value.__name__}"
    text = _show_number(value, digits)
    return text if len(text) <= MAX_CHARACTERS else f"<{type(value).__name__}>"


def _show_config(config: Any) -> str:
    """Return the call that makes a dataclass, without the settings that have their defaults."""
    settings = []
    for setting in fields(config):
        value = getattr(config, setting.name)
        if value != setting.default:
            settings.append(f"{setting.name}={value}")
    return f"{type(config).__name__}({', '.join(settings)})"


def _show_number(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.{digits}g}"  # Adding 0.0 turns -0 into 0.
    return repr(value)


def kind_of(value: Any) -> str:
    """Return what sort of thing a value is, such as "a tensor of shape (2, 3)"."""
    if value is None:
        return "None"
    if isinstance(value, Tensor):
        return f"a tensor of shape {shape(value)}"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, list) and value:
        kinds = " and ".join(sorted({type(item).__name__ for item in value}))
        return f"a list of {kinds}, {len(value)} long"
    name = type(value).__name__.replace("ndarray", "array of NumPy's")
    article = "an" if name[0].lower() in "aeiou" else "a"
    return f"{article} {name}"


def show_arguments(call: Call) -> str:
    """Return a call's arguments with their brackets, such as "([1, 2], eps=0.5)"."""
    arguments = [show(value) for value in call.args]
    arguments += [f"{name}={show(value)}" for name, value in call.kwargs.items()]
    return f"({', '.join(arguments)})"


def show_call(exercise: Exercise, case: Case) -> str:
    """Return the call that a case makes, as the learner might type it."""
    construction = show_arguments(case.build) if case.build else ""
    return exercise.name + construction + show_arguments(case.call)


def argument_names(exercise: Exercise) -> list[str]:
    """Return the names of the arguments of a function, or of a module's `forward`."""
    if exercise.arguments:
        return list(exercise.arguments)
    if forward := getattr(exercise.reference, "forward", None):
        _self, *names = inspect.signature(forward).parameters
        return names
    return list(inspect.signature(exercise.reference).parameters)


def call_evidence(
    exercise: Exercise, case: Case, kind: EvidenceKind = EvidenceKind.CALL
) -> Evidence:
    """Return evidence that shows a case's call, and not its result."""
    return Evidence(kind, show_call(exercise, case), case.training)


def result_evidence(exercise: Exercise, case: Case, difference: Difference) -> Evidence:
    """Return evidence that shows a case's call, what it gave and what was expected."""
    mismatch = _summarise_difference(exercise, difference)
    return Evidence(EvidenceKind.WRONG_RESULT, show_call(exercise, case), case.training, mismatch)


def _summarise_difference(exercise: Exercise, difference: Difference) -> Mismatch:
    actual = difference.actual
    expected = difference.expected
    item = _name_item(exercise, difference)
    if difference.kind == "type":
        return Mismatch(kind_of(actual), kind_of(expected), item=item)
    if difference.kind == "shape":
        return Mismatch(shape(actual), shape(expected), is_of_shape=True, item=item)
    if difference.kind == "dtype":
        return Mismatch(str(actual.dtype), str(expected.dtype), item=item)
    index = None
    if difference.wrong is not None and expected.numel() > MAX_TENSOR_ENTRIES:
        index = _find_worst_entry(difference)
        actual = actual[index]
        expected = expected[index]
    digits = _count_digits_needed([(actual, expected)], DIGITS)
    return Mismatch(show(actual, digits), show(expected, digits), item=item, index=index)


def _name_item(exercise: Exercise, difference: Difference) -> str:
    """Return the name of the item of a tuple or dict that differs, or "" for the whole result."""
    if isinstance(difference.key, int):
        return exercise.results[difference.key]
    return str(difference.key or "")


def _count_digits_needed(pairs: Sequence[tuple[Any, Any]], at_least: int) -> int:
    """Return the fewest digits with which the two values of every pair look different."""
    for digits in range(at_least, MAX_DIGITS):
        if all(show(actual, digits) != show(expected, digits) for actual, expected in pairs):
            return digits
    return MAX_DIGITS


def _find_worst_entry(difference: Difference) -> tuple[int, ...]:
    """Return the index of the wrong entry that is furthest from the expected one."""
    assert difference.wrong is not None
    gaps = (difference.actual.double() - difference.expected.double()).abs()
    worst = torch.where(difference.wrong, gaps.nan_to_num(nan=torch.inf), -1).argmax()
    return tuple(int(index) for index in torch.unravel_index(worst, gaps.shape))


def sample_difference(exercise: Exercise, difference: Difference) -> Sample | None:
    """Return the entries around the worst one, if the result is a tensor of the right shape."""
    if difference.wrong is None or difference.wrong.numel() < 2:
        return None
    window = _choose_window(_find_worst_entry(difference), difference.wrong.shape)
    got = torch.atleast_2d(difference.actual[window])
    expected = torch.atleast_2d(difference.expected[window])
    wrong = torch.atleast_2d(difference.wrong[window])
    wrong_pairs = list(zip(got[wrong].tolist(), expected[wrong].tolist(), strict=True))
    digits = _count_digits_needed(wrong_pairs, SAMPLE_DIGITS)

    item = _name_item(exercise, difference) or "the result"
    total = difference.wrong.numel()
    caption = f"Wrong entries of {item}: {int(difference.wrong.sum())} of {total}."
    if wrong.numel() < total:
        caption += f" These are those at [{', '.join(map(_show_index, window))}]."
    return Sample(caption, _show_rows(got, digits), _show_rows(expected, digits), wrong.tolist())


def _choose_window(entry: tuple[int, ...], sizes: Sequence[int]) -> tuple[int | slice, ...]:
    """Return an index that takes a few rows and columns of the last two axes, around an entry."""
    window: list[int | slice] = list(entry)
    for axis, length in [(-1, SAMPLE_COLUMNS), (-2, SAMPLE_ROWS)]:
        if len(entry) >= -axis:
            start = max(0, entry[axis] - length + 1)
            window[axis] = slice(start, min(start + length, sizes[axis]))
    return tuple(window)


def _show_index(index: int | slice) -> str:
    return f"{index.start}:{index.stop}" if isinstance(index, slice) else str(index)


def _show_rows(matrix: Tensor, digits: int) -> list[list[str]]:
    return [[_show_number(entry, digits) for entry in row] for row in matrix.tolist()]
