"""What a good written answer says, for a learner who has written one and has no marker."""

import os
from pathlib import Path

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.cells import notice
from gptcheck.notebooks.reading import read_notebook
from gptref import CourseError

PLACEHOLDER = "YOUR ANSWER HERE"
FEWEST_CHARACTERS = 20


def good_answer(chapter: str) -> None:
    """Show the points that a good answer makes, once the saved notebook holds an answer."""
    path = saved_notebook(chapter)
    cells = read_notebook(path)["cells"]
    written = [cell for cell in cells if grade_ids.grade_id(cell).startswith(grade_ids.WRITTEN)]
    held = (cell.get("metadata", {}).get(grade_ids.POINTS) for cell in cells)
    if not (points := next(filter(None, held), None)) or not written:
        raise CourseError(
            f"{path.name} does not hold this question's points: an instructor's edition leaves "
            "them out, and some editors drop them."
        )
    answer = "".join(cell["source"] for cell in written).replace(PLACEHOLDER, "")
    if len(answer.strip()) < FEWEST_CHARACTERS:
        raise CourseError(
            f"The saved {path.name} has no written answer yet. Double-click the cell above, write "
            "a sentence or more, save the notebook, and run this cell again."
        )
    listed = [f"{number}. {point[0].upper()}{point[1:]}" for number, point in enumerate(points, 1)]
    notice("note", "\n".join(["A good answer makes these points. Does yours?", *listed]))


def saved_notebook(chapter: str) -> Path:
    """Jupyter tells a kernel the name that its notebook had when it started."""
    opened = Path(Path(os.environ.get("JPY_SESSION_NAME", "")).name)
    for path in (opened, Path(f"{chapter}.ipynb")):
        if path.suffix == ".ipynb" and path.is_file():
            return path
    raise CourseError(f"Cannot find this notebook in {Path.cwd()}. Save it as {chapter}.ipynb.")
