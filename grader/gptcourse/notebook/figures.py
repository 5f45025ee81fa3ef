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


def without(text: str, known_captions: set[str], known_names: set[str]) -> str:
    """Markdown without the course's figures, whether they are attached or not.

    An attached figure is also known by its name, since an earlier edition had other captions.
    """

    def kept(picture: re.Match[str]) -> str:
        name = picture["address"].removeprefix("attachment:")
        is_students_file = picture["caption"] == name  # Editors caption a picture with its name.
        if picture["caption"] in known_captions or (name in known_names and not is_students_file):
            return ""
        return picture[0]

    return PICTURE.sub(kept, text)
