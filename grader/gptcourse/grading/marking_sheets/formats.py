"""A marking sheet as a file: CSV, or a spreadsheet's own format."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import xlsxwriter
from python_calamine import CalamineWorkbook, PasswordError

from gptcourse.files import decoded
from gptcourse.grading.common.csv_files import LARGEST_SHEET, escape_formula, sheet_bytes
from gptcourse.grading.common.names import normalize
from gptcourse.grading.marking_sheets.rows import COLUMNS
from gptref import CourseError

WRITTEN = (".xlsx", ".csv")
WIDTHS = {"id": 4, "chapter": 8, "student": 14, "answer": 55, "comment": 28, "note": 16}
WIDTHS |= {"mark": 7, "out of": 7, "rubric": 60, "question": 50}
HEADER_WITHIN = 20  # Rows. People put a line or two of their own above it.
OR = ", or "
PERCENTAGE = re.compile(
    rb'value-type="percentage"|formatCode="[^"]*%"|<cellXfs.*<xf [^>]*numFmtId="(9|10)"', re.DOTALL
)
Row = dict[str, str]


def content_of(rows: Sequence[Row], suffix: str) -> bytes:
    return _as_xlsx(rows) if suffix.lower() == ".xlsx" else _as_csv(rows)


def _as_csv(rows: Sequence[Row]) -> bytes:
    """Every cell is quoted, since a spreadsheet may also cut a line at semicolons and tabs."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    writer.writerows([escape_formula(row[title]) for title in COLUMNS] for row in rows)
    return buffer.getvalue().encode("utf-8-sig", "replace")


def _as_xlsx(rows: Sequence[Row]) -> bytes:
    """Every cell is text, so that 1/2 does not turn into a date, nor 50% into 0.5."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet, text = book.add_worksheet("marks"), {"num_format": "@", "valign": "top"}
        wrapped = book.add_format(text | {"text_wrap": True, "bottom": 7})
        to_fill = book.add_format(text | {"text_wrap": True, "border": 7, "bg_color": "#fff8dc"})
        styles = {"id": book.add_format(text | {"bottom": 7}), "mark": to_fill, "comment": to_fill}
        for column, title in enumerate(COLUMNS):
            is_needless = title in ("student", "note") and not any(row[title] for row in rows)
            sheet.set_column(column, column, WIDTHS[title], None, {"hidden": is_needless})
            sheet.write_string(0, column, title, book.add_format({"bold": True}))
            for number, row in enumerate(rows, 1):
                sheet.write_string(number, column, row[title], styles.get(title, wrapped))
        sheet.freeze_panes(1, 0)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
    return buffer.getvalue()


def read_rows(path: Path) -> list[tuple[str, Row]]:
    """The rows under the header, each with its place as a spreadsheet shows it."""
    found: list[tuple[str, Row]] = []
    tables = {name: rows for name, rows in _tables(path).items() if _header(rows) is not None}
    if not tables:
        raise CourseError(
            f"{path} has no row of titles with `id` and `mark`. Give a file that `mark --sheet` "
            "wrote, saved as .xlsx, .ods or CSV, with its titles as they were."
        )
    for name, rows in tables.items():
        top = _header(rows) or 0
        titles = list(map(normalize, rows[top]))
        if twice := [title for title in ("id", "mark", "comment") if titles.count(title) > 1]:
            raise CourseError(f"{path} has two columns titled `{twice[0]}`. Rename one.")
        if "comment" not in titles:
            raise CourseError(f"{path} has no column titled `comment`. Put it back, even if empty.")
        where = f"{path.name}, {name}" if len(tables) > 1 else path.name
        for number, cells in enumerate(rows[top + 1 :], top + 2):
            named = dict(zip(titles, cells, strict=False))
            row = {title: named.get(normalize(title), "") for title in COLUMNS}
            if normalize(row["id"]) != "id":  # Sheets that are pasted together repeat it.
                found.append((f"{where}, row {number}", row))
    return found


def _header(rows: list[list[str]]) -> int | None:
    fitting = (
        at
        for at, row in enumerate(rows[:HEADER_WITHIN])
        if {"id", "mark"} <= {*map(normalize, row)}
    )
    return next(fitting, None)


def _tables(path: Path) -> dict[str, list[list[str]]]:
    content = sheet_bytes(path)
    if content.startswith((b"PK", b"\xd0\xcf")):
        return _workbook(content, path)
    text = decoded(content)
    for delimiter in ",;\t|":  # Answers are full of these, so only the titles can tell which it is.
        with suppress(csv.Error):
            lines = io.StringIO(text, newline="")
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            if _header(rows) is not None:
                return {"": rows}
    return {}


def _workbook(content: bytes, path: Path) -> dict[str, list[list[str]]]:
    try:
        return _read_workbook(content, path)
    except (CourseError, KeyboardInterrupt, SystemExit):
        raise
    except PasswordError:
        raise CourseError(f"{path} has a password. Save it again without one.") from None
    # Damage shows as whatever error the decoder that meets it has. A panic in calamine, which is
    # written in Rust, is not even an Exception.
    except BaseException:
        raise CourseError(
            f"{path} cannot be read: it is damaged, locked or not a spreadsheet. Get another copy, "
            "or save it again as .xlsx or CSV."
        ) from None


def _read_workbook(content: bytes, path: Path) -> dict[str, list[list[str]]]:
    read_cell = _as_typed
    if content.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(part.file_size for part in archive.infolist()) > 10 * LARGEST_SHEET:
            raise CourseError(f"{path} unpacks to over 200 MB: is it the right file?")
        # calamine may stop reading before a checksum, and so take a damaged mark for a real one.
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(damaged)
        styled = {"xl/styles.xml", "content.xml"} & {*archive.namelist()}
        if any(PERCENTAGE.search(archive.read(name)) for name in styled):
            read_cell = _perhaps_a_percentage
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = (book.get_sheet_by_name(name) for name in book.sheet_names)
    return {
        sheet.name: [list(map(read_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
        for sheet in sheets
    }


def _as_typed(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _perhaps_a_percentage(value: object) -> str:
    """A typed 50% is stored as 0.5. The reader of workbooks does not say which cells those are."""
    is_either = isinstance(value, float) and 0 < value <= 1
    return f"{value:g}{OR}{value:.0%}" if is_either else _as_typed(value)


def as_typed(text: str) -> str:
    """A cell's text, without what kept it from being a formula."""
    return re.sub(r"\A'(?=\s*[=+@-])", "", text.replace("\r\n", "\n")).strip()
