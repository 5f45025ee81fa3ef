"""Running a kernel as another user, where the grader is root.

A container may refuse Landlock and seccomp. The owners and modes of files hold there too.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

VARIABLE = "GPTCOURSE_DEMOTE"  # Set in the environment of kernels that are to do so.
NOBODY = 65534
CAN_READ = (
    "import os, sys; sys.exit(not all(os.access(p, os.R_OK | os.X_OK) for p in sys.argv[1:]))"
)


def find_obstacle() -> str:
    """Why kernels cannot run as another user, if they cannot. A failed import would cost marks."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the grader is not root"
    needed = [Path(__file__).parents[3], tempfile.gettempdir()]
    needed += map(sysconfig.get_path, ("stdlib", "purelib"))
    command = [sys.executable, "-I", "-S", "-c", CAN_READ, *map(str, needed)]
    try:
        if subprocess.call(command, user=NOBODY, group=NOBODY, extra_groups=[], cwd="/") == 0:
            return ""
    except OSError:
        pass
    return "no other user can use this Python, the checker and the temporary folder"


def demote(folder: Path, scratch: Path) -> None:
    """Become the user nobody for good, who owns the scratch folder and none of the job's files."""
    for path in folder.iterdir():
        path.chmod(0o700)
    for path in [scratch, *scratch.rglob("*")]:
        os.chown(path, NOBODY, NOBODY)
    folder.chmod(0o711)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
