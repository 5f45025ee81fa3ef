"""What a handed-in file is: a notebook, a zip of more files, or something that cannot be graded."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gptcheck.notebooks.grade_ids import grade_id
from gptcheck.notebooks.reading import parse_notebook
from gptcheck.notebooks.statements import is_demonstration
from gptcourse.hashing import digest
from gptcourse.notebook import archives
from gptcourse.notebook.archives import File, Unreadable, ZipLimits
from gptcourse.notebook.cells import Cell, Notebook, fingerprint
from gptcourse.notebook.master import Master
from gptcourse.notebook.stamps import edition
from gptcourse.notebook.written_answers import own_pictures
from gptref import CourseError

MOST_CELLS, MOST_CODE = 2000, 1_000_000
DEEPEST_ZIP = 2
DRAWN, MOST_DRAWN = ("image/png", "image/jpeg"), 10
CLUTTER = "a system file, or an automatic backup"
OFFICE = re.compile(r"\.(docx|xlsx|pptx|od[tsp]|pages|pt|pth|npz)$", re.IGNORECASE)  # Zips, all.
OTHER_ARCHIVES = (b"\x1f\x8b", b"Rar!", b"7z\xbc\xaf", b"BZh", b"\xfd7zXZ")


class Export(Unreadable):
    """The file is whole, but is another kind of thing than a notebook."""


@dataclass
class Opened:
    file: File
    inside: tuple[str, ...]  # Its path, as the student named it.
    content: bytes = b""
    problem: Unreadable | None = None
    is_from_a_zip: bool = False


def open_notebook(content: bytes) -> Notebook:
    """A handed-in notebook, or Unreadable with what the file is instead."""
    start = content[:2000].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    try:
        notebook = parse_notebook(content)
    except CourseError:
        if not content.strip(b"\xef\xbb\xbf \t\r\n\0"):
            raise Unreadable("the file is empty") from None
        if start.startswith(b"{"):
            raise Unreadable("the notebook is cut short or damaged") from None
        if content.startswith(OTHER_ARCHIVES):
            raise Export("it is an archive, but not a zip") from None
        for sign, kind in [(b"%pdf", "a PDF"), (b"<", "an HTML page")]:
            if start.startswith(sign):
                raise Export(f"it is {kind}, not the .ipynb notebook") from None
        raise Export("it is not a notebook") from None
    if not isinstance(notebook["cells"], list):
        raise Export("it is not a notebook")
    code = sum(len(c["source"]) for c in notebook["cells"] if c.get("cell_type") == "code")
    if len(notebook["cells"]) > MOST_CELLS or code > MOST_CODE:
        raise Unreadable(f"it has over {MOST_CELLS:,} cells or {MOST_CODE:,} characters of code")
    return notebook


def unpacked(file: File, inside: tuple[str, ...]) -> Iterator[Opened]:
    """A file, or those within it if it is a zip. Zips within zips share one allowance."""
    allowance = archives.STUDENTS_ZIP

    def visit(each: Opened, depth: int) -> Iterator[Opened]:
        nonlocal allowance
        try:
            if each.file.is_clutter:
                raise Export(f"it is {CLUTTER}")
            content = each.file.read()
            if (
                not content.startswith(b"PK")
                or depth == DEEPEST_ZIP
                or OFFICE.search(each.file.label)
            ):
                yield replace(each, content=content)
                return
            within = archives.files_within(each.file, content, allowance)
            if not within:
                raise Export("the zip is empty")
        except Unreadable as problem:
            yield replace(each, problem=problem)
            return
        size = sum(inner.size for inner in within)
        allowance = ZipLimits(allowance.files - len(within), allowance.size - size)
        for inner in within:
            path = (*each.inside, *inner.parts[len(each.file.parts) :])
            yield from visit(Opened(inner, path, is_from_a_zip=True), depth + 1)

    return visit(Opened(file, inside), 0)


def _drawn(cell: Cell) -> dict[str, dict[str, str]]:
    """The pictures in a cell's saved output, as attachments. Grading draws none."""
    outputs = cell.get("outputs")
    shown = (
        [each.get("data") for each in outputs if isinstance(each, dict)]
        if isinstance(outputs, list)
        else []
    )
    forms = [
        {kind: data[kind]}
        for data in shown
        if isinstance(data, dict)
        for kind in DRAWN
        if kind in data
    ]
    return {f"output-{digest(form)}": form for form in forms[:MOST_DRAWN]}


def essentials(notebook: Notebook, master: Master) -> bytes:
    """All of a notebook that grading reads: no printed output, and none of the course's figures."""
    cells = []
    for cell in notebook["cells"]:
        metadata = cell.get("metadata")
        is_own = fingerprint(cell) not in master.given and not is_demonstration(cell["source"])
        tags = str(metadata.get("tags", ""))[:200] if isinstance(metadata, dict) else ""
        cells.append(
            {
                "cell_type": str(cell.get("cell_type"))[:20],
                "id": str(cell.get("id"))[:200],
                "source": cell["source"],
                "metadata": {"nbgrader": {"grade_id": grade_id(cell)[:200]}, "tags": tags},
                "attachments": own_pictures(cell, master) | (_drawn(cell) if is_own else {}),
            }
        )
    stamp = {"gptcourse": {"cells": " ".join(edition(notebook)[:MOST_CELLS])}}
    return json.dumps({"cells": cells, "metadata": stamp}).encode()
