"""Starting JupyterLab: for a learner's workspace, or with formgrader for marking a course."""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from gptcourse import errors

LAB_FOLDER = Path(__file__).with_name("lab")
CONFIG_FOLDER = LAB_FOLDER / "config"
# nbgrader's own server extensions can run a student's code, so ours takes their place.
# These go on the command line, which no settings file overrides.
FORMGRADER_EXTENSIONS = {
    "jupyterlab": True,
    "gptcourse.lab.formgrader.extension": True,
    "nbgrader": False,
    "nbgrader.server_extensions.assignment_list": False,
    "nbgrader.server_extensions.course_list": False,
    "nbgrader.server_extensions.formgrader": False,
    "nbgrader.server_extensions.validate_assignment": False,
}
FORMGRADER_KERNEL_MANAGER = "gptcourse.lab.formgrader.kernels.SourceOnlyKernelManager"


def open_lab(workspace: Path, page: str) -> int:
    """Run JupyterLab for a learner, opened at a page, and return its exit status."""
    return _run_jupyterlab(workspace, page, CONFIG_FOLDER / "learner")


def open_formgrader(course: Path) -> int:
    """Run JupyterLab in a course folder, opened at formgrader, and return its exit status."""
    options = [f"--ServerApp.kernel_manager_class={FORMGRADER_KERNEL_MANAGER}"]
    for name, is_enabled in FORMGRADER_EXTENSIONS.items():
        options.append(f"--ServerApp.jpserver_extensions={name}={is_enabled}")
    return _run_jupyterlab(course, "/formgrader/gradebook", CONFIG_FOLDER / "formgrader", options)


def _run_jupyterlab(
    folder: Path, page: str, config_folder: Path, options: Sequence[str] = ()
) -> int:
    """Serve a folder until the user stops JupyterLab, and return its exit status."""
    if not find_spec("jupyterlab"):
        raise errors.CourseError(
            f"JupyterLab is not installed. On Colab or in VS Code, open the notebooks in {folder} "
            "from there. Anywhere else, run `doctor`."
        )
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        f"--LabApp.default_url={page}",
        f"--ServerApp.root_dir={folder.resolve()}",
        *options,
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")

    # The course's folders are added to Jupyter's search paths, so no file of the user's changes.
    environment = dict(os.environ)
    _append_to_search_path(environment, "JUPYTER_PATH", LAB_FOLDER)
    _append_to_search_path(environment, "JUPYTER_CONFIG_PATH", CONFIG_FOLDER / "everyone")
    _append_to_search_path(environment, "JUPYTER_CONFIG_PATH", config_folder)

    server = subprocess.Popen(command, cwd=folder, env=environment)
    while True:
        try:
            return server.wait()
        except KeyboardInterrupt:  # JupyterLab got it too, and asks before it stops.
            continue


def _append_to_search_path(environment: dict[str, str], variable: str, folder: Path) -> None:
    if environment.get(variable):
        environment[variable] += f"{os.pathsep}{folder}"
    else:
        environment[variable] = str(folder)
