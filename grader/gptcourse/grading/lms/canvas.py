"""Canvas: its download of submissions, its gradebook and its re-upload of feedback.

A file is named name[_LATE]_user_upload_file, as in doejane_101_55001_hw.ipynb. The names follow
Canvas's lib/content_zipper.rb, and the gradebook follows lib/gradebook_importer.rb.
"""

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
    find_header,
    without_incidental,
)
from gptcourse.grading.students.people import Person
from gptcourse.notebook.archives import File

# The four patterns for a file's name have the same groups, so some of those match only "".
USER = r"(?P<user>[1-9]\d{0,19})"
TAIL = r"(?:(?P<upload>\d{1,20})_(?P<file>.+)|(?P<typed>link|text)\.html)"
ANONYMOUS = re.compile(rf"(?P<name>)(?P<late>LATE_)?anon_(?P<user>[^_]+)_{TAIL}")
LATE = re.compile(rf"(?P<name>.+?)_(?P<late>LATE)_{USER}_{TAIL}")
SHORT_NAME = re.compile(rf"(?P<name>.+?)_(?P<late>){USER}_{TAIL}")
# Canvas takes `_7_` out of a name, but a group's name may end in `_7`.
NUMBERED_NAME = re.compile(rf"(?P<name>.+?_\d+)_(?P<late>){USER}_{TAIL}")

TYPED = {"link": "it is a link, not the .ipynb notebook", "text": "it is typed text, not a file"}
MOST_GROUPS = 100  # A number below this is more likely a group's than a user's id.
SMALLEST_SURE_UPLOAD = 10_000  # In a student's folder, hw_2_1_final.ipynb is only a name.

STUDENT_COLUMNS = {"student", "lastname", "firstname", "id", "sisuserid", "sisloginid", "section"}
STUDENT_COLUMNS |= {"integrationid", "rootaccount"}
TOTAL_HEADING = re.compile(r"(Current|Final|Override) (Score|Points|Grade)")
ASSIGNMENT_ID = re.compile(r"\s*[(\uff08]\d+[)\uff09]$")  # As in "Week 2 (5)", in either width.
DECIMAL_MARK = re.compile(r"\d([.,])\d\d?(?!\d)")


def origins(files: list[File], known: Known) -> Origins:
    """Return whose each file is, for those that Canvas has named."""
    users = known.names_by_id("canvas")
    groups = known.group_names()
    candidates: dict[File, Origin] = {}
    for file in files:
        filename = file.parts[-1]
        match = ANONYMOUS.fullmatch(filename) or LATE.fullmatch(filename)
        if match is None:
            match = _match_ordinary_name(filename, users, groups, tuple(known.chapters))
        if match:
            candidates[file] = _make_origin(match)
    return _without_lookalikes(candidates)


def _match_ordinary_name(
    filename: str, users: dict[str, str], groups: set[str], chapters: tuple[str, ...]
) -> re.Match[str] | None:
    """Match a name that is neither late nor anonymous, in the likelier of two possible ways.

    team_1_101_55001_x may be from user 1, or from user 101 of the group team_1. Likewise
    doe_101_55001_10_x may be user 101's file 10_x, or user 55001's file x.
    """
    short = SHORT_NAME.fullmatch(filename)
    numbered = NUMBERED_NAME.fullmatch(filename)
    if not short or not numbered or numbered["name"] != f"{short['name']}_{short['user']}":
        return short  # There is at most one way to read it.

    if normalize(numbered["name"]) in groups:
        return numbered
    if short["user"] in users and may_be_one(short["name"], users[short["user"]]):
        return short
    if short["file"].startswith((*chapters, "0")):
        return short  # The last number is a chapter's, as in 05_attention, and no upload's.
    if numbered["user"] in users:
        return numbered
    # Canvas has more uploads than users, so an upload's number is at least as long as a user's.
    has_a_likely_upload = numbered["typed"] or len(numbered["upload"]) >= len(numbered["user"])
    if int(short["user"]) < MOST_GROUPS and has_a_likely_upload:
        return numbered
    return short


def _make_origin(match: re.Match[str]) -> Origin:
    name = match["name"]
    user = match["user"]
    if name:
        submitter = Identity("canvas", user, f"{name}_{user}", name, {"canvas": user})
    else:  # Under anonymous grading, the id is not the user's own.
        submitter = Identity("canvas", user, f"anon_{user}")

    late = bool(match["late"])
    if typed := match["typed"]:
        return Origin(submitter, (f"{typed}.html",), late=late, unreadable=TYPED[typed])
    # Canvas numbers a file that is uploaded again, as in hw-1.ipynb.
    filename = re.sub(r"-\d+(?=\.ipynb$)", "", match["file"])
    return Origin(submitter, (filename,), upload=int(match["upload"]), late=late)


