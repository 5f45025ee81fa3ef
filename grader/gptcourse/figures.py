"""The course's figures in a notebook.

Colab shows no attachment, so a figure is a data: address. That is some pages of base 64, so it
has a cell to itself. Earlier editions have the same figures as attachments, under the same names.
"""

import base64
import re
from collections.abc import Iterable
from typing import Any

Cell = dict[str, Any]
NAME = "figure"  # In the metadata of a figure's cell.
PNG = "data:image/png;base64,"
PICTURE = re.compile(r"!\[(?P<caption>[^\[\]\n]*)\]\((?P<address>[^()]*)\)")


def address(png: bytes) -> str:
    return PNG + base64.b64encode(png).decode()


def by_name(cells: Iterable[Cell]) -> dict[str, dict[str, str]]:
    """The figures of any edition's cells, as nbformat attaches them."""
    found: dict[str, dict[str, str]] = {}
    for cell in cells:
        found.update(cell.get("attachments", {}).items())
        name, picture = cell.get("metadata", {}).get(NAME), PICTURE.search(cell["source"])
        if name and picture and picture["address"].startswith(PNG):
            found[name] = {"image/png": picture["address"].removeprefix(PNG)}
    return found


def captions(cells: Iterable[Cell]) -> set[str]:
    """What the build's figures are said to show. A pasted picture is just "image.png"."""
    built = [cell for cell in cells if NAME in cell.get("metadata", {})]
    return {each["caption"] for cell in built for each in PICTURE.finditer(cell["source"])}


def without(text: str, known_captions: set[str]) -> str:
    """Markdown without the figures that have these captions, whether attached or not."""
    return PICTURE.sub(lambda each: "" if each["caption"] in known_captions else each[0], text)
