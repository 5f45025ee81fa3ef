"""Recording in a notebook which edition of its chapter it is.

A notebook's metadata holds a fingerprint of each cell as it was handed out. So whatever has
another fingerprint is the learner's, even after the course's own text has changed.
"""

from typing import Any

from gptcourse.notebook import figures
from gptcourse.notebook.cells import Notebook, fingerprint, substance

HANDOUT = "gptcourse_handout"


def stamp(handed_out: Notebook) -> dict[str, Any]:
    """The metadata that records an edition."""
    return {"gptcourse": {"format": 1, "cells": " ".join(map(fingerprint, handed_out["cells"]))}}


def edition(notebook: Notebook) -> list[str]:
    """The fingerprints in a notebook's stamp. Empty if an editor has dropped it."""
    try:
        return notebook["metadata"]["gptcourse"]["cells"].split()
    except (KeyError, TypeError, AttributeError):
        return []


def handout_stamp(handed_out: Notebook, stock: Notebook) -> dict[str, Any]:
    """The stamp of an instructor's edition, with its cells, so that it can be had back blank."""
    cells = handed_out["cells"]
    if list(map(substance, cells)) == list(map(substance, stock["cells"])):
        return stamp(handed_out)
    bare = [{key: value for key, value in cell.items() if key != "attachments"} for cell in cells]
    return stamp(handed_out) | {HANDOUT: {"format": 1, "cells": bare}}


def as_handed_out(notebook: Notebook, stock: Notebook) -> Notebook | None:
    """The instructor's edition that a notebook began as. None if it does not record one."""
    try:
        cells = notebook["metadata"][HANDOUT]["cells"]
        pictures = figures.by_name([*notebook["cells"], *stock["cells"]])
        restored = []
        for cell in cells:
            shown = {n: data for n, data in pictures.items() if f"attachment:{n}" in cell["source"]}
            restored.append(cell | {"attachments": shown} if shown else cell)
        blank = stock | {"cells": restored}
        return blank | {"metadata": stock["metadata"] | handout_stamp(blank, stock)}
    except (KeyError, TypeError, AttributeError):
        return None
