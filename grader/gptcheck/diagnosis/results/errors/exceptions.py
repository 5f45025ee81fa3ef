"""Explaining an exception in an answer: what it means, the learner's line, and the shapes on it."""

import re
from dataclasses import replace
from types import FrameType

from torch import Tensor

from gptcheck.diagnosis.results.errors.meanings import MEANINGS
from gptcheck.judging.comparing import WrongForm
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import ErrorSite, Finding, Shape, finding
from gptcheck.topics import EXERCISES
from gptcheck.tracebacks import learner_frames, one_line, place_in

VARIABLE = re.compile(r"(?<![\w.])(?:self\.)?[^\W\d]\w*")  # Such as `x` or `self.scale`.
GUARD = re.compile(r"\s*(assert|raise)\b")


def explain_error(exercise: Exercise, error: BaseException, is_large: bool = False) -> Finding:
    """Return what an exception means, and where it came from."""
    if isinstance(error, WrongForm):
        return finding("wrong-type", str(error))
    frames = learner_frames(error)
    if isinstance(error, NotImplementedError) and not str(error) and frames:
        innermost, _ = frames[-1]
        function = innermost.f_code.co_qualname
        fault = finding(
            "not-written",
            f"`{function}` still has the line `raise NotImplementedError()`. Replace it with your "
            "code, run that cell, and then check again.",
        )
        return replace(fault, unwritten=function)

    site = find_error_site(error)
    meaning = _look_up_meaning(exercise, error, is_large)
    if meaning is None and site and GUARD.match(site.place.text):
        meaning = finding(
            "own-guard",
            "An `assert` or `raise` of your own stops your code, although this input is allowed. "
            "Either its condition is too strict, or a value that it tests was computed wrongly.",
        )
    return replace(meaning or Finding(), error=one_line(error), site=site)


def _look_up_meaning(exercise: Exercise, error: BaseException, is_large: bool) -> Finding | None:
    text = f"{type(error).__name__}: {error}".strip()
    for meaning in (*exercise.meanings, *MEANINGS):
        match = re.search(meaning.pattern, text)
        if match and meaning.on_large_case in (None, is_large):
            return Finding(
                causes=(meaning.cause,) if meaning.cause else (),
                explanation=(match.expand(meaning.text),),
                hint=meaning.hint,
                is_about_error_site=meaning.is_about_error_site,
            )
    return None


def find_error_site(error: BaseException) -> ErrorSite | None:
    """Return the answer's last line before an exception, with the shapes of the tensors on it.

    The traceback is followed no further than a call of an earlier exercise, which has its own
    check.
    """
    frames = learner_frames(error)
    if not frames:
        return None
    frame, line = frames[0]
    answer_name = _name_definition(frame)
    for inner_frame, inner_line in frames[1:]:
        name = _name_definition(inner_frame)
        if name != answer_name and name in EXERCISES:
            break
        frame = inner_frame
        line = inner_line
    place = place_in(frame.f_code, line)
    return ErrorSite(place, _find_shapes(place.text, frame))


def _name_definition(frame: FrameType) -> str:
    """Return the name of the outermost function or class around a frame's code."""
    return frame.f_code.co_qualname.partition(".")[0]


def _find_shapes(code: str, frame: FrameType) -> dict[str, Shape]:
    """Return the shape of each tensor that a line of code names."""
    shapes = {}
    for name in VARIABLE.findall(code):
        variable, _, attribute = name.partition(".")
        value = frame.f_locals.get(variable)
        if attribute:
            value = getattr(value, attribute, None)
        if isinstance(value, Tensor):
            shapes[name] = tuple(value.shape)
    return shapes
