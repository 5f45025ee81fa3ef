"""Joining the parts of a cell that has been split."""

from gptcheck.notebooks.grade_ids import grade_id
from gptcourse.learner.repair.damage import RECOVERED_FROM, Problem
from gptcourse.notebook.cells import (
    Cell,
    fingerprint_text,
    is_code,
    is_empty,
    without_whitespace,
)
from gptcourse.notebook.master import Master, is_challenge

MOST_PARTS = 4


def join_split_cells(cells: list[Cell], master: Master, missing: set[str]) -> list[Cell]:
    """Return the cells, with the parts of each split cell as one again.

    `missing` has the fingerprints of the course's cells that the notebook lacks.
    """
    joined: list[Cell] = []
    for cell in cells:
        joined.append(cell)
        # See whether this is the last of two parts, or of three, and so on.
        for count in range(2, min(MOST_PARTS, len(joined)) + 1):
            parts = joined[-count:]
            if _are_missing_cell(parts, missing) or _are_halves_of_answer(parts, master):
                joined[-count:] = [_join(parts, master)]
                break
    return joined


def _are_missing_cell(parts: list[Cell], missing: set[str]) -> bool:
    if not missing or any(is_empty(part) for part in parts):
        return False
    return fingerprint_text(_join_texts(parts)) in missing


def _are_halves_of_answer(parts: list[Cell], master: Master) -> bool:
    """Return whether the parts are an answer that was split in two.

    A split gives both halves the cell's metadata. So does a copy, so the text has to decide.
    """
    if len(parts) != 2:
        return False
    first, second = parts
    name = grade_id(first)
    if name != grade_id(second):
        return False
    if name in master.written:
        return without_whitespace(first["source"]) != without_whitespace(second["source"])
    if name in master.answers or is_challenge(first) or is_challenge(second):
        is_indented = second["source"].lstrip("\n").startswith((" ", "\t"))
        return is_indented and not is_empty(second)
    return False


def _join(parts: list[Cell], master: Master) -> Cell:
    """Return one cell for the parts, with the id and metadata of whichever has kept the id."""
    with_id = [part for part in parts if str(part.get("id")) in master.places_by_id]
    original = with_id[0] if with_id else parts[0]
    return original | {"source": _join_texts(parts), RECOVERED_FROM: Problem.SPLIT}


def _join_texts(parts: list[Cell]) -> str:
    separator = "\n" if is_code(parts[0]) else "\n\n"
    return separator.join(part["source"] for part in parts)
