"""The types of a notebook and its cells, and ways to compare cells."""

import hashlib
import re
from typing import Any, NamedTuple

# Both are plain JSON, except that a cell's source is always one string. In a student's notebook,
# every key of a cell but "source" may be missing, or may hold anything.
Cell = dict[str, Any]
Notebook = dict[str, Any]
# Pictures as nbformat attaches them to a cell: {"plot.png": {"image/png": base 64}}.
Attachments = dict[str, dict[str, str]]

FINGERPRINT_LENGTH = 10
DEFINITION = re.compile(r"^(?:def|class) +(\w+)", re.MULTILINE)
# The line of a set-up cell that says where Colab gets the course. `site --url` fills it in.
WEBSITE_LINE = re.compile(r'COURSE_WEBSITE *= *"(?P<address>[\w:/.%~-]*)"')


class Substance(NamedTuple):
    """The parts of a cell that matter to a learner, or to a grade."""

    cell_type: str
    text: str  # Without its white space.
    points: float | None


def without_whitespace(source: str) -> str:
    """Return text in the form in which it is compared: with all its white space removed.

    Editors change white space. The website's address is removed too, since a chapter is the same
    edition whichever site it was downloaded from.
    """
    if "COURSE_WEBSITE" in source:
        source = with_website(source, "")
    return "".join(source.split())


def website_in(source: str) -> str:
    """Return the address from which a set-up cell installs the course, or "" if it has none."""
    line = WEBSITE_LINE.search(source)
    return line["address"] if line else ""


def with_website(source: str, address: str) -> str:
    """Return a set-up cell's text with another address in it."""
    return WEBSITE_LINE.sub(lambda _: f'COURSE_WEBSITE = "{address}"', source)


def fingerprint(cell: Cell) -> str:
    """Return a short hash of a cell's text, which ignores white space."""
    return fingerprint_text(cell["source"])


def fingerprint_text(source: str) -> str:
    """Return the fingerprint that a cell with this text has."""
    return hashlib.sha256(without_whitespace(source).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def substance(cell: Cell) -> Substance:
    """Return what has to be equal for two editions to have the same cell."""
    points = cell.get("metadata", {}).get("nbgrader", {}).get("points")
    return Substance(cell["cell_type"], without_whitespace(cell["source"]), points)


def is_code(cell: Cell) -> bool:
    return cell.get("cell_type") == "code"


def is_empty(cell: Cell) -> bool:
    return not cell["source"].strip()


def defined_names(source: str) -> set[str]:
    """Return the names of the top-level functions and classes in code, which need not parse."""
    # A figure is one very long word, which this passes over far faster than the pattern would.
    if "def " not in source and "class " not in source:
        return set()
    return set(DEFINITION.findall(source))
