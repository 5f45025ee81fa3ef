"""CSV files, as spreadsheets save them and as they open them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gptcourse.files import decoded, write_whole
from gptref import CourseError

LARGEST_SHEET = 20_000_000


@dataclass
class Table:
    path: Path
    rows: list[list[str]]  # Those that are not empty.
    delimiter: str


def sheet_bytes(path: Path) -> bytes:
    if path.stat().st_size > LARGEST_SHEET:
        raise CourseError(f"{path} is over 20 MB: is it the right file?")
    return path.read_bytes()


def read_csv(path: Path) -> Table:
    content = sheet_bytes(path)
    text = decoded(content)
    if content.startswith((b"PK", b"\xd0\xcf")) or "\0" in text:
        raise CourseError(f"{path} is not CSV: open it in your spreadsheet and save it as CSV.")
    text = re.sub(r"\Asep=.\r?\n", "", text)

    def rows(delimiter: str) -> list[list[str]]:
        try:
            read = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            return [row for row in read if any(cell.strip() for cell in row)]
        except csv.Error as error:
            raise CourseError(f"{path} cannot be read as CSV: {error}.") from None

    # The delimiter that splits the most rows. A comma loses a tie, since names hold commas.
    splits = {each: sum(len(row) > 1 for row in rows(each)) for each in "\t;|,"}
    delimiter = max(splits, key=splits.__getitem__) if any(splits.values()) else ","
    return Table(path, rows(delimiter), delimiter)


def read_number(text: str, decimal: str = ".") -> float | None:
    """A number that is not negative. `decimal` is the file's decimal mark, which settles 1,000."""
    text = re.sub(r"[\s']", "", unicodedata.normalize("NFKC", text))
    marks = re.findall("[.,]", text)
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text) and len(set(marks)) == 1
    if is_grouped and (marks[0] != decimal or len(marks) > 1):
        text = text.replace(marks[0], "")
    elif marks:
        text = text.replace("." if marks[-1] == "," else ",", "").replace(",", ".")
    try:
        value = float(text)
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None


def escape_formula(value: str) -> str:
    """Keep a spreadsheet from running a student's words as a formula."""
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


def rounded(value: float) -> float:
    """To two places, with halves going up, as people expect of a grade."""
    return round(value + 1e-9, 2)


def format_number(value: float | None) -> str:
    """A score that is not known is blank, never 0."""
    return "" if value is None else f"{rounded(value):.10g}"


def csv_text(rows: Iterable[Sequence[str]], delimiter: str = ",") -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    return buffer.getvalue()


def write_csv(path: Path, rows: Iterable[Sequence[str]], delimiter: str = ",") -> None:
    text = csv_text(rows, delimiter)
    try:
        # Excel needs the mark to read anything but ASCII.
        write_whole(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))
    except PermissionError:
        raise CourseError(f"Cannot write {path}: close it, and run again.") from None
