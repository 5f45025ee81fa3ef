"""The fork server: it imports torch once, and then forks a kernel for each job.

`launcher.py` writes one JSON request on each line of its input, and reads one number in reply:

    {"prepare": NAMES, "seed": N}   do the reference's share of these checks, and reply with 0
    {"launch": FOLDER}              fork a kernel for the job in that folder, and reply with its pid
    {"wait": PID}                   reply with the exit code of that kernel, which has ended

The server never reads a job, so a kernel inherits nothing of other students, and of the course
only the seed, which its own job holds too.
With a folder as its argument, this program is that job's kernel itself. That is a cold kernel.
"""

import ctypes
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from gptcourse.sandbox import without_garbage_collection

with without_garbage_collection():
    from IPython.core.interactiveshell import InteractiveShell

    from gptcourse.sandbox.kernel import runner, warm_up

STANDARD_STREAMS = (0, 1, 2)
ANY_CHILD = -1


def main() -> None:
    shell = runner.create_shell()
    if len(sys.argv) > 1:
        runner.run_kernel(Path(sys.argv[1]), shell)
    with without_garbage_collection():
        warm_up.warm_up_checker()
    _serve(shell)


def _serve(shell: InteractiveShell) -> None:
    """Answer requests until the grader closes this process's input."""
    exit_codes: dict[int, int] = {}  # By pid, for the kernels that have ended.
    for line in sys.stdin:
        request = json.loads(line)
        exit_codes.update(_reap_ended_kernels())
        if "prepare" in request:
            with without_garbage_collection():
                warm_up.prepare_exercises(request["prepare"], request["seed"])
            _release_free_memory()
            print(0, flush=True)
        elif "launch" in request:
            pid = os.fork()
            if pid == 0:
                _become_kernel(Path(request["launch"]), shell)
            exit_codes.pop(pid, None)  # An earlier kernel may have had the same pid.
            print(pid, flush=True)
        else:
            pid = request["wait"]
            if pid not in exit_codes:
                _, status = os.waitpid(pid, 0)
                exit_codes[pid] = os.waitstatus_to_exitcode(status)
            print(exit_codes.pop(pid), flush=True)


def _release_free_memory() -> None:
    """Give freed memory back to the system. A kernel that reused it would have to copy it first."""
    with suppress(AttributeError):  # Only glibc has this function.
        ctypes.CDLL(None).malloc_trim(0)


def _reap_ended_kernels() -> dict[int, int]:
    """Return the exit codes of the kernels that have ended, by pid, so that none stays a zombie."""
    exit_codes = {}
    with suppress(ChildProcessError):  # There are no children at all.
        while True:
            pid, status = os.waitpid(ANY_CHILD, os.WNOHANG)
            if pid == 0:
                break
            exit_codes[pid] = os.waitstatus_to_exitcode(status)
    return exit_codes


def _become_kernel(folder: Path, shell: InteractiveShell) -> NoReturn:
    """Run a job in this forked child, which must never touch the server's pipes or its loop."""
    try:
        devnull = os.open(os.devnull, os.O_RDWR)
        for stream in STANDARD_STREAMS:
            os.dup2(devnull, stream)
        runner.run_kernel(folder, shell)
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
