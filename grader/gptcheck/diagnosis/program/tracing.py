"""Running an answer, or an edited copy, while its work is counted and its tensors are kept."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.program.source import EDITED_FILE
from gptcheck.judging.calling import Watcher
from gptcheck.judging.limits import Endless

# Work is counted, never timed, so that every machine stops a search at the same point.
# A unit is about a microsecond on a laptop.
WORK_PER_CALL, WORK_PER_LINE, NUMBERS_PER_UNIT = 20, 3, 100
Owns = Callable[[CodeType], bool]
# An edit can make a number, a list or a tensor vast, and a call that has begun cannot be stopped.
MOST_BITS, MOST_ITEMS, MOST_NUMBERS = 256, 100_000, 50_000_000
ALLOCATING = {"zeros", "ones", "empty", "full", "eye", "arange", "rand", "randn", "repeat", "tile"}


class OutOfWork(BaseException):
    """Stops an edited copy. Not an Exception, so `except Exception` lets it through."""


def is_edited(code: CodeType) -> bool:
    return code.co_filename == EDITED_FILE


@dataclass(eq=False)
class Step:
    """One tensor, made by one call of torch."""

    tensor: Tensor
    operation: str
    code: CodeType
    line: int
    sources: list["Step"]
    changed_in_place: Tensor | None = None


@dataclass
class Recording:
    work: int = 0
    lines: set[int] = field(default_factory=set)  # Those of an edited copy that ran.
    variables: dict[int, dict[str, Any]] = field(default_factory=dict)  # By a def's first line.
    tensors: list[Tensor] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # Only for code that `owns` picks out.


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def _is_vast(value: Any) -> bool:
    if type(value) is int:
        return value.bit_length() > MOST_BITS
    return type(value) in (list, tuple, bytes, str) and len(value) > MOST_ITEMS


def _numbers_asked_for(args: tuple) -> int:
    sizes = (size for each in args for size in (each if isinstance(each, tuple | list) else [each]))
    return math.prod(size for size in sizes if type(size) is int and size > 1)


class _Recorder(Watcher):
    def __init__(self, most_work: float, owns: Owns | None) -> None:
        super().__init__()
        self.recording, self.most_work, self.owns = Recording(), most_work, owns
        self.makers: dict[int, tuple[Tensor, Step]] = {}  # Holding a tensor keeps its id its own.

    def spend(self, work: int) -> None:
        self.recording.work += work
        if self.recording.work > self.most_work:
            raise OutOfWork

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if self.finished:
            return func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in ALLOCATING and _numbers_asked_for(args) > MOST_NUMBERS:
            raise OutOfWork
        result = func(*args, **(kwargs or {}))
        made = tensors_in(args[0] if name == "__setitem__" else result)
        self.spend(WORK_PER_CALL + sum(map(Tensor.numel, made)) // NUMBERS_PER_UNIT)
        self.recording.tensors += made
        if self.owns and made:
            self._note(self.owns, name, tensors_in([args, [*(kwargs or {}).values()]]), made)
        return result

    def _note(self, owns: Owns, name: str, given: list[Tensor], made: list[Tensor]) -> None:
        frame: FrameType | None = sys._getframe()
        while frame and not owns(frame.f_code):
            frame = frame.f_back
        sources = [self.makers[id(each)][1] for each in given if id(each) in self.makers]
        for tensor in made if frame else ():
            assert frame
            step = Step(tensor.detach().clone(), name, frame.f_code, frame.f_lineno, sources)
            if given and tensor is given[0] and name.endswith("_"):
                step.changed_in_place = tensor
            self.makers[id(tensor)] = tensor, step
            self.recording.steps.append(step)

    def on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        return self.on_line if frame.f_code.co_filename == EDITED_FILE else None

    def on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            self.recording.lines.add(frame.f_lineno)
            self.spend(WORK_PER_LINE)
            if any(map(_is_vast, frame.f_locals.values())):
                raise OutOfWork
        elif event == "return" and self.owns:
            self.recording.variables[frame.f_code.co_firstlineno] = dict(frame.f_locals)
        return self.on_line


@contextmanager
def recorded(most_work: float, owns: Owns | None = None) -> Iterator[Recording]:
    """What happens meanwhile. Past `most_work`, or at a vast value, the block ends early."""
    recorder, previous = _Recorder(most_work, owns), sys.gettrace()
    sys.settrace(recorder.on_call)
    try:
        with recorder:
            yield recorder.recording
    except (OutOfWork, Endless):
        pass
    finally:
        sys.settrace(previous)
