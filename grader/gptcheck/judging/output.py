"""Keeping what an answer prints or warns out of the notebook's own output."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

PRINT_LIMIT = 2000  # In characters.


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

    def write_warning(self, message: Warning | str, category: type[Warning], *_: Any) -> None:
        self.write(f"{category.__name__}: {message}\n")


@contextmanager
def captured_output() -> Iterator[Printed]:
    """Collect prints and warnings, since nbgrader gives 0 to a test cell that writes to stderr."""
    printed = Printed()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("default")
        warnings.showwarning = printed.write_warning  # type: ignore[assignment]
        # Loggers and progress bars hold on to the streams, so replacing those would miss them.
        # Each stream's `write` is replaced instead.
        for stream in (sys.stdout, sys.stderr):
            if not stream:
                continue
            if "write" in vars(stream):  # An enclosing capture has replaced it already.
                stack.callback(setattr, stream, "write", stream.write)
            else:
                stack.callback(delattr, stream, "write")
            stream.write = printed.write  # type: ignore[method-assign]
        yield printed
