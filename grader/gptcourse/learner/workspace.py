"""A learner's folder of chapters."""

import json
from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.files import replace_keeping_old, write_if_absent
from gptcourse.learner.advice import course_command
from gptcourse.notebook.cells import Notebook
from gptcourse.notebook.locations import Edition, notebooks
from gptcourse.notebook.master import (
    Master,
    chapter_of,
    notebook_if_whole,
    packaged_masters,
    tests_in,
)
from gptcourse.notebook.stamps import as_handed_out
from gptref import CourseError

RELOAD = "If it is open in JupyterLab, choose File > Reload Notebook from Disk."
KEPT_HANDOUTS = ".handouts"  # Blank copies of an instructor's editions.


def copy_missing(kind: Edition, folder: Path) -> list[str]:
    """Copy the notebooks that the folder lacks, and return their names."""
    return [
        name
        for name in notebooks(kind)
        if not (folder / f"{name}.ipynb").exists()
        and write_if_absent(folder / f"{name}.ipynb", _fresh(kind, folder / f"{name}.ipynb"))
    ]


def require_workspace(folder: Path) -> None:
    if not any((folder / path.name).is_file() for path in notebooks("chapters").values()):
        copying = course_command("start", folder, "--no-lab")
        raise CourseError(
            f"{folder} holds no chapter. Name your own folder, or copy the chapters there with "
            f"`{copying}`."
        )


def chapter_in(path: Path) -> str:
    """The chapter that a file is: by its name, or if it has been renamed, by what it holds."""
    if path.stem in notebooks("chapters"):
        return path.stem
    if chapter := chapter_of(read_notebook(path)):
        return chapter
    raise CourseError(f"{path} is none of the course's chapters. Give a number, as in 02.")


def _instructors_edition(folder: Path, chapter: str, notebook: Notebook | None) -> Notebook | None:
    """The latest handout that `start` was given, or else the one that the notebook came from."""
    if kept := _saved(folder / KEPT_HANDOUTS, chapter):
        return kept
    return notebook and as_handed_out(notebook, packaged_masters()[chapter].notebook)


def master_for(folder: Path, chapter: str, notebook: Notebook) -> Master:
    """The edition that a learner's notebook is to be held against."""
    stock = packaged_masters()[chapter]
    if handed_out := _instructors_edition(folder, chapter, notebook):
        return Master(chapter, handed_out, tests_in(handed_out), [stock.notebook], stock.solved)
    return stock


def _fresh(kind: Edition, path: Path) -> bytes:
    chapter = chapter_in(path)
    handed_out = _instructors_edition(path.parent, chapter, notebook_if_whole(path))
    if handed_out and kind == "chapters":
        return as_file(handed_out)
    return notebooks(kind)[chapter].read_bytes()


def _saved(folder: Path, chapter: str) -> Notebook | None:
    """None if it cannot be read, which `progress` reports."""
    return notebook_if_whole(folder / f"{chapter}.ipynb")


def as_file(notebook: Notebook) -> bytes:
    return f"{json.dumps(notebook, indent=1)}\n".encode()


def reset(kind: Edition, folder: Path, chapter: str) -> Path | None:
    """Put a fresh copy of a chapter into the folder. Returns the backup, if one was needed."""
    return reset_file(folder / f"{chapter}.ipynb", kind)


def reset_file(path: Path, kind: Edition = "chapters") -> Path | None:
    """The same, for a notebook under any name."""
    return replace_keeping_old(path, _fresh(kind, path))
