"""Noticing an answer that is the reference, or that hands its job to it."""

import cProfile
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from gptcheck.judging.exercise import Exercise

COPY_FILE = "<reference"  # How the file name of a copy of the reference's code begins.


def _entry(answer: Any) -> CodeType | None:
    """The code that a function runs, or that a class's own `forward` does."""
    function = vars(answer).get("forward") if isinstance(answer, type) else answer
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) else None


def is_references_code(exercise: Exercise, code: CodeType) -> bool:
    """Whether code is gptref's for this exercise, or a copy, as `earlier_answers` makes them."""
    own = _entry(exercise.reference)
    assert own
    is_ours = code.co_filename == own.co_filename or code.co_filename.startswith(COPY_FILE)
    return is_ours and code.co_qualname == own.co_qualname


def is_reference(exercise: Exercise, answer: Any) -> bool:
    """Whether an answer is itself gptref's, or such a copy."""
    code = _entry(answer)
    is_a_copy = code and code.co_filename.startswith(COPY_FILE)
    return answer is exercise.reference or bool(
        code and is_a_copy and is_references_code(exercise, code)
    )


@contextmanager
def functions_called() -> Iterator[dict[CodeType, dict[str, Any]]]:
    """The code and the globals of every Python function called meanwhile, in new threads too."""
    called: dict[CodeType, dict[str, Any]] = {}

    def note(frame: FrameType, event: str, _: Any) -> None:
        called[frame.f_code] = frame.f_globals

    previous, of_threads = sys.getprofile(), threading.getprofile()
    threading.setprofile(note)
    sys.setprofile(note)
    try:
        yield called
    finally:
        sys.setprofile(previous if callable(previous) else None)
        threading.setprofile(of_threads)
        if isinstance(previous, cProfile.Profile):
            previous.enable()
