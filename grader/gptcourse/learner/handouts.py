"""`start --handout`."""

from pathlib import Path

from gptcourse.files import write_whole
from gptcourse.learner.data_files import HANDOUT_COPIES, take_data_files
from gptcourse.learner.workspace import KEPT_HANDOUTS, _saved, as_file
from gptcourse.notebook import archives
from gptcourse.notebook.archives import Unreadable
from gptcourse.notebook.cells import Notebook, fingerprint
from gptcourse.notebook.master import (
    packaged_masters,
)
from gptcourse.notebook.opening import open_notebook
from gptcourse.notebook.stamps import edition, handout_stamp
from gptref import CourseError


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
