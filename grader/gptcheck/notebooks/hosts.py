"""Where a kernel finds the learner's notebooks: in Jupyter, in VS Code, or on Colab."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from gptcheck.topics import CHAPTERS

# The manual's choice, and the folder that Colab uploads into.
DRIVE_FOLDERS = ("my-work", "Colab Notebooks")


def is_colab() -> bool:
    """In its kernel, or in a command that a cell runs."""
    return "google.colab" in sys.modules or "COLAB_RELEASE_TAG" in os.environ


def opened_notebook() -> Path | None:
    """The file that this kernel was started for, if it was told. Jupyter tells no new name."""
    variables = getattr(get_ipython(), "user_ns", {})
    told = [
        variables.get("__vsc_ipynb_file__", ""),
        Path(os.environ.get("JPY_SESSION_NAME", "")).name,
    ]
    # Unlike Path's, this test does not raise for a remote editor's path that is closed to us.
    found = (name for name in told if name.endswith(".ipynb") and os.path.isfile(name))  # noqa: PTH113
    return next(map(Path, found), None)


def chapters_folder() -> Path:
    """The kernel's own folder, unless the chapters are somewhere else.

    Colab starts every kernel in /content, and VS Code can be set to start them in the workspace.
    """
    here, opened = Path.cwd(), opened_notebook()
    if opened:
        return opened.absolute().parent
    on_drive = [drive / name for drive in _drives() for name in DRIVE_FOLDERS]
    return next(filter(_holds_a_chapter, [here, *on_drive]), here)


def chapter_file(folder: Path, chapter: str) -> Path:
    """Where a chapter is, or would be. nbgrader's exchange gives each a folder of its own."""
    beside = folder / f"{chapter}.ipynb"
    fetched = folder.parent / chapter / beside.name
    is_fetched = folder.name in CHAPTERS and not beside.exists() and fetched.exists()
    return fetched if is_fetched else beside


def how_to_be_found() -> str:
    """What a learner is to do with a notebook that the kernel does not find."""
    if not is_colab():
        return f"keep the chapters in `{chapters_folder()}`, under their original names"
    if not _drives():
        return (
            "mount Google Drive, with `from google.colab import drive; "
            'drive.mount("/content/drive")`, and keep the chapters in its folder '
            f"`{DRIVE_FOLDERS[0]}`, under their original names"
        )
    folder = chapters_folder() if _holds_a_chapter(chapters_folder()) else None
    return (
        f"keep the chapters in `{folder or _drives()[0] / DRIVE_FOLDERS[0]}`, under their original "
        "names (no “Copy of”), or `%cd` to where they are"
    )


def cells_on_colab() -> list[dict[str, Any]]:
    """The open notebook's cells, from Colab's page. Empty elsewhere, or if it does not reply."""
    if "google.colab" in sys.modules:
        with suppress(Exception):  # Colab does not document this request.
            request = import_module("google.colab._message").blocking_request
            cells = request("get_ipynb", timeout_sec=10)["ipynb"]["cells"]
            return [cell | {"source": "".join(cell["source"])} for cell in cells]
    return []


def _drives() -> list[Path]:
    return sorted(Path.cwd().glob("*/MyDrive")) if is_colab() else []


def _holds_a_chapter(folder: Path) -> bool:
    return any((folder / f"{chapter}.ipynb").is_file() for chapter in CHAPTERS)
