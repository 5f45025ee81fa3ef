"""Confining this process: Landlock for files, and seccomp for the network and other processes.

Both are part of Linux and need no privileges. Unlike a container, they can be applied to a process
that is already running, so a kernel can be forked with torch loaded, and confined afterwards.
"""

import signal
import struct
import sys
from contextlib import suppress
from pathlib import Path

from gptcourse.sandbox.isolation import landlock, libc, seccomp
from gptcourse.sandbox.job import Limits

# What may be left unisolated, as the instructor is told it. Results store these texts.
FILES = "files (student code can read and write whatever you can)"
NETWORK = "the network, and starting other programs"
FILE_DETAILS = "emptying files, and changing their modes and times"

MEGABYTE = 1024 * 1024

# From <linux/prctl.h> and <linux/capability.h>.
PR_SET_PDEATHSIG = 1
PR_SET_NO_NEW_PRIVS = 38
LINUX_CAPABILITY_VERSION_3 = 0x20080522


def confine(scratch: Path, hidden: list[Path], limits: Limits) -> list[str]:
    """Confine this process for good, as far as the machine allows. Return what is not isolated.

    Afterwards it can write only in `scratch`, and can read only Python and its libraries, without
    the `hidden` folders.
    """
    if sys.platform != "linux":
        return [FILES, NETWORK]
    _limit_resources(limits)
    libc.call("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)  # Die with the parent.
    libc.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)  # Landlock and seccomp both require this.

    not_isolated = []
    try:
        landlock.restrict_files(scratch, hidden)
    except OSError:
        not_isolated.append(FILES)
    try:
        seccomp.install_filter()
    except OSError:
        not_isolated.append(NETWORK)
        if FILES not in not_isolated:  # Landlock works, but it leaves these to seccomp.
            not_isolated.append(FILE_DETAILS)

    with suppress(OSError):
        _drop_capabilities()
    return not_isolated


def _limit_resources(limits: Limits) -> None:
    """Limit further memory and the size of a file, and switch off core dumps."""
    import resource  # Windows has no such module.

    mapped_pages = int(Path("/proc/self/statm").read_text().split()[0])
    mapped_bytes = mapped_pages * resource.getpagesize()
    maximums = {
        resource.RLIMIT_AS: mapped_bytes + limits.memory_mb * MEGABYTE,
        resource.RLIMIT_FSIZE: limits.disk_mb * MEGABYTE,
        resource.RLIMIT_CORE: 0,
    }
    for kind, maximum in maximums.items():
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(kind, (maximum, maximum))


def _drop_capabilities() -> None:
    """Give up root's special powers, in case the grader is root."""
    this_process = 0
    header = struct.pack("Ii", LINUX_CAPABILITY_VERSION_3, this_process)
    # The effective, permitted and inheritable sets, each in two 32-bit halves.
    empty_sets = bytes(struct.calcsize("6I"))
    libc.call("capset", header, empty_sets)
