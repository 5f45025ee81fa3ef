"""A demonstration's traceback, with only the lines that a learner can see and edit."""

import sysconfig
from pathlib import Path
from types import TracebackType

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

COURSE = {"gptcheck", "gptref", "gptviz"}
LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def _is_learners(step: TracebackType) -> bool:
    package = str(step.tb_frame.f_globals.get("__name__")).partition(".")[0]
    file = Path(step.tb_frame.f_code.co_filename)
    return package not in COURSE and not any(map(file.is_relative_to, LIBRARIES))


def _learners_frames(step: TracebackType | None) -> TracebackType | None:
    steps = []
    while step:
        steps.append(step)
        step = step.tb_next
    for each in filter(_is_learners, reversed(steps)):
        step = TracebackType(step, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return step


def shorten(error: BaseException, shell: InteractiveShell) -> None:
    """Have IPython show this error with the learner's frames alone. `%debug` still has them all."""
    frames = _learners_frames(error.__traceback__)
    if isinstance(error, SyntaxError) and not frames:
        # IPython gives this kind a path of its own, which would show all our frames.
        shell.showsyntaxerror(running_compiled_code=False)
        raise UsageError("the cell was not run.") from None
    if hasattr(error, "_render_traceback_") or not frames:
        return
    whole, error.__traceback__ = error.__traceback__, frames
    lines = shell.InteractiveTB.structured_traceback(type(error), error, frames, tb_offset=0)
    error.__traceback__ = whole
    # Colab's IPython 7 leaves out an error's notes.
    lines += [note for note in getattr(error, "__notes__", []) if note not in "".join(lines)]
    error._render_traceback_ = lambda: lines  # type: ignore[attr-defined]
