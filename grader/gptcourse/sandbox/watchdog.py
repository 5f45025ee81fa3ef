"""A small process that ends the cold kernels when the grader dies, on any system.

The grader writes each kernel's pid to this process's input, and the system closes that pipe however
the grader ends. A thread in the kernel could not do this job, since one long call of the student's
can keep every other thread from running.
"""

import sys
from contextlib import suppress

import psutil


def kill_with_children(process: psutil.Process) -> None:
    """psutil first makes sure that the pid has not passed to another process."""
    with suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()


def main() -> None:
    kernels: list[psutil.Process] = []
    for line in sys.stdin:
        kernels = [kernel for kernel in kernels if kernel.is_running()]
        with suppress(psutil.Error):
            kernels.append(psutil.Process(int(line)))
    for kernel in kernels:
        kill_with_children(kernel)


if __name__ == "__main__":
    main()
