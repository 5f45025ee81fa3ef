"""Telling the learner's code from everyone else's, in a traceback or on the stack."""

import linecache
import re
import sys
import textwrap
import traceback
from types import CodeType, FrameType
from typing import Any

from gptcheck.judging.findings import Place

OTHER_PACKAGES = {"torch", "numpy", "gptcheck", "gptref", *sys.stdlib_module_names} - {"__main__"}
MAX_ERROR_LENGTH = 220


def is_learners(namespace: dict[str, Any]) -> bool:
    """Return whether these globals belong to the learner's code, and not to a library or us."""
    package = str(namespace.get("__name__")).split(".")[0]
    return package not in OTHER_PACKAGES


def learner_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """Return the learner's frames in a traceback, outermost first, each with its line number."""
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame, line) for frame, line in frames if is_learners(frame.f_globals)]


def place_in(code: CodeType, line: int) -> Place:
    """Return a line of a code object as a place. Its text is empty if the source is not found."""
    # A lambda or a comprehension goes by the name of the function around it.
    function = re.sub(r"(\.<\w+>)+$", "", code.co_qualname).rpartition("<locals>.")[2]
    return Place(function, line, linecache.getline(code.co_filename, line).rstrip())


def one_line(error: BaseException) -> str:
    """Return an exception's name and the start of its message."""
    first_line = f"{type(error).__name__}: {error}".strip().splitlines()[0]
    return textwrap.shorten(first_line, MAX_ERROR_LENGTH, placeholder=" ...")


def running_line() -> tuple[Place, ...]:
    """Return the learner's innermost line that is running, or nothing if none is."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if is_learners(frame.f_globals):
            return (place_in(frame.f_code, line),)
    return ()
