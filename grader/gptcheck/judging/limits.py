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
TICK_SECONDS = 0.25  # How often the watching thread looks.
IDLE_SHARE = 0.02  # Code that gets less than this share of a core is taken to be waiting.

# Told how many seconds the next stage of a check may take. A process that watches this one can
# then time each stage by itself, as the check does.
OnStage = Callable[[float], None]


class TooSlow(BaseException):
    """Stops code that seems endless. Not an Exception, so `except Exception` lets it through."""


class Endless(TooSlow):
    """Raised by a case's own argument, once it has been used far more often than is needed."""


@contextmanager
def time_limit(most: float = float("inf"), times: float = 1) -> Iterator[None]:
    """Raise TooSlow in this thread once the block has computed or slept for too long.

    It may take `times` the usual limit, or `most` seconds if that is less. A second thread keeps
    the time, since Windows has no signal for this.
    """
    limit = min(most, times * TIME_LIMIT_SECONDS)
    tick = min(TICK_SECONDS, limit)
    thread_id = threading.get_ident()
    finished = threading.Event()
    lock = threading.Lock()  # Keeps the exception from being sent after the block has ended.

    def watch(cpu_time: float) -> None:
        seconds_used = 0.0
        while not finished.wait(tick):  # Counting ticks leaves out any time spent suspended.
            cpu_gained = time.process_time() - cpu_time
            cpu_time += cpu_gained
            if not _is_loading_torch(thread_id):
                is_waiting = COUNTS_WAITING and cpu_gained < IDLE_SHARE * tick
                seconds_used += tick if is_waiting else cpu_gained
            # It is raised at every tick, since a bare `except:` may swallow it.
            with lock:
                if seconds_used >= limit and not finished.is_set():
                    _raise_too_slow_in(thread_id)

    threading.Thread(target=watch, args=[time.process_time()], daemon=True).start()
    try:
        yield
    finally:
        with lock:
            finished.set()


def _raise_too_slow_in(thread_id: int) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(TooSlow))


def _is_loading_torch(thread_id: int) -> bool:
    """Return whether a thread is importing a part of torch.

    Some parts, such as what its optimizers need, load on first use and take seconds.
    """
    innermost = sys._current_frames().get(thread_id)
    if innermost is None:
        return False
    for frame, _ in traceback.walk_stack(innermost):
        is_importing = frame.f_code.co_name == "<module>"
        if is_importing and frame.f_globals.get("__name__", "").startswith("torch."):
            return True
    return False
