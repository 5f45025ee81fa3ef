"""How graded cells are named. Gradebooks and worked notebooks hold these, so they never change."""

from typing import Any

# nbgrader's grade ids. Each prefix is followed by the name of the exercise or of the question.
SETUP = "setup"
ANSWER = "answer-"
CHECK = "check-"
WRITTEN = "written-"
# Cell ids, of cells that nbgrader knows nothing of.
CHALLENGE = "challenge-"  # Followed by its name.
POINTS = "points-of-a-good-answer"


def grading(cell: dict[str, Any]) -> dict[str, Any]:
    """Return a cell's nbgrader metadata, or {} if that is missing or is not a dictionary."""
    metadata = cell.get("metadata")
    if not isinstance(metadata, dict):
        return {}
    nbgrader_metadata = metadata.get("nbgrader")
    return nbgrader_metadata if isinstance(nbgrader_metadata, dict) else {}


def grade_id(cell: dict[str, Any]) -> str:
    """Return a cell's grade id, such as that of an answer or a check, or "" if it has none."""
    return str(grading(cell).get("grade_id", ""))
