"""Short forms of values, calls and differences, for findings to hold."""

import inspect
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.cases import Call, Case
from gptcheck.judging.comparing import Difference, number_kind
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Evidence, EvidenceKind, Mismatch, Sample, ShownCall

# The largest values that are written out.
MAX_TENSOR_ENTRIES = 12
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
        if _is_large_tensor(value):
            return f"<tensor of shape {shape(value)}>"
        return show(value.tolist(), digits)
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
        return f"a tuple of {count_of(len(value), 'item')}"
    if isinstance(value, list) and value:
        kinds = " and ".join(sorted({type(item).__name__ for item in value}))
        return f"a list of {count_of(len(value), 'item')} of type {kinds}"
    name = type(value).__name__.replace("ndarray", "NumPy array")
    article = "an" if name[0].lower() in "aeiou" else "a"
    return f"{article} {name}"


def count_of(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 block" or "2 blocks"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _show_arguments(call: Call) -> str:
    """Return a call's arguments with their brackets, such as "([1, 2], eps=0.5)"."""
    arguments = [show(value) for value in call.args]
    arguments += [f"{name}={show(value)}" for name, value in call.kwargs.items()]
    return f"({', '.join(arguments)})"


def show_call(exercise: Exercise, case: Case) -> str:
    """Return the call that a case makes, as the learner might type it."""
    construction = _show_arguments(case.build) if case.build else ""
    return exercise.name + construction + _show_arguments(case.call)


def describe_call(exercise: Exercise, build: Call | None, call: Call | None) -> ShownCall:
    """Return a module's construction, a call, or both, with a name for each large argument."""
    described: dict[str, str] = {}
    # The numbers of one tensor of floats say nothing, if those of another are left out.
    hides_floats = call is not None and has_large_tensor(call)

    def show_each(arguments: Call, names: list[str]) -> tuple[str, ...]:
        shown = []
        for index, value in enumerate(arguments.args):
            description = _describe_large_value(value)
            if hides_floats and isinstance(value, Tensor) and value.is_floating_point():
                description = kind_of(value)
            if description and index < len(names):
                described[names[index]] = description
                shown.append(names[index])
            else:
                shown.append(show(value))
        shown += [f"{name}={show(value)}" for name, value in arguments.kwargs.items()]
        return tuple(shown)

    built = None
    if build:
        built = show_each(build, list(inspect.signature(exercise.reference).parameters))
    arguments = show_each(call, argument_names(exercise)) if call else ()
    return ShownCall(exercise.name, built, arguments, described)


def _describe_large_value(value: Any) -> str:
    """Return a value in words, or "" if it is small enough to stand in a call."""
    if isinstance(value, Tensor) and _is_large_tensor(value):
        holds = "" if value.is_floating_point() else f" that holds {number_kind(value)}"
        return kind_of(value) + holds
    if is_dataclass(value) and not isinstance(value, type):
        return f"`{show(value)}`"
    if isinstance(value, dict) and len(value) > MAX_DICT_ITEMS:
        return f"a dict of {len(value)} items"
    if isinstance(value, nn.Module) and "\n" in repr(value):
        return f"a small `{type(value).__name__}`"
    if isinstance(value, list | tuple) and _holds_large_tensor(value):
        return f"`{show(value)}`"
    return ""


def has_large_tensor(call: Call) -> bool:
    """Return whether a call has a tensor whose numbers are too many to write out."""
    return _holds_large_tensor([*call.args, *call.kwargs.values()])


def _holds_large_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_large_tensor, value))
    return isinstance(value, Tensor) and _is_large_tensor(value)


def _is_large_tensor(tensor: Tensor) -> bool:
    """Return whether a tensor is shown by its shape. So is an empty one, which has no numbers."""
    return not 0 < tensor.numel() <= MAX_TENSOR_ENTRIES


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
    return Evidence(kind, describe_call(exercise, case.build, case.call), case.when, case.training)


def result_evidence(exercise: Exercise, case: Case, difference: Difference) -> Evidence:
    """Return evidence that shows a case's call, what it gave and what was expected."""
    evidence = call_evidence(exercise, case, EvidenceKind.WRONG_RESULT)
    return replace(evidence, mismatch=_summarise_difference(exercise, difference))


def _summarise_difference(exercise: Exercise, difference: Difference) -> Mismatch:
    actual = difference.actual
    expected = difference.expected
    item = _name_item(exercise, difference)
    if difference.kind == "type":
        return Mismatch(kind_of(actual), kind_of(expected), item=item)
    if difference.kind == "shape":
        return Mismatch(shape(actual), shape(expected), is_of_shape=True, item=item)
    if difference.kind == "dtype":
        return Mismatch(f"the dtype `{actual.dtype}`", f"`{expected.dtype}`", item=item)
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
    wrong_count = int(difference.wrong.sum())
    verb = "is" if wrong_count == 1 else "are"
    caption = f"{wrong_count} of the {total} entries of {item} {verb} wrong."
    if wrong.numel() < total:
        caption += f" The part shown is [{', '.join(map(_show_index, window))}]."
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
