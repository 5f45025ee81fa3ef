"""Brightspace. A file, or its folder, is `user-assignment - name - time`.

That user id is internal, and seldom in a grade export, so the two are mostly joined by name.
"""

import re
import unicodedata

from gptcourse.grading.archives import File
from gptcourse.grading.facts import Flag, Identity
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
from gptcourse.grading.names import plain
from gptcourse.grading.sheets import Table, number, read_number
from gptcourse.grading.times import read_time

NAME = re.compile(
    r"(?P<user>\d+)-\d+ - (?P<name>.+?) ?- (?P<date>(?:(?! - ).)*?\d{4}(?:(?! - ).)*?)"
    r" (?P<hour>\d\d?)[_.:h]?(?P<minute>\d\d)(?P<half>\s?[AaPp]\.? ?[Mm]\.?)?(?: - (?P<file>.*))?"
)
POINTS = "pointsgrade"
HEADING = re.compile(
    r"(?P<title>.*) (?P<kind>Points Grade|Grade Symbol|Text Grade|Scheme Symbol|Weighted Grade)"
    r"\s*(?:<(?P<about>.*)>)?",
    re.IGNORECASE,
)


def origins(files: list[File], known: Known) -> Origins:
    found: Origins = {}
    for file in files:
        if matched := first_match(NAME, file):
            match, inside = matched
            name, user = unicodedata.normalize("NFC", match["name"]), match["user"]
            sender = Identity("brightspace", user, name, name, {"brightspace": user})
            written = f"{match['date']} {match['hour']}:{match['minute']}{match['half'] or ''}"
            time = read_time(written)
            flags = [Flag(f"its time, {written}, cannot be read in just one way")] * (not time)
            found[file] = Origin(sender, inside, time, flags=flags)
        elif file.parts[-1] == "index.html":
            found[file] = "Brightspace's list of the files"
    return found


class Export(Sheet):
    system = "Brightspace"

    def columns(self) -> list[Column]:
        matches = [HEADING.fullmatch(heading.strip()) for heading in self.header]
        with_points = {m["title"] for m in matches if m and plain(m["kind"]) == POINTS}
        found = []
        for index, match in enumerate(matches):
            if match and plain(match["kind"]) == POINTS:
                about = match["about"] or ""
                stated = re.search(r"(?i)Max ?Points:\s*([\d.,]+)", about)
                points = read_number(stated[1], self.decimal) if stated else None
                is_numeric = not about or (plain(about).startswith("numeric") and points)
                found.append(
                    Column(index, match["title"], points, f"is {about}" * (not is_numeric))
                )
            elif match and match["title"] not in with_points:
                found.append(Column(index, match["title"], refusal=f"holds a {match['kind']}"))
        return found

    def add_column(self, title: str, points: float) -> Column:
        index = len(self.header) - (self.titles[-1] == "endoflineindicator")
        self._insert(index, f"{title} Points Grade")
        advice = f"Let the import create it, as a numeric item out of {number(points)}."
        return Column(index, title, advice=advice)


def sheet(table: Table) -> Sheet | None:
    top = header_row(table, lambda titles: {"orgdefinedid", "endoflineindicator"} & titles)
    return None if top is None else Export(table, top)


SYSTEM = System("Brightspace", origins, sheet)
