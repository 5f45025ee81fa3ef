"""Canvas. Names follow its lib/content_zipper.rb, and the gradebook lib/gradebook_importer.rb."""

import re
from collections import defaultdict

from gptcourse.grading.common.csv_files import Table, read_number
from gptcourse.grading.common.names import may_be_one, normalize
from gptcourse.grading.ledger.records import Attempt, Identity
from gptcourse.grading.lms.system import (
    Address,
    Column,
    Known,
    Origin,
    Origins,
    Sheet,
    System,
    header_row,
    set_as_such,
)
from gptcourse.grading.students.people import Person
from gptcourse.notebook.archives import File

# name[_LATE]_user_fileid_file. Canvas takes `_7_` out of a name, but a group's may end in `_7`.
USER = r"(?P<user>[1-9]\d{0,19})"
TAIL = r"(?:(?P<upload>\d{1,20})_(?P<file>.+)|(?P<typed>link|text)\.html)"
ANONYMOUS = re.compile(rf"(?P<name>)(?P<late>LATE_)?anon_(?P<user>[^_]+)_{TAIL}")
LATE = re.compile(rf"(?P<name>.+?)_(?P<late>LATE)_{USER}_{TAIL}")
SHORT_NAME = re.compile(rf"(?P<name>.+?)_(?P<late>){USER}_{TAIL}")
NUMBERED_NAME = re.compile(rf"(?P<name>.+?_\d+)_(?P<late>){USER}_{TAIL}")
TYPED = {"link": "it is a link, not the .ipynb notebook", "text": "it is typed text, not a file"}
MOST_GROUPS = 100
SURE_UPLOAD = 10_000  # In a folder, hw_2_1_final.ipynb is only a name.
STUDENT_COLUMNS = {"student", "lastname", "firstname", "id", "sisuserid", "sisloginid", "section"}
STUDENT_COLUMNS |= {"integrationid", "rootaccount"}
TOTAL = re.compile(r"(Current|Final|Override) (Score|Points|Grade)")


def origins(files: list[File], known: Known) -> Origins:
    users = known.names_by_id("canvas")
    groups = {normalize(group) for person in known.people for group in person.groups}
    found: dict[File, Origin] = {}
    for file in files:
        name = file.parts[-1]
        match = ANONYMOUS.fullmatch(name) or LATE.fullmatch(name)
        if match := match or _likelier(name, users, groups, known):
            found[file] = _origin(match)
    neighbours, names, folders = defaultdict(set), defaultdict(set), defaultdict(set)
    for file, origin in found.items():
        neighbours[file.parts[:-1]].add(origin.submitter.key)
        names[origin.submitter.key, origin.upload].add(origin.submitter.name)
        folders[origin.submitter.key, origin.upload].add(file.parts[:-1])

    def is_canvass(file: File, origin: Origin) -> bool:
        """Numbers that students have put into their files' names are the same for several."""
        folder, numbers = file.parts[:-1], (origin.submitter.key, origin.upload)
        is_shared = origin.upload and len(names[numbers]) > 1
        if not folder or len(neighbours[folder]) > 1 or folder[-1].lower() == "submissions":
            return not is_shared
        is_sure = origin.unreadable or origin.upload >= SURE_UPLOAD
        return bool(is_sure) and not is_shared and len(folders[numbers]) == 1

    return {file: origin for file, origin in found.items() if is_canvass(file, origin)}


def _likelier(
    name: str, users: dict[str, str], groups: set[str], known: Known
) -> re.Match[str] | None:
    """team_1_101_55001_x may be from user 1 or 101, and doe_101_55001_10_x from 101 or 55001."""
    short, numbered = SHORT_NAME.fullmatch(name), NUMBERED_NAME.fullmatch(name)
    if not short or not numbered or numbered["name"] != f"{short['name']}_{short['user']}":
        return short
    if normalize(numbered["name"]) in groups:
        return numbered
    if short["user"] in users and may_be_one(short["name"], users[short["user"]]):
        return short
    if short["file"].startswith(tuple(known.chapters)) or short["file"].startswith("0"):
        return short
    is_a_groups_number = int(short["user"]) < MOST_GROUPS and (
        numbered["typed"] or len(numbered["upload"]) >= len(numbered["user"])
    )
    return numbered if numbered["user"] in users or is_a_groups_number else short


def _origin(match: re.Match[str]) -> Origin:
    name, user = match["name"], match["user"]
    submitter = Identity("canvas", user, f"{name or 'anon'}_{user}", name)
    if name:
        submitter.ids["canvas"] = user
    # Canvas numbers a file that is uploaded again.
    filename = re.sub(r"-\d+(?=\.ipynb$)", "", match["file"] or f"{match['typed']}.html")
    upload, unreadable = int(match["upload"] or 0), TYPED.get(match["typed"], "")
    return Origin(submitter, (filename,), "", upload, bool(match["late"]), unreadable=unreadable)


class Gradebook(Sheet):
    system, id_column = "Canvas", "canvas"
    has_own_late_policy = True
    identifying_titles = STUDENT_COLUMNS
    meaning_of_a_blank = "Canvas leaves a blank out of their current score"

    def __init__(self, table: Table, top: int) -> None:
        super().__init__(table, top)
        user = self.titles.index("id")
        is_titled = (row for row in self.body if "pointspossible" in map(normalize, row))
        is_nobodys = (r for r in self.body[:2] if not r[user].strip() and any(map(read_number, r)))
        self.possible = next(is_titled, None) or next(is_nobodys, None)
        if marks := re.findall(r"\d([.,])\d\d?(?!\d)", " ".join(self.possible or [])):
            self.decimal = marks[0]

    def people(self) -> list[tuple[Identity, list[str]]]:
        return [(who, row) for who, row in super().people() if row is not self.possible]

    def columns(self) -> list[Column]:
        found = []
        for index, heading in enumerate(self.header):
            stated = self.possible[index].strip() if self.possible else ""
            is_total = TOTAL.search(heading) or "read only" in stated
            if self.titles[index] not in STUDENT_COLUMNS and not is_total:
                points = read_number(stated, self.decimal)
                refusal = f"is out of {stated!r}" if stated and not points else ""
                title = re.sub(r"\s*[(\uff08]\d+[)\uff09]$", "", heading.strip())
                found.append(Column(index, title, points, refusal))
        return found

    def add_column(self, title: str, points: float) -> Column:
        index = len(self.header)
        self._insert(index, title)
        if self.possible:
            self.possible[index] = self.score(points)
        return Column(index, title, advice="Canvas offers to make a new assignment of it.")


def sheet(table: Table) -> Sheet | None:
    def fits(titles: set[str]) -> bool:
        return "id" in titles and ("student" in titles or {"lastname", "firstname"} <= titles)

    top = header_row(table, lambda titles: fits(titles) and "username" not in titles)
    return None if top is None else Gradebook(table, top)


def feedback_address(person: Person, attempts: list[Attempt], rows: list[Identity]) -> Address:
    """Canvas takes a name's first two numbers for a user, and a file of their latest submission."""
    latest = max(set_as_such(attempts), key=lambda attempt: attempt.upload)
    name = (
        re.sub(r"^\d*$", "group", normalize(latest.submitter.name))
        if latest.submitter.name
        else "anon"
    )
    if not latest.upload:
        return Address()
    return Address(f"{name}_{latest.submitter.key}_{latest.upload}_feedback.html")


SYSTEM = System("Canvas", origins, sheet, feedback_address)
