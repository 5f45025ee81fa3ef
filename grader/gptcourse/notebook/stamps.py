"""Recording in a notebook which edition of its chapter it is.

A notebook's *stamp* is a piece of metadata with the fingerprint of each cell as it was handed out.
A cell with any other fingerprint is therefore the learner's, even after the course's own text has
changed.
"""

from typing import Any

from gptcourse.notebook import figures
from gptcourse.notebook.cells import Attachments, Cell, Notebook, fingerprint, substance

HANDOUT = "gptcourse_handout"  # The key, in the metadata, of an instructor's blank cells.


def stamp(handed_out: Notebook) -> dict[str, Any]:
    """Return the metadata that records an edition."""
    fingerprints = [fingerprint(cell) for cell in handed_out["cells"]]
    return {"gptcourse": {"format": 1, "cells": " ".join(fingerprints)}}


def edition(notebook: Notebook) -> list[str]:
    """Return the fingerprints in a notebook's stamp, or none if an editor has dropped it."""
    try:
        return notebook["metadata"]["gptcourse"]["cells"].split()
    except (KeyError, TypeError, AttributeError):
        return []


def handout_stamp(handed_out: Notebook, stock: Notebook) -> dict[str, Any]:
    """Return the metadata that records an instructor's edition.

    If that differs from the course's own (`stock`), the metadata holds its cells too, so that a
    student can get a blank copy back without the handout.
    """
    cells = handed_out["cells"]
    if [substance(cell) for cell in cells] == [substance(cell) for cell in stock["cells"]]:
        return stamp(handed_out)
    bare_cells = [_drop_attachments(cell) for cell in cells]
    return stamp(handed_out) | {HANDOUT: {"format": 1, "cells": bare_cells}}


def as_handed_out(notebook: Notebook, stock: Notebook) -> Notebook | None:
    """Return the instructor's edition that a notebook began as, or None if it records none."""
    try:
        bare_cells = notebook["metadata"][HANDOUT]["cells"]
        pictures = figures.by_name([*notebook["cells"], *stock["cells"]])
        blank = stock | {"cells": [attach_pictures(cell, pictures) for cell in bare_cells]}
        return blank | {"metadata": stock["metadata"] | handout_stamp(blank, stock)}
    except (KeyError, TypeError, AttributeError):  # There is no record, or it is damaged.
        return None


def attach_pictures(cell: Cell, pictures: Attachments) -> Cell:
    """Return the cell with those of the pictures attached that its text refers to."""
    shown = {
        name: picture
        for name, picture in pictures.items()
        if f"attachment:{name}" in cell["source"]
    }
    if not shown:
        return cell
    return cell | {"attachments": shown}


def _drop_attachments(cell: Cell) -> Cell:
    return {key: value for key, value in cell.items() if key != "attachments"}
