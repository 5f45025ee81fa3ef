"""Showing what a good written answer says, to a learner who has nobody to mark theirs."""

from typing import Any

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.cells import notice
from gptref import CourseError
from gptviz.demo.saved_notebook import saved_cells

PLACEHOLDER = "YOUR ANSWER HERE"
MIN_ANSWER_LENGTH = 20


def good_answer(chapter: str) -> None:
    """Show the points that a good written answer makes, once the saved notebook holds an answer.

    `chapter` is the notebook's name, such as "02_layernorm".
    """
    cells = saved_cells(chapter)
    written = [cell for cell in cells if grade_ids.grade_id(cell).startswith(grade_ids.WRITTEN)]
    points = _find_points(cells)
    if not points or not written:
        raise CourseError(
            "This notebook does not hold the question's points: an instructor's edition leaves "
            "them out, and some editors drop them."
        )
    answer = "".join(cell["source"] for cell in written).replace(PLACEHOLDER, "")
    if len(answer.strip()) < MIN_ANSWER_LENGTH:
        raise CourseError(
            "The saved notebook has no written answer yet. Double-click the cell above, write "
            "a sentence or more, save the notebook, and run this cell again."
        )
    lines = ["A good answer makes these points. Does yours?"]
    for number, point in enumerate(points, start=1):
        lines.append(f"{number}. {point[0].upper()}{point[1:]}")
    notice("note", "\n".join(lines))


def _find_points(cells: list[dict[str, Any]]) -> list[str]:
    """Return the points, which `build` puts into the metadata of the cell that shows them."""
    for cell in cells:
        if points := cell.get("metadata", {}).get(grade_ids.POINTS):
            return points
    return []
