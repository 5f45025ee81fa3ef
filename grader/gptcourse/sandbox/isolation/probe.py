"""Finding out, before any work begins, whether this machine can isolate a student's code.

This module loads no torch. Run as a program, it confines itself just as a kernel does, and prints
what is not isolated.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from gptcourse import errors
from gptcourse.sandbox import python_path
from gptcourse.sandbox.isolation.confinement import FILES, NETWORK, confine
from gptcourse.sandbox.job import Limits

PROBE_SECONDS = 120
HOW_TO_GET_IT = {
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
ELSEWHERE = "Grade on Linux 5.13 or later, or in a Linux virtual machine."


def require_isolation() -> None:
    """Raise a CourseError, unless students' code would be isolated here."""
    gaps = _probe() if sys.platform == "linux" else [FILES, NETWORK]
    if gaps:
        raise errors.CourseError(refusal(gaps))


def refusal(gaps: list[str]) -> str:
    """What is not isolated, how to get isolation on this system, and how to do without it."""
    return (
        f"Students' code was not run, because this machine cannot isolate {'; '.join(gaps)}. "
        f"{HOW_TO_GET_IT.get(sys.platform, ELSEWHERE)} "
        "Or add --no-isolation, which runs their code anyway, with all your rights."
    )


def _probe() -> list[str]:
    """Confinement cannot be undone, so a child process tries it."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", "gptcourse.sandbox.isolation.probe"],
            env=os.environ | {"PYTHONPATH": python_path()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_SECONDS,
            check=True,
        )
        return json.loads(child.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return [FILES, NETWORK]  # Some containers kill a process that asks for Landlock.


if __name__ == "__main__":
    # Any folder serves as the scratch folder, since nothing is written.
    print(json.dumps(confine(Path(__file__).parent, [], Limits())))
