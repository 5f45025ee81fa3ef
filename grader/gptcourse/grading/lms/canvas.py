"""Canvas. Names follow its lib/content_zipper.rb, and the gradebook lib/gradebook_importer.rb."""

import re
from collections import defaultdict

from gptcourse.grading.archives import File
from gptcourse.grading.facts import Identity
from gptcourse.grading.lms.system import (
    Column,
    Known,
    Origin,
    Origins,
    Sheet,
    System,
    header_row,
)
from gptcourse.grading.names import may_be_one, plain
from gptcourse.grading.sheets import Table, read_number

# name[_LATE]_user_fileid_file. Canvas takes `_7_` out of a name, but a group's may end in `_7`.
TAIL = r"(?:(?P<upload>\d+)_(?P<file>.+)|(?P<typed>link|text)\.html)"
ANONYMOUS = re.compile(rf"(?P<name>)(?P<late>LATE_)?anon_(?P<user>[^_]+)_{TAIL}")
LATE = re.compile(rf"(?P<name>.+?)_(?P<late>LATE)_(?P<user>\d+)_{TAIL}")
SHORT_NAME = re.compile(rf"(?P<name>[^ ]+?)_(?P<late>)(?P<user>\d+)_{TAIL}")
NUMBERED_NAME = re.compile(rf"(?P<name>[^ ]+?_\d+)_(?P<late>)(?P<user>\d+)_{TAIL}")
TYPED = {"link": "it is a link, not the .ipynb notebook", "text": "it is typed text, not a file"}
MOST_GROUPS = 100
SHORTEST_UPLOAD = 4  # In a folder, hw_2_1_final.ipynb is only a name.
STUDENT_COLUMNS = {"student", "lastname", "firstname", "id", "sisuserid", "sisloginid", "section"}
STUDENT_COLUMNS |= {"integrationid", "rootaccount"}
TOTAL = re.compile(r"(Current|Final|Override) (Score|Points|Grade)")


def origins(files: list[File], known: Known) -> Origins:
    users = known.names_by_id("canvas")
    groups = {plain(group) for person in known.people for group in person.groups}
    found: Origins = {}
    folders = defaultdict(set)
    for file in files:
        name = file.parts[-1]
        match = ANONYMOUS.fullmatch(name) or LATE.fullmatch(name)
        match = match or _likelier(name, users, groups, known)
        if match and (len(file.parts) == 1 or len(match["upload"] or name) >= SHORTEST_UPLOAD):
            found[file] = _origin(match)
            folders[name].add(file.parts[:-1])
    # A name that several students gave their files, each in their own folder, is not Canvas's.
    shared = {name for name, places in folders.items() if len(places) > 1}
    return (
        found if len(shared) != 1 else {f: o for f, o in found.items() if f.parts[-1] not in shared}
    )


def _likelier(
    name: str, users: dict[str, str], groups: set[str], known: Known
) -> re.Match[str] | None:
    """team_1_101_55001_x may be from user 1 or 101, and doe_101_55001_10_x from 101 or 55001."""
    short, numbered = SHORT_NAME.fullmatch(name), NUMBERED_NAME.fullmatch(name)
    if not short or not numbered or numbered["name"] != f"{short['name']}_{short['user']}":
        return short
    if plain(numbered["name"]) in groups:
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
    sender = Identity("canvas", user, f"{name or 'anon'}_{user}", name)
    if name:
        sender.ids["canvas"] = user
    # Canvas numbers a file that is uploaded again.
    filename = re.sub(r"-\d+(?=\.ipynb$)", "", match["file"] or f"{match['typed']}.html")
    upload, unreadable = int(match["upload"] or 0), TYPED.get(match["typed"], "")
    return Origin(sender, (filename,), "", upload, bool(match["late"]), unreadable=unreadable)


class Gradebook(Sheet):
    system, id_column = "Canvas", "canvas"

    def __init__(self, table: Table, top: int) -> None:
        super().__init__(table, top)
        self.possible = next((r for r in self.body if "pointspossible" in map(plain, r)), None)
        if marks := re.findall(r"\d([.,])\d\d?(?!\d)", " ".join(self.possible or [])):
            self.decimal = marks[0]

    def columns(self) -> list[Column]:
        found = []
        for index, heading in enumerate(self.header):
            stated = self.possible[index].strip() if self.possible else ""
            is_total = TOTAL.search(heading) or "read only" in stated
            if self.titles[index] not in STUDENT_COLUMNS and not is_total:
                points = read_number(stated, self.decimal)
                refusal = f"is out of {stated!r}" if stated and not points else ""
                title = re.sub(r"\s*\(\d+\)$", "", heading.strip())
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


SYSTEM = System("Canvas", origins, sheet)
