"""Where the course's notebooks are, in a checkout or in an installed wheel."""

import re
from pathlib import Path
from typing import Literal

from gptcourse import errors

Edition = Literal["chapters", "solutions"]

KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}


def notebook_root() -> Path:
    """The folder that holds chapters/ and solutions/."""
    package = Path(__file__).resolve().parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parents[1]


def notebooks(edition: Edition) -> dict[str, Path]:
    """The notebooks of one edition, in order, by chapter name."""
    return {path.stem: path for path in sorted((notebook_root() / edition).glob("[0-9]*.ipynb"))}


def chapter_names(selection: str | None = None) -> list[str]:
    """The chapters that a list such as "02, 3, work/04_shortcuts.ipynb" names, or all of them."""
    names = list(notebooks("solutions"))
    if selection is None:
        return names
    chosen = set()
    # A path may hold spaces, which otherwise part the items.
    items = [re.split(r"[/\\]", each)[-1] for each in selection.split(",")]
    for item in " ".join(items).split() or [""]:
        wanted = item.removesuffix(".ipynb")
        matches = {n for n in names if wanted and (wanted == n or wanted.zfill(2) == n[:2])}
        if not matches:
            raise errors.CourseError(
                f"There is no chapter {item!r}. Choose from {', '.join(names)}."
            )
        chosen |= matches
    return sorted(chosen)
