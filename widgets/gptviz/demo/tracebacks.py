"""Shortening a demonstration's traceback to the lines that a learner can see and edit."""

import sysconfig
from pathlib import Path
from types import TracebackType

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

COURSE_PACKAGES = {"gptcheck", "gptref", "gptviz"}
LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def shorten(error: BaseException, shell: InteractiveShell) -> None:
    """Have IPython show this error with the learner's frames alone. `%debug` still has them all."""
    short_traceback = _keep_learners_frames(error.__traceback__)
    if short_traceback is None:
        if isinstance(error, SyntaxError):
            # IPython shows this kind in a way of its own, which would include all our frames.
            shell.showsyntaxerror(running_compiled_code=False)
            raise UsageError("the cell was not run.") from None
        return
    if hasattr(error, "_render_traceback_"):  # The error says how it is to be shown.
        return

    full_traceback = error.__traceback__
    error.__traceback__ = short_traceback  # IPython also reads it from the error itself.
    lines = shell.InteractiveTB.structured_traceback(
        type(error), error, short_traceback, tb_offset=0
    )
    error.__traceback__ = full_traceback
    # Colab's IPython 7 leaves out an error's notes.
    lines += [note for note in getattr(error, "__notes__", []) if note not in "".join(lines)]
    error._render_traceback_ = lambda: lines  # type: ignore[attr-defined]


def _keep_learners_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Return a copy of a traceback with only the learner's frames, or None if it has none."""
    entries = []
    while traceback:
        if _is_learners(traceback):
            entries.append(traceback)
        traceback = traceback.tb_next
    # A traceback is a linked list, so the copy is built from its end.
    copy = None
    for entry in reversed(entries):
        copy = TracebackType(copy, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return copy


def _is_learners(entry: TracebackType) -> bool:
    """Return whether a traceback's entry is in neither the course's code nor a library's."""
    module = str(entry.tb_frame.f_globals.get("__name__"))
    if module.partition(".")[0] in COURSE_PACKAGES:
        return False
    file = Path(entry.tb_frame.f_code.co_filename)
    return not any(file.is_relative_to(folder) for folder in LIBRARY_FOLDERS)