def _without_lookalikes(candidates: dict[File, Origin]) -> Origins:
    """Drop the files whose numbers a student has typed, as in ann_2026_03_hw.ipynb."""
    users_by_folder = defaultdict(set)
    names_by_numbers = defaultdict(set)
    folders_by_numbers = defaultdict(set)
    for file, origin in candidates.items():
        folder = file.parts[:-1]
        numbers = (origin.submitter.key, origin.upload)
        users_by_folder[folder].add(origin.submitter.key)
        names_by_numbers[numbers].add(origin.submitter.name)
        folders_by_numbers[numbers].add(folder)

    def is_named_by_canvas(file: File, origin: Origin) -> bool:
        folder = file.parts[:-1]
        numbers = (origin.submitter.key, origin.upload)
        if origin.upload and len(names_by_numbers[numbers]) > 1:
            return False  # Canvas never gives two students the same numbers.
        if not folder or folder[-1].lower() == "submissions" or len(users_by_folder[folder]) > 1:
            return True  # It is where a download would be, and not in one student's folder.
        is_unmistakable = bool(origin.unreadable) or origin.upload >= SMALLEST_SURE_UPLOAD
        return is_unmistakable and len(folders_by_numbers[numbers]) == 1

    return {file: origin for file, origin in candidates.items() if is_named_by_canvas(file, origin)}


class Gradebook(Sheet):
    """Canvas's export. A row under its header says what each assignment is out of."""

    system = "Canvas"
    id_column = "canvas"
    has_own_late_policy = True
    identifying_titles = STUDENT_COLUMNS
    meaning_of_a_blank = "Canvas leaves a blank out of their current score"

    def __init__(self, table: Table, header_index: int) -> None:
        super().__init__(table, header_index)
        self.points_row = self._find_points_row()
        if self.points_row and (mark := DECIMAL_MARK.search(" ".join(self.points_row))):
            self.decimal = mark[1]

    def _find_points_row(self) -> list[str] | None:
        """Return the row "Points Possible", or None if it has been deleted."""
        for row in self.body:
            if any(normalize(cell) == "pointspossible" for cell in row):
                return row
        # In another language, it is known by having numbers and no id. One row may come before it.
        id_index = self.titles.index("id")
        for row in self.body[:2]:
            if not row[id_index].strip() and any(read_number(cell) for cell in row):
                return row
        return None

    def people(self) -> list[tuple[Identity, list[str]]]:
        return [(identity, row) for identity, row in super().people() if row is not self.points_row]

    def columns(self) -> list[Column]:
        columns = []
        for index, heading in enumerate(self.header):
            stated_points = self.points_row[index].strip() if self.points_row else ""
            is_a_total = TOTAL_HEADING.search(heading) or "read only" in stated_points
            if is_a_total or self.titles[index] in STUDENT_COLUMNS:
                continue
            points = read_number(stated_points, self.decimal)
            refusal = ""
            if stated_points and not points:
                refusal = f"is out of {stated_points!r}"
            title = ASSIGNMENT_ID.sub("", heading.strip())
            columns.append(Column(index, title, points, refusal))
        return columns

    def add_column(self, title: str, points: float) -> Column:
        index = len(self.header)
        self._insert_column(index, title)
        if self.points_row:
            self.points_row[index] = self.score(points)
        return Column(index, title, advice="Canvas offers to make a new assignment of it.")


def sheet(table: Table) -> Sheet | None:
    """Return a table as Canvas's gradebook, or None if it is not one."""

    def fits(titles: set[str]) -> bool:
        has_names = "student" in titles or {"lastname", "firstname"} <= titles
        return has_names and "id" in titles and "username" not in titles  # That is Blackboard's.

    header_index = find_header(table, fits)
    if header_index is None:
        return None
    return Gradebook(table, header_index)


def feedback_address(person: Person, attempts: list[Attempt], rows: list[Identity]) -> Address:
    """Return the name under which Canvas's "Re-Upload Submissions" takes a person's feedback.

    Canvas reads the first two numbers in a name as a user, and a file of their latest submission.
    """
    latest = max(without_incidental(attempts), key=lambda attempt: attempt.upload)
    if not latest.upload:
        return Address()
    name = normalize(latest.submitter.name)
    if not latest.submitter.name:
        name = "anon"
    elif not name or name.isdecimal():
        name = "group"  # Canvas would take a number for the user.
    return Address(f"{name}_{latest.submitter.key}_{latest.upload}_feedback.html")


SYSTEM = System("Canvas", origins, sheet, feedback_address)
