"""The types of a notebook and its cells, and ways to compare cells."""

import hashlib
from typing import Any

Cell = dict[str, Any]
Notebook = dict[str, Any]
FINGERPRINT_LENGTH = 10


def without_whitespace(source: str) -> str:
    """Text without its white space, which editors change."""
    return "".join(source.split())


def fingerprint(cell: Cell) -> str:
    return hashlib.sha256(without_whitespace(cell["source"]).encode()).hexdigest()[
        :FINGERPRINT_LENGTH
    ]


def substance(cell: Cell) -> tuple[str, str, Any]:
    """What of a cell matters to a learner, or to a grade."""
    points = cell.get("metadata", {}).get("nbgrader", {}).get("points")
    return cell["cell_type"], without_whitespace(cell["source"]), points
