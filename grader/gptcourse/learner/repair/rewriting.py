"""Writing a repaired or updated notebook over the learner's file, without losing Jupyter's trust.

JupyterLab shows a saved plot only in a notebook that it *trusts*, since an output can hold code
that runs in the browser. It trusts a notebook that was run on this computer, and remembers that by
a signature of the whole content. So any change ends the trust, unless the file is signed again.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_data_dir
from nbformat import ValidationError
from nbformat.reader import reads
from nbformat.sign import NotebookNotary

from gptcourse.files import replace_keeping_old
from gptcourse.learner.workspace import encode_notebook
from gptcourse.notebook.cells import Cell, Notebook, is_code
from gptcourse.notebook.master import is_challenge

SIGNATURES_FILE = "nbsignatures.db"  # In Jupyter's data folder.
# Jupyter cannot have signed a file that it cannot read, such as one that is not in UTF-8.
UNREADABLE = (ValueError, KeyError, TypeError, AttributeError, ValidationError)


def rewrite_notebook(path: Path, notebook: Notebook) -> Path | None:
    """Replace a learner's file with a new version of its notebook, and return the backup."""
    old_content = path.read_bytes()
    cells = [_protect(cell) for cell in notebook["cells"]]
    new_content = encode_notebook(notebook | {"cells": cells})
    backup = replace_keeping_old(path, new_content)
    # The work is safe by now. If this fails, the plots come back when their cells are run.
    with suppress(OSError, sqlite3.Error, *UNREADABLE):
        _pass_on_trust(old_content, new_content)
    return backup


def has_unprotected_challenge(notebook: Notebook) -> bool:
    """Return whether JupyterLab would delete a challenge's answer cell, as in earlier editions."""
    return any(_protect(cell) != cell for cell in notebook["cells"])


def _protect(cell: Cell) -> Cell:
    """Return a cell, marked so that JupyterLab will not delete it if it is a challenge's answer."""
    if not is_challenge(cell):
        return cell
    metadata = cell.get("metadata")
    if not isinstance(metadata, dict):
        metadata = {}
    return cell | {"metadata": metadata | {"deletable": False}}


def _pass_on_trust(old_content: bytes, new_content: bytes) -> None:
    """Sign the new notebook, if the old one was trusted and held every output of the new one."""
    data_folder = jupyter_data_dir()
    if not Path(data_folder, SIGNATURES_FILE).is_file():  # Nothing has ever been trusted here.
        return
    old = reads(old_content.decode())
    new = reads(new_content.decode())
    # A restored cell may come from a handout, whose outputs the learner has never trusted.
    old_outputs = _list_outputs(old)
    if any(output not in old_outputs for output in _list_outputs(new)):
        return
    notary = NotebookNotary(data_dir=data_folder)
    with closing(notary.store):
        if notary.check_signature(old):
            notary.sign(new)


def _list_outputs(notebook: Notebook) -> list[Any]:
    outputs = []
    for cell in notebook["cells"]:
        if is_code(cell):
            outputs += cell.get("outputs", [])
    return outputs
