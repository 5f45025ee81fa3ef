"""Reading a text to train on, however it was saved."""

import re
import unicodedata
from pathlib import Path

from gptcourse.files import decoded
from gptref import CourseError, sample_text

MAX_BYTES = 200_000_000
MIN_WINDOWS = 20  # So that the tenth that is held out has two.
# Control characters that no text uses, and the character that stands for undecodable bytes.
BINARY_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f\ufffd]")
# The first bytes of a PDF, a zip such as .docx, an RTF file and an old Word file.
DOCUMENT_SIGNATURES = (b"%PDF", b"PK\x03\x04", b"{\\rtf", b"\xd0\xcf\x11\xe0")
BYTE_ORDER_MARK = "\ufeff"
NO_BREAK_SPACE = "\xa0"


def read_text(path: Path | None, context_length: int) -> bytes:
    """Return a file's text as normalized UTF-8, or with no path, Python's help pages.

    Raises CourseError if the file is no plain text, is too large, or is too short to train on with
    windows of `context_length` bytes.
    """
    if path is None:
        return sample_text().encode()
    if path.stat().st_size > MAX_BYTES:
        raise CourseError(f"{path} is over 200 MB: train on a part of it.")
    content = path.read_bytes()
    text = decoded(content).replace("\r\n", "\n").replace("\r", "\n").lstrip(BYTE_ORDER_MARK)
    if content.startswith(DOCUMENT_SIGNATURES) or _looks_binary(text):
        raise CourseError(f"{path} is not plain text: save it as a .txt file, and try again.")
    if not text.strip():
        raise CourseError(f"{path} is empty: give a file with some pages of text in it.")
    data = _normalize(text).encode(errors="replace")
    min_bytes = MIN_WINDOWS * (context_length + 1)
    if len(data) < min_bytes:
        raise CourseError(
            f"{path} is too short, at {len(data):,} bytes: give {min_bytes:,} or more."
        )
    return data


def _looks_binary(text: str) -> bool:
    """Return whether over 1% of the characters near the start belong in no text."""
    start = text[:100_000]
    return len(BINARY_CHARACTER.findall(start)) > len(start) / 100


def _normalize(text: str) -> str:
    """Remove the differences that nobody can see: in accents, in spaces, and at a line's end."""
    text = unicodedata.normalize("NFC", text).replace(NO_BREAK_SPACE, " ")
    return "".join(f"{line.rstrip()}\n" for line in text.rstrip().split("\n"))
