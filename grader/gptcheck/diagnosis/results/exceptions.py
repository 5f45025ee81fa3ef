"""An exception in an answer: the learner's own line, the shapes on it, and what it means."""

import linecache
import re
from dataclasses import replace

from torch import Tensor

from gptcheck.diagnosis.program.ownership import is_an_exercise
from gptcheck.diagnosis.results.meanings import MEANINGS
from gptcheck.judging.comparing import WrongForm
from gptcheck.judging.describing import shape
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, Place, finding
from gptcheck.tracebacks import learner_frames, name_of, one_line


def explain_error(exercise: Exercise, error: BaseException, is_large: bool = False) -> Finding:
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
    place = where_in_answer(error)
    evidence = (f"It raises {one_line(error)}", *place.lines)
    for meaning in (*exercise.meanings, *MEANINGS):
        match = re.search(meaning.pattern, text)
        if match and meaning.on_large_case in (None, is_large):
            causes = (meaning.cause,) if meaning.cause else ()
            lines = (match.expand(meaning.text), *evidence)
            return replace(place, causes=causes, lines=lines, hint=meaning.hint)
    if any(re.match(r"\s*(assert|raise)\b", each.text) for each in place.places):
        guard = finding(
            "own-guard", "Your own test stops it, on an input that is allowed.", *evidence
        )
        return replace(guard, places=place.places)
    return replace(place, lines=evidence)


def where_in_answer(error: BaseException) -> Finding:
    """The answer's last line before an exception, and the shapes of the tensors named on it.

    A line of an earlier exercise is not the place: that one has its own check.
    """
    frames = learner_frames(error)
    if not frames:
        return finding(None)
    owners = [frame.f_code.co_qualname.partition(".")[0] for frame, _ in frames]
    foreign = [at for at, name in enumerate(owners) if name != owners[0] and is_an_exercise(name)]
    frame, number = frames[min(foreign, default=0) - 1]
    line = linecache.getline(frame.f_code.co_filename, number).rstrip()
    place = Place(name_of(frame.f_code), number, line)
    shapes = []
    for name in dict.fromkeys(re.findall(r"(?<![\w.])(?:self\.)?[^\W\d]\w*", line)):
        owner, _, attribute = name.partition(".")
        value = frame.f_locals.get(owner)
        value = getattr(value, attribute, None) if attribute else value
        if isinstance(value, Tensor):
            shapes.append(f"`{name}` has shape {shape(value)}")
    there = f"There, {', '.join(shapes)}." * bool(shapes)
    return replace(finding(None, str(place), there), places=(place,))
