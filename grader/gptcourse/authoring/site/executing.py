"""Running the solved chapters for their outputs. A run is kept until the course changes."""

import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import nbformat
import torch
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

WAITING = f"border-left: 4px solid {COLOURS['wait']}"


@cache
def _code_digest() -> bytes:
    folders = [Path(str(package.__file__)).parent for package in (gptref, gptcheck, gptviz)]
    code = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join([torch.__version__.encode(), *code])).digest()


def _kept(chapter: str) -> Path:
    key = hashlib.sha256(_code_digest() + notebooks("solutions")[chapter].read_bytes())
    return user_cache_path("gptcourse") / "site" / f"{chapter}-{key.hexdigest()[:16]}.ipynb"


def is_kept(chapter: str) -> bool:
    return _kept(chapter).exists()


def executed(chapter: str, folder: Path) -> NotebookNode:
    """A solved chapter with its outputs. It runs in `folder`, beside copies of the others."""
    kept = _kept(chapter)
    if not kept.exists():
        notebook = _run(chapter, folder)
        for outdated in kept.parent.glob(f"{chapter}-*.ipynb"):
            outdated.unlink(missing_ok=True)
        write_whole(kept, nbformat.writes(notebook).encode())
    return nbformat.read(kept, 4)


def _run(chapter: str, folder: Path) -> NotebookNode:
    folder.mkdir(exist_ok=True)
    for path in notebooks("solutions").values():
        shutil.copy(path, folder)
    notebook = nbformat.read(notebooks("solutions")[chapter], 4)
    notebook.cells = [cell for cell in notebook.cells if POINTS not in cell.metadata]
    client = NotebookClient(
        notebook, allow_errors=True, store_widget_state=False, coalesce_streams=True
    )
    try:
        environment = os.environ | {"NBGRADER_EXECUTION": ""}
        client.execute(cwd=str(folder), env=environment, stderr=subprocess.DEVNULL)
    except DeadKernelError:
        raise CourseError(
            f"The kernel died in {chapter}. Free some memory, and try again."
        ) from None
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        data = output.get("data", {})
        if output.output_type == "error" or WAITING in data.get("text/html", ""):
            why = data.get("text/plain") or f"{output.ename}: {output.evalue}"
            raise CourseError(f"{chapter} did not run to its end, so the site was not built. {why}")
    return notebook
