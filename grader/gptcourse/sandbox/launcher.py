"""Starting kernel processes.

On Linux, a *fork server* (`kernel/__main__.py`) imports torch once, and forks each kernel in
milliseconds. Elsewhere every kernel is a *cold* start of Python, which takes seconds.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import psutil

from gptcheck.notebooks.supervision import kill_with_children
from gptcourse.sandbox import build_python_path
from gptcourse.sandbox.isolation import unprivileged_user

# Forking after torch has loaded is not safe on macOS, and not possible on Windows.
CAN_FORK = sys.platform == "linux"
KERNEL_MODULE = "gptcourse.sandbox.kernel"
WATCHDOG_MODULE = "gptcourse.sandbox.watchdog"
# The only environment variables of the grader's that a kernel gets. Python may need them to start.
INHERITED_VARIABLES = ("SYSTEMROOT", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE")
# On Windows it gets these too. torch reads them to find its DLLs, and matplotlib to find fonts.
INHERITED_ON_WINDOWS = ("PATH", "PROCESSOR_ARCHITECTURE", "PROGRAMFILES", "WINDIR")
# Windows ignores `start_new_session`. This flag is its way to keep Ctrl+C from a process.
NEW_PROCESS_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
# A long case makes one tensor of several MB after another. By default glibc gives each back to the
# system, and the next must then be mapped 4 kB at a time. These reuse the memory, in large pages.
ALLOCATOR_SETTINGS = (
    f"glibc.malloc.mmap_threshold={32 * 2**20}",
    f"glibc.malloc.trim_threshold={64 * 2**20}",
    "glibc.malloc.hugetlb=1",
)


class MachineFault(Exception):
    """A run went wrong through no fault of the code in it."""


class Kernel:
    """A kernel's process, whether forked or cold."""

    def __init__(self, pid: int, wait: Callable[[], int]) -> None:
        self.wait = wait  # Returns the exit code, or minus the number of the fatal signal.
        self.process: psutil.Process | None
        try:
            self.process = psutil.Process(pid)
        except psutil.NoSuchProcess:
            self.process = None

    def is_alive(self) -> bool:
        try:
            return self.process is not None and self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def kill(self) -> None:
        if self.process:
            kill_with_children(self.process)


class Launcher:
    """Starts kernels, for any number of threads. `LAUNCHER` is the only instance."""

    def __init__(self) -> None:
        self.uses_unprivileged_user = False  # Set this before `warm` or the first `launch`.
        self._lock = threading.Lock()
        self._fork_server: subprocess.Popen[str] | None = None
        self._prepared: list[dict[str, Any]] = []  # The requests that this server has met.
        self._watchdog: subprocess.Popen[str] | None = None  # Only for cold kernels.
        self._home: TemporaryDirectory[str] | None = None
        atexit.register(self.stop)

    def warm(self) -> None:
        """Start the fork server unless it is running, and do not wait for it to be ready."""
        with self._lock:
            if CAN_FORK and not _is_running(self._fork_server):
                self._prepared = []
                self._fork_server = self._start_python(
                    [KERNEL_MODULE], stdin=subprocess.PIPE, stdout=subprocess.PIPE
                )

    def prepare(self, exercises: list[str], seed: int | None) -> None:
        """Have the fork server do the part of these checks that is the same for every student."""
        if not CAN_FORK:
            return
        self.warm()
        request = {"prepare": exercises, "seed": seed}
        if request not in self._prepared:
            self._ask(self._fork_server, request)
            self._prepared.append(request)

    def launch(self, folder: Path) -> Kernel:
        """Start a kernel on the job in a folder."""
        if not CAN_FORK:
            return self._launch_cold(folder)
        self.warm()
        server = self._fork_server
        pid = self._ask(server, {"launch": str(folder)})
        return Kernel(pid, wait=partial(self._ask, server, {"wait": pid}))

    def stop(self) -> None:
        """Stop the fork server and the watchdog, and with them every kernel."""
        if self._watchdog:
            self._watchdog.communicate()  # This closes its input, which is its signal to act.
        if self._fork_server:
            self._fork_server.kill()
            self._fork_server.wait()
        if self._home:
            self._home.cleanup()
        self._watchdog = None
        self._fork_server = None
        self._home = None

    def _ask(self, server: "subprocess.Popen[str] | None", request: dict[str, Any]) -> int:
        """Send a request to a fork server, and return its reply."""
        if not (server and server.stdin and server.stdout):
            raise MachineFault("the grading kernel was stopped")
        with self._lock:
            try:
                print(json.dumps(request), file=server.stdin, flush=True)
                return int(server.stdout.readline())
            except (OSError, ValueError):
                server.kill()
                server.wait()
                raise MachineFault("the grading kernel stopped") from None

    def _launch_cold(self, folder: Path) -> Kernel:
        """Start a new Python as a kernel, and register it with the watchdog."""
        nowhere = subprocess.DEVNULL
        with self._lock:
            if not _is_running(self._watchdog):
                self._watchdog = self._start_python(
                    [WATCHDOG_MODULE], stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere
                )
            assert self._watchdog
            process = self._start_python(
                [KERNEL_MODULE, str(folder)], stdin=nowhere, stdout=nowhere, stderr=nowhere
            )
            try:
                print(process.pid, file=self._watchdog.stdin, flush=True)
            except OSError:
                process.kill()
                process.wait()
                raise MachineFault("the process that watches the kernels stopped") from None
        return Kernel(process.pid, wait=process.wait)

    def _start_python(self, arguments: list[str], **streams: Any) -> "subprocess.Popen[str]":
        """Start `python -m` with these arguments, in a temporary home folder."""
        if self._home is None:
            self._home = TemporaryDirectory(prefix="gptcourse-", ignore_cleanup_errors=True)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            cwd=self._home.name,
            env=self._build_environment(self._home.name),
            text=True,
            start_new_session=True,  # Ctrl+C is for the grader, and must not fail an answer.
            creationflags=NEW_PROCESS_GROUP,
            **streams,
        )

    def _build_environment(self, home: str) -> dict[str, str]:
        """Return a kernel's environment variables. The grader's own may hold secrets."""
        environment = {
            "HOME": home,
            "USERPROFILE": home,
            "IPYTHONDIR": home,
            "USER": "student",  # torch 2.11's optimizers ask, and a kernel cannot read /etc/passwd.
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONPATH": build_python_path(),
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
            "MPLCONFIGDIR": matplotlib.get_cachedir(),  # Or it would scan the fonts again.
            "MPLBACKEND": "agg",
            "HF_HUB_OFFLINE": "1",
            "NBGRADER_EXECUTION": "autograde",
            "GLIBC_TUNABLES": ":".join(ALLOCATOR_SETTINGS),
        }
        inherited = list(INHERITED_VARIABLES)
        if sys.platform == "win32":
            inherited += INHERITED_ON_WINDOWS
        for name in inherited:
            if name in os.environ:
                environment[name] = os.environ[name]
        if self.uses_unprivileged_user:
            environment[unprivileged_user.ENVIRONMENT_VARIABLE] = "1"
        return environment


def _is_running(process: "subprocess.Popen[str] | None") -> bool:
    return process is not None and process.poll() is None


LAUNCHER = Launcher()
