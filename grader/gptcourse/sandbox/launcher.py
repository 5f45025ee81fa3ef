"""Starting a fresh kernel process: forked from a warm parent on Linux, and cold elsewhere."""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import psutil

from gptcourse.sandbox import python_path
from gptcourse.sandbox.isolation import unprivileged_user

# Forking after torch has loaded is not safe on macOS, and not possible on Windows.
CAN_FORK = sys.platform == "linux"
KERNEL, WATCHDOG = "gptcourse.sandbox.kernel", "gptcourse.sandbox.watchdog"
NEEDED_BY_PYTHON = ("SYSTEMROOT", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE")


class MachineFault(Exception):
    """A run went wrong through no fault of the code in it."""


@dataclass
class Kernel:
    process: psutil.Process | None  # None if it has ended already.
    exit_code: Callable[[], int]  # Once it has ended. A signal's number is negative.


class Launcher:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.parent: subprocess.Popen[str] | None = None
        self.watchdog: subprocess.Popen[str] | None = None  # Only for cold kernels.
        self.home: TemporaryDirectory[str] | None = None
        self.uses_unprivileged_user = False  # Whether kernels run as another user. Set it before the first.
        atexit.register(self.stop)

    def _popen(self, module: str, *arguments: str, **streams: Any) -> "subprocess.Popen[str]":
        """Start Python with none of the grader's environment variables."""
        self.home = self.home or TemporaryDirectory(prefix="gptcourse-", ignore_cleanup_errors=True)
        environment = {name: os.environ[name] for name in NEEDED_BY_PYTHON if name in os.environ}
        environment |= dict.fromkeys(("HOME", "USERPROFILE", "IPYTHONDIR"), self.home.name)
        environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        environment |= {
            "PYTHONPATH": python_path(),
            "USER": "student",  # torch 2.11's optimizers ask, and the list of users is closed.
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
            "MPLCONFIGDIR": matplotlib.get_cachedir(),  # Or it would scan the fonts again.
            "MPLBACKEND": "agg",
            "HF_HUB_OFFLINE": "1",
            "NBGRADER_EXECUTION": "autograde",
        }
        environment |= {unprivileged_user.VARIABLE: "1"} if self.uses_unprivileged_user else {}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            cwd=self.home.name,
            env=environment,
            text=True,
            start_new_session=True,  # Ctrl+C is for the grader, and must not fail an answer.
            **streams,
        )

    def warm(self) -> None:
        """Start the warm parent, without waiting for it."""
        with self.lock:
            if CAN_FORK and (self.parent is None or self.parent.poll() is not None):
                self.parent = self._popen(KERNEL, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def launch(self, folder: Path) -> Kernel:
        """Start a kernel on the job in a folder."""
        self.warm()
        ending: Callable[[int], int]
        with self.lock:
            if CAN_FORK:
                parent = self.parent
                pid, ending = self._ask(parent, str(folder)), partial(self._ending, parent)
            else:
                cold = self._start_cold(folder)
                pid, ending = cold.pid, lambda _: cold.wait()
        try:
            return Kernel(psutil.Process(pid), lambda: ending(pid))
        except psutil.NoSuchProcess:
            return Kernel(None, lambda: ending(pid))

    def _start_cold(self, folder: Path) -> "subprocess.Popen[str]":
        """Start a kernel, and name it to the watchdog, which ends it if this process dies."""
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        if self.watchdog is None or self.watchdog.poll() is not None:
            self.watchdog = self._popen(WATCHDOG, stdin=subprocess.PIPE, **quiet)
        kernel = self._popen(KERNEL, str(folder), stdin=subprocess.DEVNULL, **quiet)
        try:
            print(kernel.pid, file=self.watchdog.stdin, flush=True)
        except OSError:
            kernel.kill()
            kernel.wait()
            raise MachineFault("the process that watches the kernels stopped") from None
        return kernel

    def _ending(self, parent: "subprocess.Popen[str] | None", pid: int) -> int:
        with self.lock:
            return self._ask(parent, pid)

    def _ask(self, parent: "subprocess.Popen[str] | None", request: str | int) -> int:
        if not (parent and parent.stdin and parent.stdout):
            raise MachineFault("the grading kernel was stopped")
        try:
            print(json.dumps(request), file=parent.stdin, flush=True)
            return int(parent.stdout.readline())
        except (OSError, ValueError):
            parent.kill()
            parent.wait()
            raise MachineFault("the grading kernel stopped") from None

    def stop(self) -> None:
        """Stop the warm parent and the watchdog, and with them every kernel."""
        if self.watchdog:
            self.watchdog.communicate()  # This closes its input, which is its signal.
        if self.parent:
            self.parent.kill()
            self.parent.wait()
        if self.home:
            self.home.cleanup()
        self.parent = self.watchdog = self.home = None


LAUNCHER = Launcher()
