"""The course's figures in a notebook, and telling them from a student's pictures.

Colab shows no attachment, so a figure is a data: address. That is some pages of base 64, so it
has a cell to itself. Earlier editions have the same figures as attachments, under the same names.
"""

import base64
import re
from collections.abc import Iterable

from gptcourse.notebook.cells import Attachments, Cell

NAME = "figure"  # The key of a figure's name, in the metadata of its cell.
PNG = "data:image/png;base64,"
PICTURE = re.compile(r"!\[(?P<caption>[^\[\]\n]*)\]\((?P<address>[^()]*)\)")


def address(png: bytes) -> str:
    """Return the data: address of a picture."""
    return PNG + base64.b64encode(png).decode()


def by_name(cells: Iterable[Cell]) -> Attachments:
    """Return the figures in the cells of any edition, in the form of attachments."""
    pictures: Attachments = {}
    for cell in cells:
        pictures.update(cell.get("attachments", {}).items())
        name = cell.get("metadata", {}).get(NAME)
        if not name:
            continue
        picture = PICTURE.search(cell["source"])
        if picture and picture["address"].startswith(PNG):
            pictures[name] = {"image/png": picture["address"].removeprefix(PNG)}
    return pictures


def captions(cells: Iterable[Cell]) -> set[str]:
    """Return the captions of the figures that `build` made.

    A picture that an instructor has pasted is left out, since its caption is just "image.png",
    as a student's would be.
    """
    texts: set[str] = set()
    for cell in cells:
        if NAME in cell.get("metadata", {}):
            texts.update(picture["caption"] for picture in PICTURE.finditer(cell["source"]))
    return texts


def remove_figures(markdown: str, known_captions: set[str], known_names: set[str]) -> str:
    """Return Markdown without the course's figures, whether they are attached or not.

    An attached figure is also known by its name, since an earlier edition had other captions.
    """

    def replacement(picture: re.Match[str]) -> str:
        name = picture["address"].removeprefix("attachment:")
        is_students_file = picture["caption"] == name  # Editors caption a picture with its name.
        if picture["caption"] in known_captions or (name in known_names and not is_students_file):
            return ""
        return picture[0]

    return PICTURE.sub(replacement, markdown)
