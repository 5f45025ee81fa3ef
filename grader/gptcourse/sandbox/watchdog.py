"""A small process that kills the kernels when the grader dies, on systems that cannot fork them.

The grader writes each kernel's pid to this process's input, and the system closes that pipe however
the grader ends. A thread in the kernel could not do this job, since one long call in the student's
code can keep every other thread from running.
"""

import sys
from contextlib import suppress

import psutil

from gptcheck.notebooks.supervision import kill_with_children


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
