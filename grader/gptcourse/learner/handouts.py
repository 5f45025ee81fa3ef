"""`start --handout`: taking an instructor's chapters and data files into a workspace."""

from dataclasses import dataclass
from pathlib import Path

from gptcourse.files import write_whole
from gptcourse.learner import workspace
from gptcourse.learner.data_files import HANDOUT_COPIES, take_data_files
from gptcourse.notebook import archives
from gptcourse.notebook.archives import File, Unreadable
from gptcourse.notebook.cells import Notebook, fingerprint, is_empty
from gptcourse.notebook.master import packaged_masters
from gptcourse.notebook.opening import open_notebook
from gptcourse.notebook.stamps import edition, handout_stamp
from gptref import CourseError


@dataclass(frozen=True)
class Handout:
    chapters: dict[str, Notebook]  # In the course's order.
    data_files: dict[str, bytes]  # By their path from the chapters' folder.


def take_handout(path: Path, folder: Path) -> tuple[list[str], list[str]]:
    """Take an instructor's zip, overwriting no work. Return its chapters, and lines to print."""
    try:
        handout = _read_handout(path)
    except Unreadable as reason:
        raise CourseError(f"Cannot use {path}: {reason}. Download the handout again.") from None

    data = take_data_files(handout.data_files, folder)
    copied = []
    kept = []
    for chapter, notebook in handout.chapters.items():
        if _take_chapter(folder, chapter, notebook):
            copied.append(chapter)
        else:
            kept.append(chapter)
    copied += data.copied
    kept += data.kept

    lines = []
    if copied:
        lines.append(f"From the handout: {', '.join(copied)}.")
    if data.updated:
        lines.append(f"Updated {', '.join(data.updated)}, which you had not changed.")
    if kept:
        lines.append(f"Kept your own {', '.join(kept)}.")
    for name in data.kept:
        lines.append(
            f"The handout's {name} differs from yours, and is saved as "
            f"{folder / HANDOUT_COPIES / name}. Unless you need your version, copy it over yours."
        )
    return list(handout.chapters), lines


def _take_chapter(folder: Path, chapter: str, notebook: Notebook) -> bool:
    """Keep a blank copy, and replace the learner's if it holds no work. Return whether it did."""
    notebook["metadata"] |= handout_stamp(notebook, workspace.stock_notebook(chapter))
    content = workspace.encode_notebook(notebook)
    path = folder / f"{chapter}.ipynb"
    write_whole(folder / workspace.KEPT_HANDOUTS / path.name, content)
    if path.exists() and not _is_untouched(folder, chapter):
        return False
    write_whole(path, content)
    return True


def _is_untouched(folder: Path, chapter: str) -> bool:
    """Return whether the learner's notebook holds nothing but cells as they were handed out."""
    notebook = workspace.read_chapter(folder, chapter)
    if notebook is None:  # A damaged file may hold work.
        return False
    handed_out = packaged_masters()[chapter].fingerprints | set(edition(notebook))
    return all(fingerprint(cell) in handed_out or is_empty(cell) for cell in notebook["cells"])


def _read_handout(path: Path) -> Handout:
    """Read a zip, or the folder that a browser has made of it."""
    if path.is_dir():
        files = list(archives.folder_files(path, leave_out=path))
    else:
        files = archives.zip_files(path, archives.STUDENTS_ZIP)
    files = [file for file in files if not file.is_clutter]

    chapter_files = _find_chapter_files(files)
    chapters = {chapter: open_notebook(file.read()) for chapter, file in chapter_files.items()}
    if not all(isinstance(notebook.get("metadata"), dict) for notebook in chapters.values()):
        raise Unreadable("a notebook in it is damaged")

    # Everything may lie within a folder, as it does when the handout has been zipped again.
    root = min((file.parts[:-1] for file in chapter_files.values()), key=len)
    data_files = {}
    for file in files:
        if file not in chapter_files.values() and file.parts[: len(root)] == root:
            data_files["/".join(file.parts[len(root) :])] = file.read()
    return Handout(dict(sorted(chapters.items())), data_files)


def _find_chapter_files(files: list[File]) -> dict[str, File]:
    chapter_files = {}
    for file in files:
        chapter = file.parts[-1].removesuffix(".ipynb")
        if chapter in chapter_files:
            raise Unreadable("it holds a chapter twice")
        if chapter in packaged_masters():
            chapter_files[chapter] = file
    if not chapter_files:
        raise Unreadable("it holds no chapter of this course")
    return chapter_files
