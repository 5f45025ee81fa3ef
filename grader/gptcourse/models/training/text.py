"""Reading a text to train on, however it was saved."""

import re
import unicodedata
from pathlib import Path

from gptcourse.files import decoded
from gptref import CourseError, sample_text

MAX_BYTES = 200_000_000
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f\ufffd]")
DOCUMENTS = (b"%PDF", b"PK\x03\x04", b"{\\rtf", b"\xd0\xcf\x11\xe0")


def read_text(path: Path | None, context_length: int) -> bytes:
    """The text as UTF-8, without invisible differences. With no path, Python's help pages."""
    if path is None:
        return sample_text().encode()
    if path.stat().st_size > MAX_BYTES:
        raise CourseError(f"{path} is over 200 MB: train on a part of it.")
    content = path.read_bytes()
    text = decoded(content).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    start = text[:100_000]
    if content.startswith(DOCUMENTS) or len(CONTROL.findall(start)) > len(start) / 100:
        raise CourseError(f"{path} is not plain text: save it as a .txt file, and try again.")
    if not text.strip():
        raise CourseError(f"{path} is empty: give a file with some pages of text in it.")
    lines = unicodedata.normalize("NFC", text).replace("\xa0", " ").rstrip().split("\n")
    data = "".join(f"{line.rstrip()}\n" for line in lines).encode(errors="replace")
    if len(data) < (needed := 20 * (context_length + 1)):
        raise CourseError(f"{path} is too short, at {len(data):,} bytes: give {needed:,} or more.")
    return data
