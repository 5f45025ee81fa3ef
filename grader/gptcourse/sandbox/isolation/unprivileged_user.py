"""Running a kernel as the user nobody, where the grader is root, as on Gradescope.

A container may refuse Landlock and seccomp, but the owners and modes of files still hold there.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ENVIRONMENT_VARIABLE = "GPTCOURSE_DEMOTE"  # The launcher sets it for kernels that are to switch.
NOBODY = 65534  # Both the user's id and the group's.
PACKAGES_FOLDER = Path(__file__).parents[3]  # The folder that holds gptcourse/.
# A program that succeeds if it can read and enter every folder among its arguments.
ACCESS_TEST = (
    "import os, sys; sys.exit(not all(os.access(p, os.R_OK | os.X_OK) for p in sys.argv[1:]))"
)


def find_obstacle() -> str:
    """Return why kernels cannot run as the user nobody, or "" if they can.

    That user must be able to read the libraries, or a student's import would fail and cost marks.
    """
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the grader is not root"
    folders = [
        str(PACKAGES_FOLDER),
        tempfile.gettempdir(),
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("purelib"),
    ]
    command = [sys.executable, "-I", "-S", "-c", ACCESS_TEST, *folders]
    try:
        subprocess.check_call(command, user=NOBODY, group=NOBODY, extra_groups=[], cwd="/")
    except (OSError, subprocess.CalledProcessError):
        return "no other user can use this Python, the checker and the temporary folder"
    return ""


def switch_user(job_folder: Path, scratch: Path) -> None:
    """Become the user nobody for good. It owns the scratch folder, and cannot read the job."""
    for path in job_folder.iterdir():
        path.chmod(0o700)
    for path in [scratch, *scratch.rglob("*")]:
        os.chown(path, NOBODY, NOBODY)
    job_folder.chmod(0o711)  # Others may pass through it to the scratch folder, but not list it.
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
