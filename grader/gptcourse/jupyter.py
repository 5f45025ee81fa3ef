"""Starting JupyterLab."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from gptcourse import errors

ADDITIONS = Path(__file__).with_name("lab")


def _environment(for_learner: bool) -> dict[str, str]:
    """Adds the course's folders to Jupyter's search paths, which leaves the user's own alone."""
    settings = [ADDITIONS / "everyone", *[ADDITIONS / "learner"] * for_learner]
    added = {"JUPYTER_PATH": [ADDITIONS], "JUPYTER_CONFIG_PATH": settings}
    return os.environ | {
        name: os.pathsep.join(filter(None, [os.environ.get(name), *map(str, folders)]))
        for name, folders in added.items()
    }


def open_lab(folder: Path, page: str, for_learner: bool = False) -> int:
    """Run JupyterLab in a folder, opened at a page, until it is stopped. Returns its status."""
    if not find_spec("jupyterlab"):
        raise errors.CourseError(
            f"JupyterLab is not installed. On Colab or in VS Code, open the notebooks in {folder} "
            "from there. Anywhere else, run `doctor`."
        )
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url={page}"]
    command.append(f"--ServerApp.root_dir={folder.resolve()}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    lab = subprocess.Popen(command, cwd=folder, env=_environment(for_learner))
    while True:
        try:
            return lab.wait()
        except KeyboardInterrupt:  # JupyterLab got it too, and asks before it stops.
            continue
