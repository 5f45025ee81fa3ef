"""An exception in an answer: the learner's own line, the shapes on it, and what it means."""

import linecache
import re
import sys
import textwrap
import traceback
from types import FrameType
from typing import Any

from torch import Tensor

from gptcheck.diagnosis.meanings import MEANINGS
from gptcheck.judging.describing import shape
from gptcheck.judging.exercise import Exercise, WrongForm
from gptcheck.judging.findings import Finding, finding

NOT_THE_LEARNERS = {"torch", "numpy", "gptcheck", "gptref", *sys.stdlib_module_names} - {"__main__"}


def is_learners(namespace: dict[str, Any]) -> bool:
    """Whether these globals belong to the learner's code, and not to a library's or ours."""
    return str(namespace.get("__name__")).split(".")[0] not in NOT_THE_LEARNERS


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


def explain_error(exercise: Exercise, error: BaseException) -> Finding:
    """What an exception means, and where it came from."""
    if isinstance(error, WrongForm):
        return finding("wrong-type", str(error))
    frames = learner_frames(error)
    if isinstance(error, NotImplementedError) and not str(error) and frames:
        where = frames[-1][0].f_code.co_qualname
        return finding(
            "not-written",
            f"`{where}` still has the line `raise NotImplementedError()`. Replace it with your "
            "code, run that cell, and then check again.",
        )
    text = f"{type(error).__name__}: {error}".strip()
    evidence = [f"It raises {one_line(error)}", *where_in_answer(error)]
    for meaning in (*exercise.meanings, *MEANINGS):
        if match := re.search(meaning.pattern, text):
            return Finding(
                (meaning.cause,) if meaning.cause else (), (match.expand(meaning.text), *evidence)
            )
    if re.search(r": `(assert|raise)\b", "".join(evidence)):
        return finding("own-guard", "Your own test rejects an input that is allowed.", *evidence)
    return finding(None, *evidence)


def where_in_answer(error: BaseException) -> list[str]:
    """The learner's last line before an exception, and the shapes of the tensors named on it."""
    frames = learner_frames(error)
    if not frames:
        return []
    frame, number = frames[-1]
    line = linecache.getline(frame.f_code.co_filename, number).strip()
    lines = [f"In `{frame.f_code.co_qualname}`, line {number}" + (f": `{line}`" if line else ".")]
    shapes = []
    for name in dict.fromkeys(re.findall(r"(?<![\w.])(?:self\.)?[^\W\d]\w*", line)):
        owner, _, attribute = name.partition(".")
        value = frame.f_locals.get(owner)
        value = getattr(value, attribute, None) if attribute else value
        if isinstance(value, Tensor):
            shapes.append(f"`{name}` has shape {shape(value)}")
    return lines + ([f"There, {', '.join(shapes)}."] if shapes else [])
