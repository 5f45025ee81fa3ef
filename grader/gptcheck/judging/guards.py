"""Keeping a check and the learner's session from disturbing each other."""

import ctypes
import random
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

TIME_LIMIT_SECONDS: float = 15
PRINT_LIMIT = 2000


class TooSlow(BaseException):
    """Stops code that seems endless. Not an Exception, so `except Exception` lets it through."""


@contextmanager
def standard_torch(seed: int) -> Iterator[None]:
    """Seeded float32 with gradients on, whatever the learner set. Their settings come back."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(1)  # On tensors this small, threads only wait for each other.
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        yield


@contextmanager
def time_limit() -> Iterator[None]:
    """Raise TooSlow in this thread once the limit has passed. Signals would not do on Windows."""
    thread = ctypes.c_ulong(threading.get_ident())
    finished = threading.Event()

    def watch() -> None:
        delay = TIME_LIMIT_SECONDS
        while not finished.wait(delay):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(TooSlow))
            delay = 0.5  # A bare `except:` may have swallowed it.

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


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
