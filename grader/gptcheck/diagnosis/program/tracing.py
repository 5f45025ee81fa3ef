"""Running an answer, or a patched copy, while its work is counted and its tensors are kept.

Work is counted and never timed, so that every machine stops a search at the same point, and gives
the same message. One unit is about a microsecond on a laptop.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.program.isolation import COPY_FILENAME, OutsideEffect
from gptcheck.judging.calling import Watcher
from gptcheck.judging.limits import Endless

CodeFilter = Callable[[CodeType], bool]

WORK_PER_TORCH_CALL = 20
WORK_PER_LINE = 3
NUMBERS_PER_UNIT_OF_WORK = 100

# A patch can make a number, a list or a tensor vast, and a call that has begun cannot be stopped.
# So a run ends as soon as it has, or asks for, anything larger than these.
MAX_INTEGER_BITS = 256
MAX_SEQUENCE_LENGTH = 100_000
MAX_TENSOR_SIZE = 50_000_000
ALLOCATORS = {"zeros", "ones", "empty", "full", "eye", "arange", "rand", "randn", "repeat", "tile"}


class OutOfWork(BaseException):
    """Stops a patched copy. Not an Exception, so `except Exception` lets it through."""


@dataclass(eq=False)
class Step:
    """One tensor, made by one call of torch."""

    tensor: Tensor
    code: CodeType
    line: int
    inputs: list["Step"]  # The steps that made the call's arguments.
    operation: str = ""  # The name of the call, without underscores at its ends: "sub".


@dataclass
class Trace:
    """What happened during one run."""

    work: int = 0
    lines: set[int] = field(default_factory=set)  # The lines of a copy that ran.
    tensors: list[Tensor] = field(default_factory=list)  # All that torch made.
    # These two are filled in only by a detailed trace.
    steps: list[Step] = field(default_factory=list)
    variables: dict[int, dict[str, Any]] = field(default_factory=dict)  # By a def's first line.


@contextmanager
def tracing(max_work: float, in_detail: CodeFilter | None = None) -> Iterator[Trace]:
    """Trace a block. It ends early, and silently, past `max_work` or at a vast value.

    So it does when a copy tries to reach outside itself.
    `in_detail` picks out the code whose lines get the credit for each step.
    """
    tracer = _Tracer(max_work, in_detail)
    old_tracer = sys.gettrace()
    sys.settrace(tracer.on_call)
    try:
        with tracer:
            yield tracer.trace
    except (OutOfWork, OutsideEffect, Endless):
        pass
    finally:
        sys.settrace(old_tracer)


def is_copy(code: CodeType) -> bool:
    """Return whether code was built from a `Source`."""
    return code.co_filename == COPY_FILENAME


def tensors_in(value: Any) -> list[Tensor]:
    """Return the tensors in a value, looking inside lists and tuples."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


class _Tracer(Watcher):
    """Sees every call of torch as a mode, and every line of a copy through `sys.settrace`."""

    def __init__(self, max_work: float, in_detail: CodeFilter | None) -> None:
        super().__init__()
        self.trace = Trace()
        self.max_work = max_work
        self.in_detail = in_detail
        # By a tensor's id. `trace.tensors` may be cleared, so the tensors are held here too:
        # otherwise a new one could be given the same id.
        self.steps_by_id: dict[int, Step] = {}
        self.held_tensors: list[Tensor] = []

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.finished:
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name in ALLOCATORS and _multiply_sizes(args) > MAX_TENSOR_SIZE:
            raise OutOfWork
        result = func(*args, **kwargs)
        outputs = tensors_in(args[0] if name == "__setitem__" else result)
        numbers_made = sum(map(Tensor.numel, outputs))
        self._spend(WORK_PER_TORCH_CALL + numbers_made // NUMBERS_PER_UNIT_OF_WORK)
        self.trace.tensors += outputs
        if self.in_detail and outputs and (frame := _find_frame(self.in_detail)):
            self._record_steps(
                frame, name.strip("_"), tensors_in([*args, *kwargs.values()]), outputs
            )
        return result

    def _record_steps(
        self, frame: FrameType, operation: str, inputs: list[Tensor], outputs: list[Tensor]
    ) -> None:
        known_ids = [id(tensor) for tensor in inputs if id(tensor) in self.steps_by_id]
        input_steps = [self.steps_by_id[tensor_id] for tensor_id in known_ids]
        for tensor in outputs:
            step = Step(
                tensor.detach().clone(), frame.f_code, frame.f_lineno, input_steps, operation
            )
            self.steps_by_id[id(tensor)] = step
            self.held_tensors.append(tensor)
            self.trace.steps.append(step)

    def on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        return self.on_event if frame.f_code.co_filename == COPY_FILENAME else None

    def on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            self.trace.lines.add(frame.f_lineno)
            self._spend(WORK_PER_LINE)
            if any(map(_is_vast, frame.f_locals.values())):
                raise OutOfWork
        elif event == "return" and self.in_detail:
            self.trace.variables[frame.f_code.co_firstlineno] = dict(frame.f_locals)
        return self.on_event

    def _spend(self, work: int) -> None:
        self.trace.work += work
        if self.trace.work > self.max_work:
            raise OutOfWork


def _find_frame(is_wanted: CodeFilter) -> FrameType | None:
    """Return the innermost frame on the stack whose code passes a filter."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_wanted(frame.f_code):
        frame = frame.f_back
    return frame


def _is_vast(value: Any) -> bool:
    if type(value) is int:
        return value.bit_length() > MAX_INTEGER_BITS
    return type(value) in (list, tuple, bytes, str) and len(value) > MAX_SEQUENCE_LENGTH


def _multiply_sizes(args: tuple) -> int:
    """Return the product of the sizes among a call's arguments: `zeros((2, 3))` -> 6."""
    sizes: list[Any] = []
    for argument in args:
        sizes += argument if isinstance(argument, tuple | list) else [argument]
    return math.prod(size for size in sizes if type(size) is int and size > 1)
