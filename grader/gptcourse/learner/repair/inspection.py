"""Finding the damage in a notebook whose cells have been matched with the master's."""

from bisect import bisect_left

from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcourse.learner.repair.damage import RECOVERED_FROM, Damage, Problem
from gptcourse.notebook.cells import Cell, Notebook, fingerprint, is_empty
from gptcourse.notebook.master import Master, is_answer_cell
from gptcourse.notebook.matching import Match
from gptcourse.notebook.stamps import edition

PROBLEM_BY_NEW_TYPE = {
    "code": Problem.MADE_CODE,
    "markdown": Problem.MADE_MARKDOWN,
    "raw": Problem.MADE_RAW,
}


def find_damage(notebook: Notebook, matches: list[Match], master: Master) -> list[Damage]:
    """Return what is wrong with each of the master's cells, and then with the learner's own."""
    handed_out = edition(notebook)
    is_outdated = is_another_edition(notebook, master)
    in_order = find_places_in_order(matches)
    if is_outdated and _is_in_order_handed_out(matches, handed_out):
        # If one of the unchanged cells is out of today's order, the authors have moved it.
        in_order |= {match.place for match in matches if match.is_matched and match.is_unchanged}

    damage = []
    cells_by_place = {match.place: match.cell for match in matches if match.is_matched}
    for place, original in enumerate(master.cells):
        if place in cells_by_place:
            cell = cells_by_place[place]
            # A locked cell may differ from today's because the authors have changed it.
            is_older_text = is_outdated and fingerprint(cell) in handed_out
            problem = _find_problem(cell, original, place in in_order, is_older_text)
        elif is_outdated and fingerprint(original) not in handed_out:
            problem = None  # The learner's edition never had this cell.
        else:
            problem = Problem.MISSING
        if problem:
            damage.append(Damage(original, problem))
    for match in matches:
        if not match.is_matched and match.cell.get(RECOVERED_FROM) is Problem.HELPER_MADE_TEXT:
            damage.append(Damage(match.cell, Problem.HELPER_MADE_TEXT))
    return damage


def is_another_edition(notebook: Notebook, master: Master) -> bool:
    """Return whether a notebook has a stamp, and one that is not the master's."""
    handed_out = edition(notebook)
    return bool(handed_out) and handed_out != edition(master.notebook)


def is_edited_though_locked(cell: Cell, original: Cell) -> bool:
    is_locked = bool(grading(original).get("locked")) and not is_answer_cell(original)
    return is_locked and fingerprint(cell) != fingerprint(original)


def find_places_in_order(matches: list[Match]) -> set[int]:
    """Return the most places whose cells are in the master's order. The others have been moved.

    This is the longest increasing subsequence of the places, found by patience sorting.
    """
    # best_runs[n] is the increasing run of n + 1 places that ends on the lowest place so far.
    best_runs: list[list[int]] = []
    for match in matches:
        if not match.is_matched:
            continue
        length = bisect_left(best_runs, match.place, key=lambda run: run[-1])
        shorter_run = best_runs[length - 1] if length > 0 else []
        if length == len(best_runs):
            best_runs.append([*shorter_run, match.place])
        else:
            best_runs[length] = [*shorter_run, match.place]
    return set(best_runs[-1]) if best_runs else set()


def _is_in_order_handed_out(matches: list[Match], handed_out: list[str]) -> bool:
    """Return whether the unchanged cells stand as in the edition with these fingerprints."""
    positions = []
    for match in matches:
        mark = fingerprint(match.cell)
        if handed_out.count(mark) == 1:  # Cells that are alike, as two hints may be, show nothing.
            positions.append(handed_out.index(mark))
    return positions == sorted(positions)


def _find_problem(
    cell: Cell, original: Cell, is_in_order: bool, is_older_text: bool
) -> Problem | None:
    """Return the first thing that is wrong with the learner's copy of a master's cell."""
    if RECOVERED_FROM in cell:
        return cell[RECOVERED_FROM]
    if cell.get("cell_type") != original["cell_type"]:
        return PROBLEM_BY_NEW_TYPE.get(str(cell.get("cell_type")), Problem.MADE_UNKNOWN)
    if not is_in_order:
        return Problem.MOVED
    if is_empty(cell):
        return Problem.EMPTIED
    if is_edited_though_locked(cell, original) and not is_older_text:
        return Problem.EDITED
    if grade_id(cell) != grade_id(original):
        return Problem.LOST_METADATA
    needs_attachment = original.get("attachments") and "attachment:" in cell["source"]
    if needs_attachment and not cell.get("attachments"):
        return Problem.LOST_PICTURE
    return None
