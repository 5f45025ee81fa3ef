"""Telling the learner's code from everyone else's, in a traceback or on the stack."""

import re
import sys
import textwrap
import traceback
from types import CodeType, FrameType
from typing import Any

NOT_THE_LEARNERS = {"torch", "numpy", "gptcheck", "gptref", *sys.stdlib_module_names} - {"__main__"}


def is_learners(namespace: dict[str, Any]) -> bool:
    """Whether these globals belong to the learner's code, and not to a library's or ours."""
    return str(namespace.get("__name__")).split(".")[0] not in NOT_THE_LEARNERS


def name_of(code: CodeType) -> str:
    """As in `Block.forward`. A lambda or a comprehension goes by the function around it."""
    return re.sub(r"(\.<\w+>)+$", "", code.co_qualname).rpartition("<locals>.")[2]


def learner_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The frames of the traceback that run the learner's code, outermost first."""
    return [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_learners(frame.f_globals)
    ]


def one_line(error: BaseException) -> str:
    """An exception's name, and the start of its message."""
    text = f"{type(error).__name__}: {error}".strip()
    return textwrap.shorten(text.splitlines()[0], 220, placeholder=" ...")
