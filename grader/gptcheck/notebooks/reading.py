"""Reading a notebook's file, whichever editor saved it and in whichever encoding."""

import json
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from gptref import CourseError

MAX_NOTEBOOK_BYTES = 200_000_000


def read_notebook(path: Path) -> dict[str, Any]:
    """Return the notebook in a file, or raise a CourseError that says what to do about it."""
    try:
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            raise CourseError(f"{path.name} is over 200 MB: clear its outputs and save it again.")
        return parse_notebook(path.read_bytes(), path.name)
    except OSError as error:
        raise CourseError(f"Cannot read {path}: {error.strerror}.") from None


def parse_notebook(content: bytes, name: str = "This") -> dict[str, Any]:
    """Return a notebook's JSON, with each cell's source as one string with Unix line ends.

    `name` is what an error message calls the file.
    """
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    try:
        notebook = json.loads(text or "")
        for cell in notebook["cells"]:
            source = "".join(cell.get("source") or "").replace("\r\n", "\n")
            cell["source"] = source.encode(errors="replace").decode()  # No lone surrogates.
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise CourseError(
            f"{name} is not a whole notebook: save it again from JupyterLab, as .ipynb."
        ) from None
    return notebook
