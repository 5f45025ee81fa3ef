"""Running one submission, within limits and apart from the grader."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For loading torch and the like, whose millions of objects are never garbage.

    Collections then pass over them. In a forked kernel, one would also copy every page.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def python_path() -> str:
    """PYTHONPATH for a child that is to import what this process does, but for its own folder."""
    return os.pathsep.join(entry for entry in sys.path if entry and Path(entry) != Path.cwd())


def warm_kernels() -> None:
    """Let the kernels' parent import torch while this process does."""
    from gptcourse.sandbox.launcher import LAUNCHER

    LAUNCHER.warm()
