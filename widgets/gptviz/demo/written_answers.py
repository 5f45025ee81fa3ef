"""What a good written answer says, for a learner who has written one and has no marker."""

from pathlib import Path

from gptcheck.notebooks import grade_ids, hosts
from gptcheck.notebooks.cells import notice
from gptcheck.notebooks.reading import read_notebook
from gptref import CourseError

PLACEHOLDER = "YOUR ANSWER HERE"
FEWEST_CHARACTERS = 20


def good_answer(chapter: str) -> None:
    """Show the points that a good answer makes, once the saved notebook holds an answer."""
    cells = hosts.cells_on_colab() or read_notebook(saved_notebook(chapter))["cells"]
    written = [cell for cell in cells if grade_ids.grade_id(cell).startswith(grade_ids.WRITTEN)]
    held = (cell.get("metadata", {}).get(grade_ids.POINTS) for cell in cells)
    if not (points := next(filter(None, held), None)) or not written:
        raise CourseError(
            "This notebook does not hold the question's points: an instructor's edition leaves "
            "them out, and some editors drop them."
        )
    answer = "".join(cell["source"] for cell in written).replace(PLACEHOLDER, "")
    if len(answer.strip()) < FEWEST_CHARACTERS:
        raise CourseError(
            "The saved notebook has no written answer yet. Double-click the cell above, write "
            "a sentence or more, save the notebook, and run this cell again."
        )
    listed = [f"{number}. {point[0].upper()}{point[1:]}" for number, point in enumerate(points, 1)]
    notice("note", "\n".join(["A good answer makes these points. Does yours?", *listed]))


def saved_notebook(chapter: str) -> Path:
    """The file of the notebook that is running."""
    path = hosts.opened_notebook() or hosts.chapters_folder() / f"{chapter}.ipynb"
    if not path.is_file():
        raise CourseError(
            f"Cannot find this notebook. Save it as {chapter}.ipynb, and {hosts.how_to_be_found()}."
        )
    return path
