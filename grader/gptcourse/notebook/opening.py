"""Opening a submitted file: a notebook, a zip of more files, or something that cannot be graded."""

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
from gptcourse.notebook.cells import Attachments, Cell, Notebook, is_code
from gptcourse.notebook.master import Master
from gptcourse.notebook.stamps import edition
from gptcourse.notebook.written_answers import students_pictures
from gptref import CourseError

MOST_CELLS = 2000
MOST_CODE = 1_000_000  # Characters.
DEEPEST_ZIP = 2
CLUTTER = "a system file, or an automatic backup"

# How files begin.
PADDING = b"\xef\xbb\xbf \t\r\n"  # A byte-order mark, and white space.
ZIP_SIGNATURE = b"PK"
OTHER_ARCHIVE_SIGNATURES = (b"\x1f\x8b", b"Rar!", b"7z\xbc\xaf", b"BZh", b"\xfd7zXZ")
BYTES_INSPECTED = 2000
# Documents and saved tensors are zips inside, and are not to be unpacked.
ZIPPED_DOCUMENT = re.compile(r"\.(docx|xlsx|pptx|od[tsp]|pages|pt|pth|npz)$", re.IGNORECASE)

# What `essentials` keeps of a cell.
PICTURE_TYPES = ("image/png", "image/jpeg")
MOST_OUTPUT_PICTURES = 10
LONGEST_LABEL = 200  # Characters of an id, or of the tags.
LONGEST_CELL_TYPE = 20


class Export(Unreadable):
    """The file is whole, but is something other than a notebook, such as a PDF of one."""


@dataclass
class Opened:
    """A file with its content, or with the reason why it has none."""

    file: File
    inside: tuple[str, ...]  # Its path, as the student named it.
    content: bytes = b""
    problem: Unreadable | None = None
    is_from_a_zip: bool = False


def open_notebook(content: bytes) -> Notebook:
    """Return the notebook in a submitted file, or raise Unreadable with what it is instead."""
    try:
        notebook = parse_notebook(content)
    except CourseError:
        raise _explain_unparsable(content) from None
    cells = notebook["cells"]
    if not isinstance(cells, list):
        raise Export("it is not a notebook")
    code_length = sum(len(cell["source"]) for cell in cells if is_code(cell))
    if len(cells) > MOST_CELLS or code_length > MOST_CODE:
        raise Unreadable(f"it has over {MOST_CELLS:,} cells or {MOST_CODE:,} characters of code")
    return notebook


def _explain_unparsable(content: bytes) -> Unreadable:
    start = content[:BYTES_INSPECTED].lstrip(PADDING).lower()
    if not content.strip(PADDING + b"\0"):
        return Unreadable("the file is empty")
    if start.startswith(b"{"):
        return Unreadable("the notebook is cut short or damaged")
    if content.startswith(OTHER_ARCHIVE_SIGNATURES):
        return Export("it is an archive, but not a zip")
    if start.startswith(b"%pdf"):
        return Export("it is a PDF, not the .ipynb notebook")
    if start.startswith(b"<"):
        return Export("it is an HTML page, not the .ipynb notebook")
    return Export("it is not a notebook")


def unpacked(file: File, inside: tuple[str, ...]) -> Iterator[Opened]:
    """Yield a file with its content, or if it is a zip, each of the files within it."""
    allowance = archives.STUDENTS_ZIP  # Zips within zips share it, so that nesting gains nothing.

    def visit(opened: Opened, depth: int) -> Iterator[Opened]:
        nonlocal allowance
        try:
            if opened.file.is_clutter:
                raise Export(f"it is {CLUTTER}")
            content = opened.file.read()
            if depth == DEEPEST_ZIP or not _is_zip(opened.file, content):
                yield replace(opened, content=content)
                return
            members = archives.files_within(opened.file, content, allowance)
            if not members:
                raise Export("the zip is empty")
        except Unreadable as problem:
            yield replace(opened, problem=problem)
            return
        size = sum(member.size for member in members)
        allowance = ZipLimits(files=allowance.files - len(members), size=allowance.size - size)
        for member in members:
            path_in_zip = member.parts[len(opened.file.parts) :]
            inner = Opened(member, opened.inside + path_in_zip, is_from_a_zip=True)
            yield from visit(inner, depth + 1)

    return visit(Opened(file, inside), depth=0)


def _is_zip(file: File, content: bytes) -> bool:
    return content.startswith(ZIP_SIGNATURE) and not ZIPPED_DOCUMENT.search(file.label)


def essentials(notebook: Notebook, master: Master) -> bytes:
    """Return all of a notebook that grading reads, as JSON.

    That leaves out printed output, most metadata, and the course's attached figures. The hash of
    these bytes is an attempt's stored identity, so not one of them may change.
    """
    cells = [_essential_cell(cell, master) for cell in notebook["cells"]]
    stamp = {"gptcourse": {"cells": " ".join(edition(notebook)[:MOST_CELLS])}}
    return json.dumps({"cells": cells, "metadata": stamp}).encode()


def _essential_cell(cell: Cell, master: Master) -> Cell:
    source = cell["source"]
    pictures = students_pictures(cell, master)
    if master.fingerprint(source) not in master.fingerprints and not is_demonstration(source):
        pictures |= _output_pictures(cell)  # Grading draws none, and one may be an answer.
    metadata = cell.get("metadata")
    tags = metadata.get("tags", "") if isinstance(metadata, dict) else ""
    return {
        "cell_type": str(cell.get("cell_type"))[:LONGEST_CELL_TYPE],
        "id": str(cell.get("id"))[:LONGEST_LABEL],
        "source": source,
        "metadata": {
            "nbgrader": {"grade_id": grade_id(cell)[:LONGEST_LABEL]},
            "tags": str(tags)[:LONGEST_LABEL],
        },
        "attachments": pictures,
    }


def _output_pictures(cell: Cell) -> Attachments:
    """Return the first few pictures in a cell's saved output, as attachments."""
    outputs = cell.get("outputs")
    if not isinstance(outputs, list):
        return {}
    pictures = []
    for output in outputs:
        data = output.get("data") if isinstance(output, dict) else None
        if isinstance(data, dict):
            pictures += [{kind: data[kind]} for kind in PICTURE_TYPES if kind in data]
    return {f"output-{digest(picture)}": picture for picture in pictures[:MOST_OUTPUT_PICTURES]}
