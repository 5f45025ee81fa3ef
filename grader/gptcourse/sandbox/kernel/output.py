"""Capturing what code prints in a kernel, up to a limit."""

import inspect
import io
import traceback

from gptcheck.notebooks.statements import NOTEBOOK_CODE, Statement, filename_of


class LimitedOutput(io.TextIOBase):
    """A stream that keeps the start of what is written to it, and discards the rest."""

    encoding = "utf-8"

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.text = ""

    def write(self, text: str) -> int:
        # One character beyond the limit is kept, to show that something was cut.
        room = self.limit + 1 - len(self.text)
        self.text += text[:room]
        return len(text)

    def take(self) -> str:
        """Return what has been written, and empty the stream."""
        text = self.text
        self.clear()
        if len(text) > self.limit:
            return f"{text[: self.limit]}\n[output cut]\n"
        return text

    def clear(self) -> None:
        self.text = ""


class StderrOfTest(LimitedOutput):
    """Keeps what an instructor's test itself writes, and ignores the notebook code that it calls.

    Writing to stderr fails a test, and a student's progress bar or log must not.
    """

    def __init__(self, test: list[Statement], limit: int) -> None:
        super().__init__(limit)
        self.test_filenames = {filename_of(statement) for statement in test}

    def write(self, text: str) -> int:
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            filename = frame.f_code.co_filename
            if filename.startswith(NOTEBOOK_CODE) and filename not in self.test_filenames:
                return len(text)
        return super().write(text)
