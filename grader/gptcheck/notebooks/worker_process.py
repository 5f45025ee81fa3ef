"""Running a learner's code in a worker process, where it can be stopped whatever it does.

The task in the worker announces each step before it takes it. If a step hangs, uses too much memory
or ends the process, the parent kills the worker and starts the task again in a new one. This time
the task is told why that step was stopped, and leaves it out.

The parent sends the task on the worker's stdin, and reads pickled messages from its stdout.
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
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any, TypeVar

import psutil

from gptcheck.judging.limits import TIME_LIMIT_SECONDS
from gptcheck.notebooks.supervision import StepTimer, kill_with_children
from gptref import CourseError

STEP_SECONDS = TIME_LIMIT_SECONDS
ORPHAN_SECONDS = 3600  # After this, a worker whose parent was killed ends itself.
MAX_MEMORY_BYTES = 4 * 1024**3
POLL_SECONDS = 0.1
LAST_MESSAGE_SECONDS = 5  # How long to wait for messages that a dead worker left in the pipe.
STDIN, STDOUT = 0, 1
Result = TypeVar("Result")


class Kind(Enum):
    """What a message from the worker says, and so what its value is."""

    STARTED = auto()  # The worker's process id.
    STEP = auto()  # The step that it is about to take.
    RESULT = auto()  # What the task returned.
    ERROR = auto()  # The message of an error that ends the whole task.
    STOPPED = auto()  # Why the current step cannot go on, as in "ran out of memory".


@dataclass(frozen=True)
class Message:
    kind: Kind
    value: Any


WORKER_DIED = Message(Kind.STOPPED, "ended Python")


class Steps:
    """The task's way to announce its steps, from inside the worker."""

    def __init__(self, stopped: dict[Hashable, str], channel: IO[bytes]) -> None:
        self.stopped = stopped
        self.channel = channel

    def begin(self, step: Hashable) -> str:
        """Announce a step and return "", or return why it was stopped in an earlier worker.

        A step is any hashable value that is the same in every worker. Take it only after "".
        """
        if step in self.stopped:
            return self.stopped[step]
        self.send(Kind.STEP, step)
        return ""

    def send(self, kind: Kind, value: Any) -> None:
        self.channel.write(pickle.dumps(Message(kind, value)))
        self.channel.flush()


def run_in_worker(task: Callable[..., Result], folder: Path, *arguments: Any) -> Result:
    """Return `task(steps, folder, *arguments)`, run in a worker whose working folder is `folder`.

    The task, its arguments and its result must all be picklable.
    """
    stopped: dict[Hashable, str] = {}  # Each step that had to be stopped, and why.
    while True:
        with _start_worker() as process:
            assert process.stdin
            try:
                with suppress(OSError), process.stdin:  # The worker may have died already.
                    pickle.dump((task, stopped, folder.resolve(), arguments), process.stdin)
                outcome, last_step = _supervise(process)
            finally:
                _kill_worker(process)
        if outcome.kind is Kind.RESULT:
            return outcome.value
        if outcome.kind is Kind.ERROR:
            raise CourseError(outcome.value)
        if last_step is None or last_step in stopped:  # No step is to blame, so a retry is futile.
            raise CourseError(f"The process that tries your answers {outcome.value}: run `doctor`.")
        stopped[last_step] = outcome.value


def _start_worker() -> subprocess.Popen:
    """Start a Python that finds the same modules as this one, and waits for a task."""
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)  # noqa: PTH100
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import _worker_main; _worker_main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": search_path},
    )


def _supervise(process: subprocess.Popen) -> tuple[Message, Hashable]:
    """Wait until the worker finishes or breaks a limit. Return how it ended, and its last step."""
    messages = _listen_to(process)
    timer: StepTimer | None = None
    step: Hashable = None
    while True:
        message = _next_message(messages, process)
        if message is None:
            pass
        elif message.kind is Kind.STARTED:
            # This need not be `process.pid`: on Windows, a virtual environment's Python starts
            # the real one as its child.
            with suppress(psutil.Error):
                timer = StepTimer(message.value)
        elif message.kind is Kind.STEP:
            step = message.value
            if timer:
                timer.start_step()
        else:
            return message, step

        if timer is None:
            continue
        with suppress(psutil.Error):  # The worker has just ended, as the next message will say.
            timer.update()
            if step is not None and timer.step_seconds > STEP_SECONDS:
                return Message(Kind.STOPPED, f"ran for more than {STEP_SECONDS:g} s"), step
            if timer.process.memory_info().rss > MAX_MEMORY_BYTES:
                return Message(Kind.STOPPED, "ran out of memory"), step


def _listen_to(process: subprocess.Popen) -> queue.Queue[Message]:
    """Return a queue that a background thread fills with the worker's messages."""
    messages: queue.Queue[Message] = queue.Queue()
    assert process.stdout
    # The thread gets its own descriptor, so that closing the process's never waits for a read.
    channel = os.fdopen(os.dup(process.stdout.fileno()), "rb")

    def read_messages() -> None:
        with suppress(Exception), channel:  # The pipe closes, perhaps in mid-message.
            while True:
                messages.put(pickle.load(channel))
        messages.put(WORKER_DIED)

    threading.Thread(target=read_messages, daemon=True).start()
    return messages


def _next_message(messages: queue.Queue[Message], process: subprocess.Popen) -> Message | None:
    """Return the worker's next message, or None if it is alive and silent for a moment."""
    # The pipe alone does not show that it has died: a child of its own may hold that open.
    has_exited = process.poll() is not None
    try:
        return messages.get(timeout=LAST_MESSAGE_SECONDS if has_exited else POLL_SECONDS)
    except queue.Empty:
        return WORKER_DIED if has_exited else None


def _kill_worker(process: subprocess.Popen) -> None:
    if process.poll() is None:  # Once it has been reaped, its pid may be another process's.
        with suppress(psutil.Error):
            kill_with_children(psutil.Process(process.pid))


def _worker_main() -> None:
    """Read a task from stdin, run it and send its result. This runs in the worker."""
    task, stopped, folder, arguments = pickle.load(sys.stdin.buffer)
    steps = Steps(stopped, os.fdopen(os.dup(STDOUT), "wb"))
    steps.send(Kind.STARTED, os.getpid())
    # What the learner's code prints must not get mixed into the messages.
    null_device = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_device, STDIN)
    os.dup2(null_device, STDOUT)
    faulthandler.dump_traceback_later(ORPHAN_SECONDS, exit=True)

    def refuse_input(*_: Any, **__: Any) -> Any:
        steps.send(Kind.STOPPED, "asks for typed input")
        os._exit(1)

    builtins.input = getpass.getpass = sys.breakpointhook = refuse_input
    os.chdir(folder)
    sys.path.append(str(folder))  # As in a notebook, a module there can be imported.
    try:
        steps.send(Kind.RESULT, task(steps, folder, *arguments))
    except CourseError as error:
        steps.send(Kind.ERROR, str(error))
    except Exception as error:
        steps.send(Kind.ERROR, f"The course failed while it tried your answers: {error!r}.")
    os._exit(0)  # A normal exit would wait for any thread that the learner's code has started.
