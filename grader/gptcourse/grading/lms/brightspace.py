"""Brightspace. A file, or its folder, is `user-assignment - name - time`.

That user id is internal, and seldom in a grade export. Some sites put the student's Org Defined ID
or username before the name, and some part the fields with underscores. Where there is no such id,
a download and an export are joined by name.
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
    Origin,
    Origins,
    Sheet,
    System,
    first_match,
    header_row,
)
from gptcourse.notebook.archives import File

USER = r"(?P<user>\d+)-\d+ - "
CLOCK = r" (?P<hour>\d\d?)[_.:h]?(?P<minute>\d\d)(?P<half>\s?[AaPp]\.? ?[Mm]\.?)?"
WITH_DASHES = re.compile(
    USER
    + r"(?P<name>.+?) ?- (?P<date>(?:(?!- ).)*?\d{4}(?:(?!- ).)*?)"
    + CLOCK
    + r"(?: - (?P<file>.*))?"
)
WITH_UNDERSCORES = re.compile(
    USER + r"(?P<name>.+?)_(?P<date>[^_]*?\d{4}[^_]*?)" + CLOCK + r"(?:_(?P<file>.*))?"
)
STUDENT_NUMBER = re.compile(r"\S*\d{4}\S*")
POINTS = "pointsgrade"
HEADING = re.compile(
    r"(?P<title>.*) (?P<kind>Points Grade|Grade Symbol|Text Grade|Scheme Symbol|Weighted Grade)"
    r"\s*(?:<(?P<about>.*)>)?",
    re.IGNORECASE,
)


def origins(files: list[File], known: Known) -> Origins:
    groups = {normalize(group) for person in known.people for group in person.groups}
    found: Origins = {}
    for file in files:
        if matched := first_match(WITH_DASHES, file) or first_match(WITH_UNDERSCORES, file):
            match, inside = matched
            written = f"{match['date']} {match['hour']}:{match['minute']}{match['half'] or ''}"
            time = read_time(written)
            flags = [] if time else [Flag(f"its time, {written}, cannot be read in just one way")]
            found[file] = Origin(_submitter(match, groups), inside, time, flags=flags)
        elif file.parts[-1] == "index.html":
            found[file] = "Brightspace's list of the files"
    return found


def _submitter(match: re.Match[str], groups: set[str]) -> Identity:
    """What stands before a name may be a student number, a username or a group."""
    text = unicodedata.normalize("NFC", match["name"])
    has_dashes = match.re is WITH_DASHES
    first, _, rest = text.partition(" - " if has_dashes else "_")
    if not has_dashes:
        text, rest = text.replace("_", " "), rest.replace("_", " ")
    # Between underscores, only its small letters tell a username from a first name.
    is_lower_case = first.islower() and not rest.islower()
    may_be_a_username = " " not in first and (has_dashes or is_lower_case)

    name, ids = text, {"brightspace": match["user"]}
    if rest and normalize(first) in groups:
        name = f"{first} - {rest}"
    elif rest and STUDENT_NUMBER.fullmatch(first):
        name, ids["number"] = rest, normalize_id(first)
    elif rest and may_be_a_username:
        ids["any"] = normalize_id(first)
    return Identity("brightspace", match["user"], name, name, ids)


class Export(Sheet):
    system = "Brightspace"
    # D2L says not to import any other details of a student, such as their name.
    identifying_titles = ("orgdefinedid", "username", "endoflineindicator")
    meaning_of_a_blank = "Brightspace drops a blank, unless it treats ungraded items as 0"

    def columns(self) -> list[Column]:
        matches = [HEADING.fullmatch(heading.strip()) for heading in self.header]
        with_points = {m["title"] for m in matches if m and normalize(m["kind"]) == POINTS}
        found = []
        for index, match in enumerate(matches):
            if match and normalize(match["kind"]) == POINTS:
                about = match["about"] or ""
                stated = re.search(r"(?i)Max ?Points:\s*([\d.,]+)", about)
                points = read_number(stated[1], self.decimal) if stated else None
                is_numeric = not about or (normalize(about).startswith("numeric") and points)
                found.append(
                    Column(index, match["title"], points, f"is {about}" * (not is_numeric))
                )
            elif match and match["title"] not in with_points:
                found.append(Column(index, match["title"], refusal=f"holds a {match['kind']}"))
        return found

    def add_column(self, title: str, points: float) -> Column:
        index = len(self.header) - (self.titles[-1] == "endoflineindicator")
        self._insert(index, f"{title} Points Grade")
        advice = f"Let the import create it, as a numeric item out of {format_number(points)}."
        return Column(index, title, advice=advice)


def sheet(table: Table) -> Sheet | None:
    top = header_row(table, lambda titles: {"orgdefinedid", "endoflineindicator"} & titles)
    return None if top is None else Export(table, top)


SYSTEM = System("Brightspace", origins, sheet)
