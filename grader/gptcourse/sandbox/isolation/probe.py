"""Finding out, before any work begins, whether this machine can isolate a student's code.

Run as a program, this module confines itself just as a kernel does, and prints what is not
isolated. It loads no torch, so that takes a moment only.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from gptcourse import errors
from gptcourse.sandbox import build_python_path
from gptcourse.sandbox.isolation.confinement import FILES, NETWORK, confine
from gptcourse.sandbox.job import Limits

PROBE_TIMEOUT_SECONDS = 120
ADVICE_BY_PLATFORM = {
    "win32": "On Windows, grade inside WSL 2.",
    "darwin": (
        "On macOS, grade in a Linux virtual machine, or in a container whose kernel has Landlock."
    ),
    "linux": (
        "Isolation needs Linux 5.13 or later, on x86-64 or 64-bit Arm, with Landlock and seccomp "
        "switched on. Update the kernel; or, if this is a container that refuses them, grade on "
        "its host or in a virtual machine."
    ),
}
DEFAULT_ADVICE = "Grade on Linux 5.13 or later, or in a Linux virtual machine."


def require_isolation() -> None:
    """Raise a CourseError, unless students' code would be isolated on this machine."""
    not_isolated = _probe() if sys.platform == "linux" else [FILES, NETWORK]
    if not_isolated:
        raise errors.CourseError(describe_refusal(not_isolated))


def describe_refusal(not_isolated: list[str]) -> str:
    """Return a message on what is not isolated, how to get isolation, and how to do without it."""
    return (
        "Students' code was not run, because this machine cannot isolate "
        f"{'; '.join(not_isolated)}. {ADVICE_BY_PLATFORM.get(sys.platform, DEFAULT_ADVICE)} "
        "Or add --no-isolation, which runs their code anyway, with all your rights."
    )


def _probe() -> list[str]:
    """Return what cannot be isolated. Confinement cannot be undone, so a child process tries it."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | {"PYTHONPATH": build_python_path()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_TIMEOUT_SECONDS,
            check=True,
        )
        return json.loads(child.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return [FILES, NETWORK]  # Some containers kill a process that asks for Landlock.


if __name__ == "__main__":
    # Any folder serves as the scratch folder, since nothing is written.
    print(json.dumps(confine(scratch=Path(__file__).parent, hidden=[], limits=Limits())))
