"""Moodle. Names follow mod/assign/classes/downloader.php, and the worksheet gradingtable.php.

A participant's id belongs to one assignment. A group's hand-in has the group's id in its place.
"""

import re
import unicodedata

from gptcourse.grading.common.csv_files import Table, read_number
from gptcourse.grading.common.names import normalize, normalize_id
from gptcourse.grading.ledger.records import Attempt, Identity
from gptcourse.grading.lms import moodle_words
from gptcourse.grading.lms.system import (
    Address,
    Column,
    Known,
    Origin,
    Origins,
    Sheet,
    System,
    first_match,
    set_as_such,
)
from gptcourse.grading.students.people import Person
from gptcourse.grading.students.roster import row_identity
from gptcourse.hashing import digest
from gptcourse.notebook.archives import File
from gptref import CourseError

NAME = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<file>.*)")
PARTICIPANT = re.compile(r"\s*(\D{2,}?)\s*(\d+)\s*")

# A feedback file counts as a change to the grade, and a worksheet may not undo a later change.
UPLOAD_ORDER = "Upload the grades before the feedback zip, or Moodle skips them as out of date."
GROUP_VERSIONS = "A group's page is under the group's id, which needs Moodle 4.1.5, 4.2.2 or later."


def submitter(name: str, participant: str) -> Identity:
    name = unicodedata.normalize("NFC", name)
    key = f"{participant} {normalize(name)}"
    return Identity("moodle", key, name, name, {"participant": participant})


def origins(files: list[File], known: Known) -> Origins:
    found: Origins = {}
    for file in files:
        if matched := first_match(NAME, file):
            match, inside = matched
            found[file] = Origin(submitter(match["name"], match["id"] or ""), inside)
    return found


class Worksheet(Sheet):
    """Its titles are in the site's language, so where they are not English, values tell."""

    system = "Moodle"
    is_one_assignment = True
    takes_extra_credit = False
    meaning_of_a_blank = "Moodle leaves a blank out of their total if it excludes empty grades"
    upload_advice = UPLOAD_ORDER

    def __init__(self, table: Table, top: int, identifier: int) -> None:
        super().__init__(table, top)
        self.identifier = identifier
        self.students = [row for row in self.body if PARTICIPANT.fullmatch(row[identifier])]
        self.maximum = self._titled("maximumgrade", "scale") or self._constant_column()
        self.grade = self._titled("grade") or (self.maximum or 1) - 1
        if self.maximum and (mark := re.search("[.,]", self.students[0][self.maximum])):
            self.decimal = mark[0]
        self.can_be_changed = self._titled("gradecanbechanged") or self._yes_or_no_column()

    def _titled(self, *titles: str) -> int | None:
        return next((i for i, title in enumerate(self.titles) if title in titles), None)

    def _values(self, column: int) -> set[str]:
        return {row[column].strip() for row in self.students}

    def _constant_column(self) -> int | None:
        """The maximum grade, or a scale, which is listed an item to a line."""
        for column in range(len(self.header) - 1, 1, -1):
            value, *others = self._values(column)
            if not others and (read_number(value) or "\n" in value):
                return column
        return None

    def _yes_or_no_column(self) -> int | None:
        """Where "Grade can be changed" is, in another language.

        It follows the maximum grade and any marking workflow's state, and comes before the times.
        """
        if not self.maximum or "identifier" in self.titles:
            return None
        last = None
        for column in range(self.maximum + 1, len(self.header))[:2]:
            values = self._values(column)
            if any(normalize(value) in moodle_words.YES + moodle_words.NO for value in values):
                return column
            if values <= {"", "-"} or any(map(moodle_words.TIME_OF_DAY.search, values)):
                break
            last = column
        return last

    def people(self) -> list[tuple[Identity, list[str]]]:
        titles = list(self.titles)
        titles[self.identifier] = ""
        if "identifier" not in self.titles:
            named = [i for i in range(1, self.grade) if any("@" in v for v in self._values(i))]
            titles[1] = "fullname" if self.grade > 2 else ""  # Blind marking leaves it out.
            for column in named[:1]:
                titles[column] = "email"
        found = []
        for row in self.students:
            match = PARTICIPANT.fullmatch(row[self.identifier])
            assert match
            who = row_identity("moodle-sheet", titles, row) or Identity("moodle-sheet", "", "")
            who.ids["participant"], who.ids["anonym"] = normalize_id(match[2]), normalize(match[1])
            who.key = f"{who.ids['participant']} {normalize(who.name)}"
            who.label = who.name or who.label or f"{match[1]} {match[2]}"
            found.append((who, row))
        sheet = digest(sorted(who.key for who, _ in found))
        for who, _ in found:
            who.sheet = sheet
        return found

    def times(self) -> dict[str, str]:
        """When each participant last changed their submission, as the worksheet writes it."""
        after = range((self.maximum or 0) + 1, len(self.header))
        dated = [i for i in after if any(re.search(r"\d:\d\d", v) for v in self._values(i))]
        column = self._titled("lastmodifiedsubmission")
        if column is None and "identifier" not in self.titles and dated:
            column = dated[0]
        return {who.ref: row[column].strip() for who, row in self.people() if column is not None}

    def statuses(self) -> dict[str, str]:
        """The rows whose submission is out of the ordinary, by their ref.

        Each is "draft" (which includes reopened), "extension", "draft and extension", or "unknown"
        if its words cannot be read. Submitted rows and rows with no submission are left out.
        """
        column = self._status_column()
        if column is None and "identifier" in self.titles:
            return {}  # The titles are English, so the column has been deleted.
        times = self.times()
        found = {}
        for who, row in self.people():
            if column is None:
                status = "unknown"
            elif row[column].strip():
                status = moodle_words.read_status(row[column])
            else:
                continue
            # In any language, a row with no submission has a dash in place of its time.
            if status == "unknown" and times.get(who.ref) == "-":
                continue
            if status:
                found[who.ref] = status
        return found

    def _status_column(self) -> int | None:
        titled = self._titled("status")
        if titled is not None:
            return titled
        # A name or a group may begin like a status, so the column with the most statuses wins.
        counts = {
            column: sum(moodle_words.is_a_known_status(row[column]) for row in self.students)
            for column in range(self.grade)
        }
        if not any(counts.values()):
            return None
        return max(counts, key=counts.__getitem__)

    def columns(self) -> list[Column]:
        assert self.maximum
        values = self._values(self.maximum)
        stated = self.students[0][self.maximum].strip()
        if self.titles[self.maximum] == "scale" or "\n" in stated:
            items = ", ".join(stated.splitlines())
            raise CourseError(
                f"{self.path} is graded on a scale ({items}), and points cannot go into one. In "
                "the assignment's settings choose Grade > Type > Point, and download it again."
            )
        points = {read_number(value, self.decimal) for value in values}
        refusal = (
            ""
            if len(points) == 1 and all(points)
            else f"is out of {' and '.join(map(repr, sorted(values)[:3]))}"
        )
        return [Column(self.grade, self.header[self.grade], points.pop(), refusal)]

    def refusal(self, row: list[str]) -> str:
        if self.can_be_changed is None:
            return ""
        answer = row[self.can_be_changed].strip()
        if normalize(answer) in moodle_words.YES:
            return ""
        if normalize(answer) in moodle_words.NO:
            return "Moodle has locked this grade, or it is overridden in its gradebook"
        return (
            f"{answer!r}, under {self.header[self.can_be_changed]!r}, may mean that the grade is "
            "locked. Set your language in Moodle to English, and download the worksheet again"
        )


