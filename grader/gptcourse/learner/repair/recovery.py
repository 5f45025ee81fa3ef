"""The first step of a repair or an update: making each cell one thing again, and matching it."""

from gptcourse.learner.repair.cell_types import restore_helpers, undo_heading
from gptcourse.learner.repair.damage import RECOVERED_FROM, Problem
from gptcourse.learner.repair.merges import separate_merged_cells
from gptcourse.learner.repair.splits import join_split_cells
from gptcourse.notebook.cells import Cell, Notebook
from gptcourse.notebook.master import Master, is_answer_cell
from gptcourse.notebook.matching import Match, match_cells
from gptcourse.notebook.stamps import edition


def recover_cells(notebook: Notebook, master: Master) -> list[Match]:
    """Return a notebook's cells, merged ones apart and split ones together, each with its place.

    A cell that has been remade holds the reason under the key `RECOVERED_FROM`.
    """
    handed_out = set(edition(notebook))
    cells = [undo_heading(cell) for cell in notebook["cells"]]

    # A merged or split cell is known by this: its text is there, but no cell has its fingerprint.
    # An answer's stub is gone as soon as the learner writes in it, so it is not sought.
    stubs = [cell for cell in master.cells if is_answer_cell(cell)]
    missing = handed_out | set(edition(master.notebook))
    missing -= _fingerprints(stubs, master) | _fingerprints(cells, master)

    cells = join_split_cells(cells, master, missing)
    missing -= _fingerprints(cells, master)
    cells = separate_merged_cells(cells, master, missing, handed_out)
    cells = restore_helpers(cells)

    fragments = {
        index for index, cell in enumerate(cells) if cell.get(RECOVERED_FROM) is Problem.MERGED
    }
    return match_cells(cells, master, handed_out, one_to_one=True, fragments=fragments)


def _fingerprints(cells: list[Cell], master: Master) -> set[str]:
    return {master.fingerprint(cell["source"]) for cell in cells}
