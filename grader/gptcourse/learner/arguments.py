"""Working out which workspace, and which chapter, a command's arguments mean.

This is imported whenever the command starts, so it must not load torch.
"""

from dataclasses import dataclass
from pathlib import Path

import click

from gptcourse import errors
from gptcourse.learner.advice import TYPED_ARGUMENTS, course_command
from gptcourse.notebook.locations import chapter_names, notebook_root

DEFAULT_WORKSPACE = Path("my-work")
HERE = Path()
PARENT = Path("..")
# `start` copies every chapter, while a folder such as Downloads may hold a stray few.
LEAST_CHAPTERS_IN_WORKSPACE = 10


@dataclass(frozen=True)
class Target:
    """What a command is to work on."""

    folder: Path
    notebook: Path | None = None  # If one was named.


def resolve_target(
    argument: str | None, folder: Path | None = None, must_exist: bool = True
) -> Target:
    """Interpret the arguments `[CHAPTER] [DIR]`. A single one may be either."""
    if argument is None:
        return Target(find_workspace(None, must_exist))
    if folder is not None or _is_chapter_argument(Path(argument)):
        notebook = notebooks_named(argument, folder)[0]
        return Target(notebook.parent, notebook)
    path = Path(argument)
    if path.is_file():
        raise errors.CourseError(f"{path} is a file, and no chapter. Name a folder, or a chapter.")
    return Target(find_workspace(path))


def split_off_folder(arguments: tuple[str, ...]) -> tuple[tuple[str, ...], Path | None]:
    """Return the chapters and the folder in the arguments `CHAPTER... [DIR]`."""
    *chapters, last = arguments
    if chapters and _is_folder_argument(last):
        return tuple(chapters), Path(last)
    return arguments, None


def notebooks_named(chapter: str, folder: Path | None = None) -> list[Path]:
    """Return the files that "02", "02,03", "02_layernorm" or a path means. They need not exist."""
    path = Path(chapter)
    includes_folder = len(path.parts) > 1
    if path.is_file() and (includes_folder or folder is None):
        return [path]
    if includes_folder:  # As in "my-work/02".
        workspace = find_workspace(path.parent)
        if not workspace.is_dir():
            raise errors.CourseError(f"There is no {path}. Give a chapter's number, as in 02.")
        names = chapter_names(path.name)
    else:
        names = chapter_names(chapter)
        workspace = find_workspace(folder)
    return [workspace / f"{name}.ipynb" for name in names]


def find_workspace(named: Path | None = None, must_exist: bool = True) -> Path:
    """Return the folder that is named, or else my-work, unless the command is run inside one.

    `must_exist` is false for a command that would create the folder.
    """
    enclosing = _find_enclosing_workspace()
    if named:
        # Typed inside my-work, "my-work" means this folder, and not a new one within it.
        if enclosing and not named.exists() and named == Path(enclosing.resolve().name):
            return enclosing
        return named
    if _count_chapters(DEFAULT_WORKSPACE):
        if enclosing:  # One workspace lies within another, and either may hold the work.
            _mention_other_workspace(enclosing)
        return DEFAULT_WORKSPACE
    if enclosing:
        return enclosing
    if must_exist and _count_chapters(HERE):
        return HERE
    return DEFAULT_WORKSPACE


def _find_enclosing_workspace() -> Path | None:
    """Return the workspace that the command is run in, or in a sub-folder of."""
    # A workspace's solutions/ is full of chapters too, but belongs to the folder above it.
    if Path.cwd().name == "solutions" and _is_workspace(PARENT):
        return PARENT
    for folder in (HERE, PARENT):
        if _is_workspace(folder):
            return folder
    return None


def _is_workspace(folder: Path) -> bool:
    if folder.resolve() == notebook_root() / "solutions":
        return False
    if folder.resolve().name == DEFAULT_WORKSPACE.name:
        return _count_chapters(folder) > 0
    return _count_chapters(folder) >= LEAST_CHAPTERS_IN_WORKSPACE


def _count_chapters(folder: Path) -> int:
    return len([name for name in chapter_names() if (folder / f"{name}.ipynb").is_file()])


def _mention_other_workspace(other: Path) -> None:
    typed = click.get_current_context().meta[TYPED_ARGUMENTS]
    command = course_command(*typed, other)
    message = f"Using {DEFAULT_WORKSPACE.resolve()}. For {other.resolve()}, run `{command}`."
    click.echo(message, err=True)


def _is_chapter_argument(path: Path) -> bool:
    """Return whether an argument that stands alone is a chapter, and not a folder."""
    if path.is_dir():
        return False
    if path.suffix == ".ipynb":
        return True
    # "my-work/02" is a chapter. "courses/02", with no chapters beside it, is a new folder.
    is_beside_chapters = len(path.parts) == 1 or _count_chapters(path.parent) > 0
    return is_beside_chapters and path.name in _chapter_spellings()


def _is_folder_argument(argument: str) -> bool:
    """Return whether an argument that follows a chapter is a folder, and not another chapter."""
    path = Path(argument)
    if path.is_dir():
        # A bare "03" is a chapter even if a folder has that name. That folder is "./03".
        return argument not in _chapter_spellings()
    looks_like_chapter = path.name[:1].isdigit() or path.suffix == ".ipynb"
    return not path.exists() and not looks_like_chapter


def _chapter_spellings() -> set[str]:
    """Return every way to name a chapter: "02_layernorm", "02" and "2"."""
    spellings = set()
    for name in chapter_names():
        number = name[:2]
        spellings |= {name, number, str(int(number))}
    return spellings
