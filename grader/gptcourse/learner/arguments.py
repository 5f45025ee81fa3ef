"""Which folder, and which chapter, a command's arguments mean."""

from dataclasses import dataclass
from pathlib import Path

import click

from gptcourse import errors
from gptcourse.learner.advice import TYPED_ARGUMENTS, course_command
from gptcourse.notebook.locations import chapter_names, notebook_root

USUAL = "my-work"


@dataclass(frozen=True)
class Place:
    folder: Path
    notebook: Path | None = None


def _count_chapters(folder: Path) -> int:
    return sum((folder / f"{name}.ipynb").is_file() for name in chapter_names())


def _is_a_workspace(folder: Path) -> bool:
    """A stray chapter does not make one of Downloads, and `start` copies them all."""
    count = _count_chapters(folder)
    is_courses = folder.resolve() == notebook_root() / "solutions"
    return not is_courses and (count > 9 or (count > 0 and folder.resolve().name == USUAL))


def _enclosing() -> Path | None:
    """The workspace that the command is run in, or in a sub-folder of, such as solutions/."""
    for folder in (Path(".."), Path()):
        is_its_own = folder == Path("..") and Path.cwd().name != "solutions"
        if _is_a_workspace(folder) and not (is_its_own and _is_a_workspace(Path())):
            return folder
    return None


def _tell_of_the_other_workspace(other: Path) -> None:
    typed = click.get_current_context().meta[TYPED_ARGUMENTS]
    command = course_command(*typed, other)
    click.echo(f"Using {Path(USUAL).resolve()}. For {other.resolve()}, run `{command}`.", err=True)


def workspace(named: Path | None = None, must_exist: bool = True) -> Path:
    """The folder that is named. Or else my-work, unless the command is run from inside one."""
    around = _enclosing()
    if named:
        is_itself = around and not named.exists() and named == Path(around.resolve().name)
        return around if around and is_itself else named
    if _count_chapters(Path(USUAL)):
        if around:  # It may hold work, so it is not passed over.
            _tell_of_the_other_workspace(around)
        return Path(USUAL)
    return around or (Path() if must_exist and _count_chapters(Path()) else Path(USUAL))


def notebooks_named(chapter: str, folder: Path | None = None) -> list[Path]:
    """The files that "02", "02,03", "02_layernorm" or a path stand for. They need not exist."""
    path = Path(chapter)
    has_a_folder = len(path.parts) > 1
    if path.is_file() and (has_a_folder or folder is None):
        return [path]
    if has_a_folder:
        home = workspace(path.parent)
        if not home.is_dir():
            raise errors.CourseError(f"There is no {path}. Give a chapter's number, as in 02.")
        return [home / f"{name}.ipynb" for name in chapter_names(path.name)]
    return [workspace(folder) / f"{name}.ipynb" for name in chapter_names(chapter)]


def split_off_folder(arguments: tuple[str, ...]) -> tuple[tuple[str, ...], Path | None]:
    """The chapters and the folder in the arguments `CHAPTER... [DIR]`."""
    *chapters, last = arguments
    if chapters and _is_a_folder(last):
        return tuple(chapters), Path(last)
    return arguments, None


def _is_a_folder(argument: str) -> bool:
    """A bare "03" is a chapter even if a folder has that name. That folder is "./03"."""
    path = Path(argument)
    if path.is_dir():
        return argument not in _ways_to_name_a_chapter()
    looks_like_a_chapter = path.name[:1].isdigit() or path.suffix == ".ipynb"
    return not path.exists() and not looks_like_a_chapter


def _ways_to_name_a_chapter() -> set[str]:
    return {each for name in chapter_names() for each in (name, name[:2], str(int(name[:2])))}


def resolve_target(
    argument: str | None, folder: Path | None = None, must_exist: bool = True
) -> Place:
    """For a command that takes a folder, a chapter, or a chapter and then its folder."""
    if argument is None:
        return Place(workspace(None, must_exist))
    if folder is not None:
        notebook = notebooks_named(argument, folder)[0]
        return Place(notebook.parent, notebook)
    path = Path(argument)
    is_beside_chapters = len(path.parts) == 1 or _count_chapters(path.parent)
    is_a_number = is_beside_chapters and path.name in _ways_to_name_a_chapter()
    if not path.is_dir() and (path.suffix == ".ipynb" or is_a_number):
        notebook = notebooks_named(argument)[0]
        return Place(notebook.parent, notebook)
    if path.is_file():
        raise errors.CourseError(f"{path} is a file, and no chapter. Name a folder, or a chapter.")
    return Place(workspace(path))
