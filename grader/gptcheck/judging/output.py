"""Keeping what an answer prints or warns out of the notebook's own output."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

PRINT_LIMIT = 2000


class Printed:
    """The start of what was written to stdout and stderr."""

    def __init__(self) -> None:
        self.text = ""

    def write(self, text: str) -> int:
        if len(self.text) < PRINT_LIMIT:
            self.text += text[:PRINT_LIMIT]
            if len(self.text) >= PRINT_LIMIT:
                self.text = self.text[:PRINT_LIMIT] + " [cut]\n"
        return len(text)


@contextmanager
def captured_output() -> Iterator[Printed]:
    """Collect prints and warnings: nbgrader gives 0 to a test cell that writes to stderr."""
    printed = Printed()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("default")
        warnings.showwarning = lambda text, kind, *_: printed.write(f"{kind.__name__}: {text}\n")  # type: ignore[assignment]
        # Loggers and progress bars hold on to the streams, so replacing those would miss them.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            if "write" in vars(stream):
                stack.callback(setattr, stream, "write", stream.write)
            else:
                stack.callback(delattr, stream, "write")
            stream.write = printed.write  # type: ignore[method-assign]
        yield printed
