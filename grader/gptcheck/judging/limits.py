"""Stopping code that seems endless, without blaming it for a busy machine."""

import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The one limit: for a notebook, for the set-up cell, for `check`, and by default for `grade`.
TIME_LIMIT_SECONDS: float = 15
# Off where another process watches this one, since that can tell waiting from being starved.
COUNTS_WAITING = True
TICK = 0.25
IDLE = 0.02  # Code that gets less than this share of a core is taken to be waiting.

# Told how many seconds the next stage of a check may take. A process that watches this one can
# then time each stage by itself, as the check does.
OnStage = Callable[[float], None]


class TooSlow(BaseException):
    """Stops code that seems endless. Not an Exception, so `except Exception` lets it through."""


class Endless(TooSlow):
    """Raised by a case's own argument, once it has been used far more often than is needed."""


def _is_loading_torch(thread: int) -> bool:
    """Parts of torch, such as what its optimizers need, load on first use and take seconds."""
    top = sys._current_frames().get(thread)
    return top is not None and any(
        frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__", "")[:6] == "torch."
        for frame, _ in traceback.walk_stack(top)
    )


@contextmanager
def time_limit(most: float = float("inf"), times: float = 1) -> Iterator[None]:
    """Raise TooSlow in this thread once it has computed or waited for the limit, or for `most`."""
    limit = min(most, times * TIME_LIMIT_SECONDS)
    tick, thread = min(TICK, limit), ctypes.c_ulong(threading.get_ident())
    finished, raising = threading.Event(), threading.Lock()

    def watch(last: float) -> None:
        used = 0.0
        while not finished.wait(tick):  # Counting ticks leaves out any time spent suspended.
            gained = time.process_time() - last
            last += gained
            if not _is_loading_torch(thread.value):
                used += tick if COUNTS_WAITING and gained < IDLE * tick else gained
            # Again and again, since a bare `except:` may swallow it. Signals do not do on Windows.
            with raising:
                if used >= limit and not finished.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(TooSlow))

    threading.Thread(target=watch, args=[time.process_time()], daemon=True).start()
    try:
        yield
    finally:
        with raising:
            finished.set()
