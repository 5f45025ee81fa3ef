"""Stopping a user's script before it trains a model or overwrites one of their files.

The audit has to run the script to get its model. Run to its end, the script could put a new,
untrained model in the place of a checkpoint. This prevents such accidents. It is no sandbox.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

from gptcheck.diagnosis.program.isolation import WRITE_FLAGS

# For each of Python's audit events that can destroy a file, which of its arguments are the paths.
DESTRUCTIVE_EVENTS = {
    "open": [0],
    "os.mkdir": [0],  # It destroys nothing, but shows that a folder is new.
    "os.remove": [0],
    "os.rename": [0, 1],
    "os.truncate": [0],
    "shutil.rmtree": [0],
}

CACHE_FOLDERS = {"__pycache__", ".cache", ".matplotlib"}

# While a script is being guarded, this holds one set: the paths of the files that it has made.
_guarded_runs: list[set[Path]] = []


class Stopped(BaseException):
    """Its text is what the script was about to do. `except Exception` does not catch it."""


@contextmanager
def no_training_or_saving() -> Iterator[None]:
    """Raise Stopped wherever the block computes gradients, saves weights or changes an old file."""
    _watch_files()
    _guarded_runs.append(set())
    try:
        # torch and safetensors write from compiled code, which Python's audit events do not see.
        with (
            patch("torch.autograd.backward", _stop_training),
            patch("torch.save", _stop_saving),
            patch("safetensors.torch.save_file", _stop_saving),
        ):
            yield
    finally:
        _guarded_runs.pop()


def _stop_training(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise Stopped("train the model")


def _stop_saving(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise Stopped("save a checkpoint")


@cache
def _watch_files() -> None:
    """Install the hook. Python never removes such a hook, so it is installed only once."""
    sys.addaudithook(_stop_if_destructive)


def _stop_if_destructive(event: str, arguments: tuple) -> None:
    if not _guarded_runs or event not in DESTRUCTIVE_EVENTS:
        return
    if event == "open" and not arguments[2] & WRITE_FLAGS:
        return
    new_files = _guarded_runs[-1]
    for index in DESTRUCTIVE_EVENTS[event]:
        if isinstance(arguments[index], int):
            continue  # A file that is open already, whose opening has been seen.
        path = Path(os.fsdecode(arguments[index])).absolute()
        if event == "open" and path.is_dir():
            continue  # `tempfile` does this to make a new file there.
        if not path.exists():
            new_files.add(path)
        elif event != "os.mkdir" and path not in new_files and _could_be_users_work(path):
            raise Stopped(f"change or delete {path.name}")


def _could_be_users_work(path: Path) -> bool:
    """Return False for what libraries write as they are imported, such as caches and locks."""
    if CACHE_FOLDERS.intersection(path.parts) or path.suffix == ".lock":
        return False
    return path.is_file() or path.is_dir()