def sheet(table: Table) -> Sheet | None:
    for top, (header, first) in enumerate(zip(table.rows[:20], table.rows[1:], strict=False)):
        titles = list(map(normalize, header))
        column = titles.index("identifier") if "identifier" in titles else 0
        is_another = "identifier" not in titles and (
            {"student", "lastname", "orgdefinedid", "endoflineindicator"} & set(titles)
            or any("]" in title for title in header)
        )
        if sum(map(bool, titles)) < 3 or is_another:
            continue
        below = table.rows[top + 1 :] if "identifier" in titles else [first]
        has_participants = any(
            PARTICIPANT.fullmatch("".join(row[column : column + 1])) for row in below
        )
        if has_participants and not PARTICIPANT.fullmatch(header[column]):
            worksheet = Worksheet(table, top, column)
            return worksheet if worksheet.maximum else None
    return None


def feedback_address(person: Person, attempts: list[Attempt], rows: list[Identity]) -> Address:
    """Moodle goes by the number in a name alone, as in feedback/file/importziplib.php.

    Where students submit in groups, it takes that for a group's id. Releases before 4.1.5 and
    4.2.2 take it for a participant's id all the same.
    """
    latest = max(set_as_such(attempts), key=lambda attempt: attempt.first_seen)
    own_id = latest.submitter.ids["participant"]
    name = person.name or person.label
    if not latest.members:
        is_listed = any(who.sheet for who in person.identities)
        objection = "" if is_listed else "they are on no worksheet or roster, and may be a group"
        return Address(_feedback_path(name, own_id), objection)
    if latest.is_in_a_members_name and latest.submitter.ref in person.refs:
        return Address(_feedback_path(name, own_id))
    if not latest.is_in_a_members_name and normalize(latest.submitter.name) == latest.group:
        path = _feedback_path(latest.submitter.name, own_id)
        return Address(path, _objection_to_group_id(person, latest, rows), GROUP_VERSIONS)
    # The folder has one member's id, as in "Pair A-Ann Doe_11", so this Moodle wants members' ids.
    ids = [who.ids.get("participant", "") for who in latest.members if who.ref in person.refs]
    return Address(_feedback_path(name, ids[0] if ids else ""))


def _feedback_path(name: str, moodle_id: str) -> str:
    if not moodle_id:
        return ""
    name = re.sub(r"[_/\\]|^[.~]", " ", name).strip()
    return f"{name}_{moodle_id}_assignsubmission_file_/feedback.html"


def _objection_to_group_id(person: Person, attempt: Attempt, rows: list[Identity]) -> str:
    """Nothing says which release a site runs, so the id must be harmless as a participant's too."""
    members = {who.ref for who in attempt.members}
    rows = [who for who in rows if who.source == "moodle-sheet"]
    worksheets = {who.sheet for who in rows if who.ref in members}
    if not worksheets:  # The group is from a roster, so any of their worksheets may be this one.
        worksheets = {who.sheet for who in rows if who.ref in person.refs}
    if not worksheets:
        return "their group's id cannot be checked until you give the worksheet"
    for who in rows:
        has_the_id = who.ids["participant"] == attempt.submitter.ids["participant"]
        if has_the_id and who.sheet in worksheets and who.ref not in members:
            return "their group's id is also another student's, so attach their page by hand"
    return ""


SYSTEM = System("Moodle", origins, sheet, feedback_address, UPLOAD_ORDER)
