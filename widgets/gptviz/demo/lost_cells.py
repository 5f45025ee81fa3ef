"""Noticing that a name is missing because the chapter's cell that makes it has been deleted."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gptcheck.notebooks.reading import read_notebook
from gptviz.demo.prerequisites import Cell

UNDO = "Edit > Undo Cell Operation"


def explain_lost_cell(name: str, cell: Cell, saved: list[dict[str, Any]], chapter: str) -> str:
    """Return how to get back the chapter's cell that makes `name`, or "" if none has been lost.

    `cell` is the one that needs the name, and `saved` are the notebook's code cells, as last saved.
    """
    saved_ids = {each.get("id") for each in saved}
    saved_cells = {Cell.of(each["source"]) for each in saved}  # Some editors drop the ids.
    for original in _course_code_cells(chapter):
        maker = Cell.of(original["source"])
        if maker == cell:
            break  # A cell below this one would not have helped.
        is_lost = original["id"] not in saved_ids and maker not in saved_cells
        if is_lost and name in maker.makes:
            return (
                f"This uses `{name}`, but the code cell that makes it is no longer in this "
                f"notebook. That cell began `{maker.start}`.\n"
                f"To get it back, try {UNDO}. If that does not help, save the notebook, and run "
                "the course's `repair` command in a terminal, which keeps your answers. For the "
                f"usual work folder, that is `python course.py repair {chapter[:2]}`."
            )
    return ""


def _course_code_cells(chapter: str) -> list[dict[str, Any]]:
    """Return the code cells of the course's own copy of a chapter, or [] if there is none."""
    # gptviz may not import gptcourse, whose notebook/locations.py looks in the same two places.
    spec = find_spec("gptcourse")
    if spec is None or spec.origin is None:
        return []
    package = Path(spec.origin).resolve().parent
    in_wheel = package / "notebooks"
    root = in_wheel if in_wheel.is_dir() else package.parents[1]
    path = root / "chapters" / f"{chapter}.ipynb"
    if not path.is_file():
        return []
    return [cell for cell in read_notebook(path)["cells"] if cell["cell_type"] == "code"]
