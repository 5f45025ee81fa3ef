"""Making a chapter whole again, with everything that the learner wrote still in it."""

from collections import defaultdict
from dataclasses import dataclass

from gptcourse.learner.repair.damage import Damage
from gptcourse.learner.repair.editions import keep_website, plain_copy, update_notebook
from gptcourse.learner.repair.inspection import (
    find_damage,
    find_places_in_order,
    is_another_edition,
    is_edited_though_locked,
)
from gptcourse.learner.repair.recovery import recover_cells
from gptcourse.notebook.cells import (
    Cell,
    Notebook,
    defined_names,
    is_code,
    is_empty,
    without_whitespace,
)
from gptcourse.notebook.master import Master, is_answer_cell
from gptcourse.notebook.matching import TOP, Match

MOST_EXTRA_PASSES = 3


@dataclass
class Repair:
    notebook: Notebook
    damage: list[Damage]  # What was wrong before the repair.


def repair_notebook(notebook: Notebook, master: Master) -> Repair:
    """Return a whole chapter with the notebook's work in it, and what had been wrong.

    A notebook of another edition is also updated, since only this edition's text is at hand.
    """
    first = _repair_once(notebook, master)
    # One repair can uncover another, as when the halves of a split cell come side by side.
    latest = first
    for _ in range(MOST_EXTRA_PASSES):
        if not latest.damage:
            break
        latest = _repair_once(latest.notebook, master)
    return Repair(latest.notebook, first.damage)


def _repair_once(notebook: Notebook, master: Master) -> Repair:
    matches = recover_cells(notebook, master)
    damage = find_damage(notebook, matches, master)
    if is_another_edition(notebook, master):
        return Repair(update_notebook(notebook, master), damage)

    metadata = dict(master.notebook["metadata"])
    if isinstance(notebook.get("metadata"), dict):
        metadata |= notebook["metadata"]
    cells = keep_website(_rebuild_cells(matches, master), notebook)
    return Repair(master.notebook | {"cells": cells, "metadata": metadata}, damage)


def _rebuild_cells(matches: list[Match], master: Master) -> list[Cell]:
    """Return the master's cells with the learner's text in them, and the learner's among them."""
    # Until the last step, the learner's own cells are known by having no id.
    cells_by_place = {match.place: match.cell for match in matches if match.is_matched}
    own_cells = _group_own_cells(matches)
    cells = list(own_cells[TOP])
    for place, original in enumerate(master.cells):
        cells += _restore_cell(cells_by_place.get(place), original)
        cells += own_cells[place]
    cells = _keep_last_definitions(cells, [match.cell for match in matches])
    return [
        cell if cell.get("id") else plain_copy(cell, f"own-{index}")
        for index, cell in enumerate(cells)
    ]


def _group_own_cells(matches: list[Match]) -> dict[int, list[Cell]]:
    """Return the learner's own cells, by the place that each is to follow."""
    in_order = find_places_in_order(matches)
    own_cells: dict[int, list[Cell]] = defaultdict(list)
    last_in_order = TOP
    for match in matches:
        if match.is_matched:
            if match.place in in_order:
                last_in_order = match.place
            continue
        # If the next cell is moving back up, this one goes with it, since it may be its helper.
        place = last_in_order
        for below in matches[match.index + 1 :]:
            if below.is_matched:
                place = min(place, below.place - 1)
                break
        own_cells[place].append(match.cell | {"id": None})
    return own_cells


def _restore_cell(cell: Cell | None, original: Cell) -> list[Cell]:
    """Return the master's cell with the learner's text. An edited locked cell goes below it."""
    if cell is None or is_empty(cell):
        return [original]
    if is_edited_though_locked(cell, original):
        if _lines_of(cell) <= _lines_of(original):
            return [original]
        return [original, cell | {"id": None, "cell_type": original["cell_type"]}]

    restored = original | {"source": cell["source"]}
    if is_code(original):
        restored |= {key: cell[key] for key in ("outputs", "execution_count") if key in cell}
    elif pictures := original.get("attachments", {}) | (cell.get("attachments") or {}):
        restored["attachments"] = pictures
    return [restored]


def _lines_of(cell: Cell) -> set[str]:
    """Return a cell's lines, in a form in which commenting one out does not change it."""
    return {without_whitespace(line).lstrip("#") for line in cell["source"].split("\n")} - {""}


def _keep_last_definitions(cells: list[Cell], cells_before: list[Cell]) -> list[Cell]:
    """Reorder the cells, so that each answer that was the last definition of its name still is.

    An answer that goes back up to its place may pass a scratch definition, which would then count.
    """
    old_indexes = {cell["source"]: index for index, cell in enumerate(cells_before)}
    answers = [cell for cell in cells if cell.get("id") and is_answer_cell(cell)]
    for answer in answers:
        names = defined_names(answer["source"])
        answers_old_index = old_indexes.get(answer["source"], len(cells_before))
        index = cells.index(answer)
        to_lift = []
        to_leave = []
        for cell in cells[index:]:
            is_rival = not cell.get("id") and names & defined_names(cell["source"])
            if is_rival and old_indexes.get(cell["source"], 0) < answers_old_index:
                to_lift.append(cell)
            else:
                to_leave.append(cell)
        cells = cells[:index] + to_lift + to_leave
    return cells
