"""A learner's folder of chapters."""

import json
from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.files import replace_keeping_old, write_if_absent, write_whole
from gptcourse.learner.advice import course_command
from gptcourse.learner.data_files import HANDOUT_COPIES, take_data_files
from gptcourse.learner.mending import up_to_date
from gptcourse.notebook import archives
from gptcourse.notebook.archives import Unreadable
from gptcourse.notebook.locations import Edition, notebooks
from gptcourse.notebook.master import (
    Master,
    chapter_of,
    notebook_if_whole,
    packaged_masters,
    tests_in,
)
from gptcourse.notebook.opening import open_notebook
from gptcourse.notebook.stamps import (
    Notebook,
    as_handed_out,
    edition,
    fingerprint,
    handout_stamp,
    substance,
)
from gptcourse.notebook.written_answers import OUTDATED_ANSWER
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


def changed_chapters(folder: Path) -> list[str]:
    """The chapters that have changed, in the course or its handout, since they were copied."""
    changed = []
    for chapter in packaged_masters():
        if notebook := _saved(folder, chapter):
            stock, latest = (
                packaged_masters()[chapter].notebook,
                master_for(folder, chapter, notebook),
            )
            began_as = as_handed_out(notebook, stock) or stock
            has_other_points = latest.notebook is not stock and _points(began_as) != _points(
                latest.notebook
            )
            if edition(notebook) != edition(latest.notebook) or has_other_points:
                changed.append(chapter)
    return changed


def _points(notebook: Notebook) -> list[object]:
    return [points for *_, points in map(substance, notebook["cells"]) if points is not None]


def update(folder: Path, chapter: str) -> Path | None:
    """Move a chapter's work into its present edition. Returns the backup."""
    path = folder / f"{chapter}.ipynb"
    notebook = read_notebook(path)
    return replace_keeping_old(
        path, as_file(up_to_date(notebook, master_for(folder, chapter, notebook)))
    )


def has_an_outdated_answer(folder: Path, chapter: str) -> bool:
    cells = read_notebook(folder / f"{chapter}.ipynb")["cells"]
    return any(OUTDATED_ANSWER in cell["source"] for cell in cells)


def reset(kind: Edition, folder: Path, chapter: str) -> Path | None:
    """Put a fresh copy of a chapter into the folder. Returns the backup, if one was needed."""
    return reset_file(folder / f"{chapter}.ipynb", kind)


def reset_file(path: Path, kind: Edition = "chapters") -> Path | None:
    """The same, for a notebook under any name."""
    return replace_keeping_old(path, _fresh(kind, path))


def take_handout(path: Path, folder: Path) -> tuple[list[str], list[str]]:
    """Take an instructor's zip, overwriting no work. Returns its chapters, and what was done."""
    chapters, others = _handout_files(path)
    data = take_data_files(others, folder)
    copied: list[str] = []
    kept: list[str] = []
    for chapter, notebook in chapters.items():
        notebook["metadata"] |= handout_stamp(notebook, packaged_masters()[chapter].notebook)
        target, saved = folder / f"{chapter}.ipynb", _saved(folder, chapter)
        is_free = not target.exists() or (saved is not None and _is_untouched(saved, chapter))
        write_whole(folder / KEPT_HANDOUTS / target.name, as_file(notebook))
        if is_free:
            write_whole(target, as_file(notebook))
        (copied if is_free else kept).append(chapter)
    copied += data.copied
    kept += data.kept
    done = []
    if copied:
        done.append(f"From the handout: {', '.join(copied)}.")
    if data.updated:
        done.append(f"Updated {', '.join(data.updated)}, which you had not changed.")
    if kept:
        done.append(f"Kept your own {', '.join(kept)}.")
    for name in data.kept:
        done.append(
            f"The handout's {name} differs from yours, and is saved as "
            f"{folder / HANDOUT_COPIES / name}. Unless you need your version, copy it over yours."
        )
    return list(chapters), done


def _handout_files(path: Path) -> tuple[dict[str, Notebook], dict[str, bytes]]:
    """The chapters in a zip, or the folder that a browser has made of it, and its other files."""
    try:
        if path.is_dir():
            files = list(archives.folder_files(path, leave_out=path))
        else:
            files = archives.zip_files(path, archives.STUDENTS_ZIP)
        files = [file for file in files if not file.is_clutter]
        found = {
            f: name
            for f in files
            if (name := f.parts[-1].removesuffix(".ipynb")) in packaged_masters()
        }
        if not found or len({*found.values()}) < len(found):
            raise Unreadable(
                "it holds a chapter twice" if found else "it holds no chapter of this course"
            )
        top = min((file.parts[:-1] for file in found), key=len)
        chapters = {name: open_notebook(file.read()) for file, name in found.items()}
        if not all(isinstance(each.get("metadata"), dict) for each in chapters.values()):
            raise Unreadable("a notebook in it is damaged")
        others = [file for file in files if file not in found and file.parts[: len(top)] == top]
        return dict(sorted(chapters.items())), {
            "/".join(f.parts[len(top) :]): f.read() for f in others
        }
    except Unreadable as reason:
        raise CourseError(f"Cannot use {path}: {reason}. Download the handout again.") from None


def _is_untouched(notebook: Notebook, chapter: str) -> bool:
    """Whether a notebook holds nothing but cells as they were handed out."""
    given = packaged_masters()[chapter].given | set(edition(notebook))
    return all(
        fingerprint(cell) in given or not cell["source"].strip() for cell in notebook["cells"]
    )
