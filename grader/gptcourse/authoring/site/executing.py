"""Running the solved chapters for their outputs. A run is cached until the course changes."""

import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import nbformat
import torch
from jupyter_core.utils import ensure_event_loop
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from platformdirs import user_cache_path

import gptcheck
import gptref
import gptviz
from gptcheck.notebooks.grade_ids import POINTS
from gptcheck.picturing import COLOURS
from gptcourse.files import write_whole
from gptcourse.notebook.locations import notebooks
from gptref import CourseError

# The style of the box that a cell shows in place of its output, when it lacks something it needs.
WAITING_STYLE = f"border-left: 4px solid {COLOURS['wait']}"


def is_cached(chapter: str) -> bool:
    """Return whether `execute_chapter` can return without running the chapter."""
    return _cache_path(chapter).exists()


def execute_chapter(chapter: str, folder: Path) -> NotebookNode:
    """Return a solved chapter with its outputs: from the cache, or by running it in `folder`."""
    path = _cache_path(chapter)
    if not path.exists():
        notebook = _run_notebook(chapter, folder)
        _require_complete_run(chapter, notebook)
        for outdated in path.parent.glob(f"{chapter}-*.ipynb"):
            outdated.unlink(missing_ok=True)
        write_whole(path, nbformat.writes(notebook).encode())
    return nbformat.read(path, as_version=4)


def _cache_path(chapter: str) -> Path:
    """Return where a chapter's run is cached. The name changes with the chapter and the code."""
    key = hashlib.sha256(_hash_code() + notebooks("solutions")[chapter].read_bytes())
    return user_cache_path("gptcourse") / "site" / f"{chapter}-{key.hexdigest()[:16]}.ipynb"


@cache
def _hash_code() -> bytes:
    """Return a hash of torch's version and of the packages that a chapter imports."""
    code_hash = hashlib.sha256(torch.__version__.encode())
    for package in (gptref, gptcheck, gptviz):
        folder = Path(str(package.__file__)).parent
        for path in sorted(folder.rglob("*.py")):
            code_hash.update(path.read_bytes())
    return code_hash.digest()


def _run_notebook(chapter: str, folder: Path) -> NotebookNode:
    """Run a solved chapter in a kernel, beside copies of the others, whose answers it uses."""
    folder.mkdir(exist_ok=True)
    for path in notebooks("solutions").values():
        shutil.copy(path, folder)
    notebook = nbformat.read(notebooks("solutions")[chapter], as_version=4)
    # The rubric's cell is left out, since the page shows the whole model answer.
    notebook.cells = [cell for cell in notebook.cells if POINTS not in cell.metadata]
    ensure_event_loop(prefer_selector_loop=True)  # zmq warns about Windows's usual kind of loop.
    client = NotebookClient(
        notebook, allow_errors=True, store_widget_state=False, coalesce_streams=True
    )
    try:
        # If this variable were inherited, the demonstrations would be skipped, as under grading.
        environment = os.environ | {"NBGRADER_EXECUTION": ""}
        client.execute(cwd=str(folder), env=environment, stderr=subprocess.DEVNULL)
    except DeadKernelError:
        raise CourseError(
            f"The kernel died in {chapter}. Free some memory, and try again."
        ) from None
    return notebook


def _require_complete_run(chapter: str, notebook: NotebookNode) -> None:
    """Raise CourseError if any cell raised, or was left waiting for something."""
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if output.output_type == "error" or WAITING_STYLE in data.get("text/html", ""):
                reason = data.get("text/plain") or f"{output.ename}: {output.evalue}"
                raise CourseError(
                    f"{chapter} did not run to its end, so the site was not built. {reason}"
                )
