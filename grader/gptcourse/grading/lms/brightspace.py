"""Brightspace: its download of submissions, and its export of grades.

A file, or its folder, is named `user-assignment - name - time`, as in
"71-5 - Jane Doe - Mar 1, 2026 1015 AM". Some sites part the fields with underscores.

That user id is internal, and seldom in a grade export. Some sites put the student's Org Defined ID
or username before the name. Where there is no such id, a download and an export are joined by name.
"""

import re
import unicodedata

from gptcourse.grading.common.csv_files import Table, format_number, read_number
from gptcourse.grading.common.names import normalize, normalize_id
from gptcourse.grading.common.times import read_time
from gptcourse.grading.ledger.records import Flag, Identity
from gptcourse.grading.lms.system import (
    Column,
    Known,
    NamedPart,
    Origin,
    Origins,
    Sheet,
    System,
    find_header,
    find_named_part,
)
from gptcourse.notebook.archives import File

USER = r"(?P<user>\d+)-\d+ - "
CLOCK = r" (?P<hour>\d\d?)[_.:h]?(?P<minute>\d\d)(?P<am_or_pm>\s?[AaPp]\.? ?[Mm]\.?)?"
UP_TO_A_DASH = r"(?:(?!- ).)*?"
WITH_DASHES = re.compile(
    rf"{USER}(?P<name>.+?) ?- (?P<date>{UP_TO_A_DASH}\d{{4}}{UP_TO_A_DASH}){CLOCK}"
    r"(?: - (?P<file>.*))?"
)
WITH_UNDERSCORES = re.compile(
    rf"{USER}(?P<name>.+?)_(?P<date>[^_]*?\d{{4}}[^_]*?){CLOCK}(?:_(?P<file>.*))?"
)
STUDENT_NUMBER = re.compile(r"\S*\d{4}\S*")

# A heading is as "HW 2 Points Grade <Numeric MaxPoints:10>".
HEADING = re.compile(
    r"(?P<title>.*) (?P<kind>Points Grade|Grade Symbol|Text Grade|Scheme Symbol|Weighted Grade)"
    r"\s*(?:<(?P<about>.*)>)?",
    re.IGNORECASE,
)
MAX_POINTS = re.compile(r"Max ?Points:\s*([\d.,]+)", re.IGNORECASE)
LAST_COLUMN = "endoflineindicator"


def origins(files: list[File], known: Known) -> Origins:
    """Return whose each file is, for those that Brightspace has named."""
    groups = known.group_names()
    result: Origins = {}
    for file in files:
        part = find_named_part(WITH_DASHES, file) or find_named_part(WITH_UNDERSCORES, file)
        if part:
            result[file] = _make_origin(part, groups)
        elif file.parts[-1] == "index.html":
            result[file] = "Brightspace's list of the files"
    return result


def _make_origin(part: NamedPart, groups: set[str]) -> Origin:
    match = part.match
    written_time = f"{match['date']} {match['hour']}:{match['minute']}{match['am_or_pm'] or ''}"
    origin = Origin(_read_submitter(match, groups), part.inside, read_time(written_time))
    if not origin.time:
        origin.flags.append(Flag(f"its time, {written_time}, cannot be read in just one way"))
    return origin


def _read_submitter(match: re.Match[str], groups: set[str]) -> Identity:
    """Return a file's submitter. A group, a student number or a username may be before the name."""
    name = unicodedata.normalize("NFC", match["name"])
    if match.re is WITH_DASHES:
        prefix, _, rest = name.partition(" - ")
        may_be_a_username = " " not in prefix
    else:
        prefix, _, rest = name.partition("_")
        name = name.replace("_", " ")
        rest = rest.replace("_", " ")
        # Between underscores, only its small letters tell a username from a first name.
        may_be_a_username = " " not in prefix and prefix.islower() and not rest.islower()

    ids = {"brightspace": match["user"]}
    if rest and normalize(prefix) in groups:
        name = f"{prefix} - {rest}"  # In this form, `students/groups.py` finds the group.
    elif rest and STUDENT_NUMBER.fullmatch(prefix):
        name = rest
        ids["number"] = normalize_id(prefix)
    elif rest and may_be_a_username:
        ids["any"] = normalize_id(prefix)  # It stays in the name, of which it may be a part.
    return Identity("brightspace", match["user"], name, name, ids)


class Export(Sheet):
    """Brightspace's export. An item may have several columns, but only its points can be filled."""

    system = "Brightspace"
    # D2L says not to import any other details of a student, such as their name.
    identifying_titles = ("orgdefinedid", "username", LAST_COLUMN)
    meaning_of_a_blank = "Brightspace drops a blank, unless it treats ungraded items as 0"

    def columns(self) -> list[Column]:
        headings = {
            index: match
            for index, heading in enumerate(self.header)
            if (match := HEADING.fullmatch(heading.strip()))
        }
        items_with_points = {match["title"] for match in headings.values() if _holds_points(match)}
        columns = []
        for index, match in headings.items():
            if _holds_points(match):
                columns.append(self._read_points_column(index, match["title"], match["about"]))
            elif match["title"] not in items_with_points:
                columns.append(Column(index, match["title"], refusal=f"holds a {match['kind']}"))
        return columns

    def _read_points_column(self, index: int, title: str, about: str | None) -> Column:
        """Return a column of points. `about` is what its heading has between < and >."""
        if not about:
            return Column(index, title)
        stated = MAX_POINTS.search(about)
        points = read_number(stated[1], self.decimal) if stated else None
        if points and normalize(about).startswith("numeric"):
            return Column(index, title, points)
        return Column(index, title, points, refusal=f"is {about}")

    def add_column(self, title: str, points: float) -> Column:
        index = len(self.header)
        if self.titles[-1] == LAST_COLUMN:
            index -= 1
        self._insert_column(index, f"{title} Points Grade")
        advice = f"Let the import create it, as a numeric item out of {format_number(points)}."
        return Column(index, title, advice=advice)


def _holds_points(heading: re.Match[str]) -> bool:
    return normalize(heading["kind"]) == "pointsgrade"


def sheet(table: Table) -> Sheet | None:
    """Return a table as Brightspace's export, or None if it is not one."""
    header_index = find_header(
        table, lambda titles: "orgdefinedid" in titles or LAST_COLUMN in titles
    )
    if header_index is None:
        return None
    return Export(table, header_index)


SYSTEM = System("Brightspace", origins, sheet)
