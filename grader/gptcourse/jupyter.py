"""Starting JupyterLab."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from gptcourse import errors

ADDITIONS = Path(__file__).with_name("lab")
# nbgrader's own server extensions can run a student's code, so a marker gets ours in their place.
# These go on the command line, which no settings file overrides.
MARKERS_EXTENSIONS = {
    "jupyterlab": True,
    "gptcourse.lab.marking.extension": True,
    "nbgrader": False,
    "nbgrader.server_extensions.assignment_list": False,
    "nbgrader.server_extensions.course_list": False,
    "nbgrader.server_extensions.formgrader": False,
    "nbgrader.server_extensions.validate_assignment": False,
}
MARKERS_KERNELS = "gptcourse.lab.marking.kernels.SourceOnlyKernelManager"


def _environment(for_learner: bool) -> dict[str, str]:
    """Adds the course's folders to Jupyter's search paths, which leaves the user's own alone."""
    settings = [ADDITIONS / "everyone", ADDITIONS / ("learner" if for_learner else "marker")]
    added = {"JUPYTER_PATH": [ADDITIONS], "JUPYTER_CONFIG_PATH": settings}
    return os.environ | {
        name: os.pathsep.join(filter(None, [os.environ.get(name), *map(str, folders)]))
        for name, folders in added.items()
    }


def open_lab(folder: Path, page: str, for_learner: bool = False) -> int:
    """Run JupyterLab in a folder, opened at a page, until it is stopped. Returns its status.

    If it is not for a learner, it is for a marker, and the folder is a course.
    """
    if not find_spec("jupyterlab"):
        raise errors.CourseError(
            f"JupyterLab is not installed. On Colab or in VS Code, open the notebooks in {folder} "
            "from there. Anywhere else, run `doctor`."
        )
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url={page}"]
    command.append(f"--ServerApp.root_dir={folder.resolve()}")
    if not for_learner:
        command.append(f"--ServerApp.kernel_manager_class={MARKERS_KERNELS}")
        for name, is_enabled in MARKERS_EXTENSIONS.items():
            command.append(f"--ServerApp.jpserver_extensions={name}={is_enabled}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    lab = subprocess.Popen(command, cwd=folder, env=_environment(for_learner))
    while True:
        try:
            return lab.wait()
        except KeyboardInterrupt:  # JupyterLab got it too, and asks before it stops.
            continue
