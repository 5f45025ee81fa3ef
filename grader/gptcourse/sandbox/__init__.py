"""Runs one submission's code, within limits and isolated from the grader.

`supervising.run_job` takes a `job.Job` and returns a `job.Result`. The code runs in a *kernel*: a
process of its own that holds an IPython shell.

    job.py           the data that goes in and comes out
    supervising.py   `run_job`, which starts kernels until every test has a verdict
    hidden_tests.py  why a job with hidden tests is run twice, and how the results are merged
    monitor.py       follows one kernel, and stops it at a limit
    protocol.py      all that the grader and a kernel say to each other
    event_reader.py  reads and validates what a kernel says
    launcher.py      starts kernel processes
    watchdog.py      ends them if the grader dies, where the system would not
    kernel/          the code that runs inside a kernel
    isolation/       what keeps a kernel from files, the network and other processes

This file, `job.py` and `isolation/` are imported before a command starts its work, so they load
neither torch nor pydantic.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, and afterwards exempt every existing object from it.

    Use this around imports of torch and the like, whose millions of objects never become garbage.
    Scanning them is slow, and in a forked kernel it would also copy every page that they are on.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def build_python_path() -> str:
    """Return a PYTHONPATH with this process's import path, without its working folder."""
    return os.pathsep.join(entry for entry in sys.path if entry and Path(entry) != Path.cwd())


def warm_kernels() -> None:
    """Start the fork server early, so that it imports torch while this process does."""
    from gptcourse.sandbox.launcher import LAUNCHER  # It loads matplotlib, which `--help` must not.

    LAUNCHER.warm()
