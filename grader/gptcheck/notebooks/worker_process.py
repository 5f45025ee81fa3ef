"""Running a learner's code in another process, where it can be stopped whatever it does.

A task announces each step. When one hangs or ends the process, the task begins again, and is told
why that step is not to be taken.
"""

import builtins
import faulthandler
import getpass
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import psutil

from gptcheck.judging.limits import TIME_LIMIT_SECONDS
from gptcheck.notebooks.process_clock import ProcessClock
from gptref import CourseError

STEP_SECONDS = TIME_LIMIT_SECONDS
ORPHAN_SECONDS = 3600  # After this, a process whose watcher was killed ends itself.
MOST_MEMORY = 4 << 30
ENDED = ("stopped", "ended Python")
Result = TypeVar("Result")


class Steps:
    """What a task is given, in the other process."""

    def __init__(self, stopped: dict[Hashable, str], channel: IO[bytes]) -> None:
        self.stopped, self.channel = stopped, channel

    def begin(self, step: Hashable) -> str:
        """Why this step had to be stopped before. If that is "", take it now."""
        if step not in self.stopped:
            self.send("begin", step)
        return self.stopped.get(step, "")

    def send(self, kind: str, value: Any) -> None:
        self.channel.write(pickle.dumps((kind, value)))
        self.channel.flush()


def run_in_worker(task: Callable[..., Result], folder: Path, *arguments: Any) -> Result:
    """task(steps, folder, *arguments), in a process whose working folder that is."""
    stopped: dict[Hashable, str] = {}
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
    }
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
    while True:
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
        ) as process:
            assert process.stdin
            try:
                with suppress(OSError), process.stdin:
                    pickle.dump((task, stopped, folder.resolve(), arguments), process.stdin)
                kind, step, value = _follow(process)
            finally:
                _kill(process)
        if kind == "result":
            return value
        if kind == "refused":
            raise CourseError(value)
        if step is None or step in stopped:
            raise CourseError(f"The process that tries your answers {value}: run `doctor`.")
        stopped[step] = value


def _follow(process: subprocess.Popen) -> tuple[str, Hashable, Any]:
    """How it ended, in which step, and with what."""
    messages: queue.Queue = queue.Queue()

    def listen(channel: IO[bytes]) -> None:
        with suppress(Exception), channel:
            while True:
                messages.put(pickle.load(channel))
        messages.put(ENDED)

    assert process.stdout
    channel = os.fdopen(os.dup(process.stdout.fileno()), "rb")
    threading.Thread(target=listen, args=[channel], daemon=True).start()
    meter, step, began = None, None, 0.0
    while True:
        has_ended = process.poll() is not None  # A child of its own may hold the channel open.
        try:
            kind, value = messages.get(timeout=5 if has_ended else 0.1)
        except queue.Empty:
            kind, value = ENDED if has_ended else ("", "")
        if kind == "pid":  # On Windows, a virtual environment's Python starts the real one.
            with suppress(psutil.Error):
                meter = ProcessClock(psutil.Process(value))
        elif kind == "begin":
            step = value
        elif kind:
            return kind, step, value
        with suppress(psutil.Error):
            used = meter.read() if meter else 0
            began = used if kind else began
            if step is not None and used - began > STEP_SECONDS:
                return "stopped", step, f"ran for more than {STEP_SECONDS:g} s"
            if meter and meter.process.memory_info().rss > MOST_MEMORY:
                return "stopped", step, "ran out of memory"


def _kill(process: subprocess.Popen) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    process.kill()


def _serve() -> None:
    """The other process. The learner's code gets none of its streams."""
    task, stopped, folder, arguments = pickle.load(sys.stdin.buffer)
    steps = Steps(stopped, os.fdopen(os.dup(1), "wb"))
    steps.send("pid", os.getpid())
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):
        os.dup2(nowhere, stream)
    faulthandler.dump_traceback_later(ORPHAN_SECONDS, exit=True)

    def refuse_input(*_: Any, **__: Any) -> Any:
        steps.send("stopped", "asks for typed input")
        os._exit(1)

    builtins.input = getpass.getpass = sys.breakpointhook = refuse_input
    os.chdir(folder)
    sys.path.append(str(folder))  # As in a notebook, a module there can be imported.
    try:
        steps.send("result", task(steps, folder, *arguments))
    except CourseError as error:
        steps.send("refused", str(error))
    except Exception as error:
        steps.send("refused", f"The course failed while it tried your answers: {error!r}.")
    os._exit(0)
