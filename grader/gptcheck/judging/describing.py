"""Values, calls and differences in a few words."""

import inspect
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.cases import Call, Case
from gptcheck.judging.comparing import Difference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Sample

SHOWN_IN_FULL = 8
WINDOW = (4, 6)  # Rows and columns.


def shape(tensor: Tensor) -> str:
    return str(tuple(tensor.shape))


def number(value: Any, digits: int = 4) -> str:
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else f"{value!r}"


def show(value: Any, digits: int = 4) -> str:
    """A small value in full, and a large one by its shape."""
    if isinstance(value, Tensor):
        small = 0 < value.numel() <= SHOWN_IN_FULL
        return show(value.tolist(), digits) if small else f"<tensor {shape(value)}>"
    if isinstance(value, list | tuple):
        items = [show(item, digits) for item in value[:20]] + ["..."] * (len(value) > 20)
        return f"[{', '.join(items)}]" if isinstance(value, list) else f"({', '.join(items)})"
    if isinstance(value, dict):
        return repr(dict(value)) if len(value) <= 4 else f"<dict of {len(value)}>"
    if is_dataclass(value) and not isinstance(value, type):
        changed = [f.name for f in fields(value) if getattr(value, f.name) != f.default]
        settings = ", ".join(f"{name}={getattr(value, name)}" for name in changed)
        return f"{type(value).__name__}({settings})"
    if isinstance(value, nn.Module):
        return repr(value) if "\n" not in repr(value) else f"<{type(value).__name__}>"
    if inspect.isbuiltin(value):
        return f"torch.{value.__name__}"
    text = number(value, digits)
    return text if len(text) <= 80 else f"<{type(value).__name__}>"


def kind_of(value: Any) -> str:
    """What sort of thing a value is, as in "a tensor of shape (2, 3)"."""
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
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"


def show_arguments(call: Call) -> str:
    named = [f"{name}={show(value)}" for name, value in call.kwargs.items()]
    return f"({', '.join([*map(show, call.args), *named])})"


def show_call(exercise: Exercise, case: Case) -> str:
    """The call that a case makes, as the learner might type it."""
    return exercise.name + "".join(show_arguments(c) for c in (case.build, case.call) if c)


def argument_names(exercise: Exercise) -> list[str]:
    """The names of what a function, or a module's forward, takes."""
    if exercise.arguments:
        return list(exercise.arguments)
    if forward := getattr(exercise.reference, "forward", None):
        return list(inspect.signature(forward).parameters)[1:]
    return list(inspect.signature(exercise.reference).parameters)


def show_difference(exercise: Exercise, found: Difference) -> str:
    """What was given and what was expected, with as many digits as it takes to see it."""
    actual, expected = found.actual, found.expected
    label = exercise.results[found.key] if isinstance(found.key, int) else found.key
    gave = f"for {label} you gave" if label else "you gave"
    if found.kind == "type":
        return f"{gave} {kind_of(actual)}; expected {kind_of(expected)}"
    if found.kind == "shape":
        return f"{gave} shape {shape(actual)}; expected {shape(expected)}"
    if found.kind == "dtype":
        return f"{gave} {actual.dtype}; expected {expected.dtype}"
    if found.wrong is not None and expected.numel() > SHOWN_IN_FULL:
        index = _worst(found)
        actual, expected, gave = actual[index], expected[index], f"at {list(index)}, {gave}"
    digits = next((n for n in range(4, 9) if show(actual, n) != show(expected, n)), 9)
    return f"{gave} {show(actual, digits)}; expected {show(expected, digits)}"


def _worst(found: Difference) -> tuple[int, ...]:
    assert found.wrong is not None
    gaps = (found.actual.double() - found.expected.double()).abs().nan_to_num(nan=torch.inf)
    worst = torch.where(found.wrong, gaps, -1).argmax()
    return tuple(int(i) for i in torch.unravel_index(worst, gaps.shape))


def sample_of(exercise: Exercise, found: Difference) -> Sample | None:
    """The entries around the worst one, if the result is a tensor of the right shape."""
    if found.wrong is None or found.wrong.numel() < 2:
        return None
    worst = _worst(found)
    window: list[Any] = list(worst)
    for axis, most in zip(range(len(worst))[::-1], WINDOW[::-1], strict=False):
        start = max(0, worst[axis] - most + 1)
        window[axis] = slice(start, min(start + most, found.wrong.shape[axis]))
    got, expected, wrong = (
        torch.atleast_2d(each[tuple(window)]).tolist()
        for each in (found.actual, found.expected, found.wrong)
    )
    entries = zip(*(sum(rows, []) for rows in (got, expected, wrong)), strict=True)
    pairs = [(one, other) for one, other, is_wrong in entries if is_wrong]
    digits = next(
        (n for n in range(3, 9) if all(number(a, n) != number(b, n) for a, b in pairs)), 9
    )
    got, expected = ([[number(x, digits) for x in row] for row in each] for each in (got, expected))
    label = exercise.results[found.key] if isinstance(found.key, int) else found.key
    share = f"{int(found.wrong.sum())} of {found.wrong.numel()}"
    caption = f"Wrong entries of {label or 'the result'}: {share}."
    if len(got) * len(got[0]) < found.wrong.numel():
        index = ", ".join(f"{w.start}:{w.stop}" if isinstance(w, slice) else str(w) for w in window)
        caption += f" These are those at [{index}]."
    return Sample(caption, got, expected, wrong)


def evidence(exercise: Exercise, case: Case, found: Difference) -> str:
    """One sentence: the call, what it gave and what was expected."""
    mode = " in training mode" if case.training else ""
    return f"For {show_call(exercise, case)}{mode}, {show_difference(exercise, found)}."
