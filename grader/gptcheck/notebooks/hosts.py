"""Where a kernel finds the learner's notebooks: in Jupyter, in VS Code, or on Colab."""

import os
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

from IPython.core.getipython import get_ipython

from gptcheck.judging.findings import Passage
from gptcheck.topics import CHAPTERS

# Folders of a Google Drive: the one that the manual suggests, and the one that Colab uploads into.
SUGGESTED_FOLDER = "my-work"
DRIVE_FOLDERS = (SUGGESTED_FOLDER, "Colab Notebooks")
COLABS_FOLDER = Path("/content")  # Where Colab starts a kernel, and where Drive is mounted.


def is_colab() -> bool:
    """Return whether this is Colab's kernel, or a command that one of its cells runs."""
    return "google.colab" in sys.modules or "COLAB_RELEASE_TAG" in os.environ


def opened_notebook() -> Path | None:
    """Return the notebook that this kernel was started for, if the editor has said which.

    Jupyter does not tell a kernel when its notebook is renamed, so the result is then None.
    """
    variables = getattr(get_ipython(), "user_ns", {})
    from_vs_code = variables.get("__vsc_ipynb_file__", "")
    from_jupyter = Path(os.environ.get("JPY_SESSION_NAME", "")).name
    for name in (from_vs_code, from_jupyter):
        # Unlike Path's, this test does not raise for a remote editor's path that is closed to us.
        if name.endswith(".ipynb") and os.path.isfile(name):  # noqa: PTH113
            return Path(name)
    return None


def chapters_folder() -> Path:
    """Return the folder that holds the learner's chapters, or else the working folder.

    They are not always the same. Colab starts every kernel in /content, and VS Code can be set to
    start them in the workspace.
    """
    notebook = opened_notebook()
    if notebook:
        return notebook.absolute().parent
    on_drive = [drive / name for drive in _mounted_drives() for name in DRIVE_FOLDERS]
    for folder in [Path.cwd(), *on_drive]:
        if _holds_a_chapter(folder):
            return folder
    return Path.cwd()


def chapter_file(folder: Path, chapter: str) -> Path:
    """Return the path of a chapter's notebook, which need not exist.

    It is in `folder`, unless it was fetched from nbgrader's exchange. That gives each chapter a
    folder of its own, so the notebook is then in a sibling of `folder`.
    """
    in_folder = folder / f"{chapter}.ipynb"
    in_sibling = folder.parent / chapter / in_folder.name
    if folder.name in CHAPTERS and not in_folder.exists() and in_sibling.exists():
        return in_sibling
    return in_folder


def address_of(passage: Passage) -> str | None:
    """Return a link's address for a passage, or None where such a link would not work.

    Only Jupyter's own editors open a notebook at a heading, and the notebook must be there.
    """
    is_jupyter = "JPY_SESSION_NAME" in os.environ and not is_colab()
    folder = chapters_folder()
    notebook = chapter_file(folder, passage.chapter)
    if not is_jupyter or not notebook.is_file():
        return None
    path = Path(os.path.relpath(notebook, folder)).as_posix()
    # Jupyter names a heading by its text as it is shown, with hyphens for spaces. It does not
    # decode that name, so it must not be quoted as the path is.
    anchor = passage.heading.replace("`", "").replace(" ", "-")
    return f"{quote(path)}#heading={anchor}"


def how_to_be_found() -> str:
    """Return advice, as part of a sentence, for a learner whose notebooks were not found."""
    folder = chapters_folder()
    if not is_colab():
        return f"keep the chapters in `{folder}`, under their original names"
    drives = _mounted_drives()
    if not drives:
        return (
            "mount Google Drive, with `from google.colab import drive; "
            'drive.mount("/content/drive")`, and keep the chapters in its folder '
            f"`{SUGGESTED_FOLDER}`, under their original names"
        )
    if not _holds_a_chapter(folder):
        folder = drives[0] / SUGGESTED_FOLDER
    return (
        f"keep the chapters in `{folder}`, under their original names (no “Copy of”), "
        "or `%cd` to where they are"
    )


def connect_drive() -> str:
    """Mount Google Drive in Colab's kernel, unless it or the chapters are there already.

    Returns a message for the learner if that was refused or failed, and otherwise "".
    """
    if "google.colab" not in sys.modules or _mounted_drives() or _holds_a_chapter(Path.cwd()):
        return ""
    return _ask_for_drive()


@cache  # A learner who has refused is not asked again until the kernel restarts.
def _ask_for_drive() -> str:
    print("Colab will ask to connect Google Drive, where the course finds your earlier chapters.")
    try:
        import_module("google.colab.drive").mount(str(COLABS_FOLDER / "drive"))
    except Exception:  # Colab raises one of several errors, which it does not document.
        return (
            "Google Drive is not connected. This chapter works without it, but cannot use your "
            "answers from earlier chapters. To be asked again, choose Runtime > Restart session."
        )
    return ""


def cells_on_colab() -> list[dict[str, Any]]:
    """Return the open notebook's cells from Colab's page, or [] elsewhere or with no reply."""
    if "google.colab" in sys.modules:
        with suppress(Exception):  # Colab does not document this request.
            request = import_module("google.colab._message").blocking_request
            cells = request("get_ipynb", timeout_sec=10)["ipynb"]["cells"]
            return [cell | {"source": "".join(cell["source"])} for cell in cells]
    return []


def _mounted_drives() -> list[Path]:
    """Return the top folder of each mounted Google Drive, wherever `%cd` has taken the kernel."""
    if not is_colab():
        return []
    here = Path.cwd()
    for folder in [here, *here.parents]:
        if (folder / "MyDrive").is_dir():  # The kernel is inside Drive.
            return [folder / "MyDrive"]
    return sorted({*here.glob("*/MyDrive"), *COLABS_FOLDER.glob("*/MyDrive")})


def _holds_a_chapter(folder: Path) -> bool:
    return any((folder / f"{chapter}.ipynb").is_file() for chapter in CHAPTERS)
