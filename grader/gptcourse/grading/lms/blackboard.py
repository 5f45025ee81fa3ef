"""Blackboard. A file is title_username_attempt_time_file, with `attempt` in the site's language."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime

from gptcourse.files import decoded
from gptcourse.grading.common.csv_files import Table, read_number
from gptcourse.grading.common.names import normalize, normalize_id
from gptcourse.grading.config import line_to_add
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
from gptcourse.notebook.archives import File, Unreadable

NAME = re.compile(r"(?P<who>.+?_.+?)_[^_\d]+_(?P<time>\d{4}(?:-\d\d){5})_?(?P<file>.*)")
RECEIPT = re.compile(r"[^:\n]*: *(?P<name>.*) \((?P<user>[^()\n]+)\)")
HEADING = re.compile(r"(?P<title>.*?)\s*(?:\[(?P<about>[^\[\]]*:[^\[\]]*)\])?\s*(?:\|\s*\d+)?")
POINTS = re.compile(r".*: *(?P<calculated>\D*?)(?P<points>\d[\d.,\s]*?)\s*(?P<shown>[^\d.,\s].*)?")
STUDENT_COLUMNS = {"lastname", "firstname", "username", "studentid", "lastaccess", "availability"}
# A graded cell for which another attempt is waiting, or is under way.
WITH_A_NEW_ATTEMPT = re.compile(
    r"(?:Needs Grading|Needs Marking|In Progress)\s*\((?P<grade>.*)\)", re.IGNORECASE
)
AS_TEXT = (
    "Blackboard makes such a column text, worth no points. Edit it there: set its display to "
    "Score, and its points to {:g}."
)


def submitter(user: str, name: str = "") -> Identity:
    return Identity("blackboard", user.casefold(), user, name, {"login": normalize_id(user)})


def origins(files: list[File], known: Known) -> Origins:
    matched = {}
    for file in files:
        with suppress(ValueError):
            if found := first_match(NAME, file):
                time = datetime.strptime(found[0]["time"], "%Y-%m-%d-%H-%M-%S").isoformat()
                matched[file] = *found, time
    receipts = {
        match["who"]: _receipt(file, match["who"])
        for file, (match, inside, _) in matched.items()
        if inside == (".txt",)
    }
    named = {who: receipt for who, receipt in receipts.items() if receipt}
    stems = {match["who"] for match, _, _ in matched.values()}
    titles = _known_titles(known) | {who[: -len(user.label) - 1] for who, user in named.items()}
    logins = known.names_by_id("login").keys()
    shared = _shared_title(stems - named.keys(), titles, set(logins))
    with_files = {(m["who"], time) for m, inside, time in matched.values() if inside != (".txt",)}
    result: Origins = {}
    for file, (match, inside, time) in matched.items():
        who = match["who"]
        readings = [named[who].label] if who in named else _users(who, titles, shared, set(logins))
        origin = Origin(named.get(who) or submitter(readings[0]), inside, time)
        if len(readings) > 1:
            origin.is_guessed = True
            fix = line_to_add("same", readings[0], f'"{readings[1]}"')
            origin.flags.append(
                Flag(
                    f"the username in {who} may be {' or '.join(readings[:3])}",
                    f"grade it again with --roster, or if it is {readings[1]}, {fix}",
                    holds_grade=sum(normalize_id(user) in logins for user in readings) > 1,
                )
            )
        if inside == (".txt",):
            origin.unreadable = "it is a receipt, of an attempt that has no file"
        result[file] = "a receipt" if origin.unreadable and (who, time) in with_files else origin
    return result


def _receipt(file: File, who: str) -> Identity | None:
    """A receipt begins `Name: Jane Doe (jdoe)`."""
    with suppress(Unreadable):
        match = RECEIPT.match(decoded(file.read()[:2000]))
        if match and who.endswith(f"_{match['user']}"):
            return submitter(match["user"], match["name"])
    return None


def _known_titles(known: Known) -> set[str]:
    titles = set(known.titles)
    for who, file in known.files:
        if who.source == "blackboard" and (match := NAME.fullmatch(file.rpartition("/")[2])):
            titles.add(match["who"].removesuffix(f"_{who.label}"))
    return titles


def _splits(who: str) -> list[tuple[str, str]]:
    """Each title and username that a name could be. Both may hold `_`; a username has no space."""
    found = [(who[:i], who[i + 1 :]) for i, letter in enumerate(who) if letter == "_"]
    return [(title, user) for title, user in found if user and " " not in user] or found[-1:]


def _shared_title(stems: set[str], titles: set[str], logins: set[str]) -> str:
    """The title that all the names begin with. Empty if one name alone leaves it open."""
    counts = Counter(title for who in stems for title, _ in _splits(who))
    common = [title for title, count in counts.items() if count == len(stems) > 1]

    def evidence(title: str) -> tuple[bool, int, bool, int]:
        listed = sum(normalize_id(who[len(title) + 1 :]) in logins for who in stems)
        is_an_initial = re.search(r"_[^\W\d]$", title)  # As in HW2_j_smith and HW2_j_jones.
        return title in titles, listed, not is_an_initial, len(title)

    return max(common, key=evidence, default="")


def _users(who: str, titles: set[str], shared: str, logins: set[str]) -> list[str]:
    """The usernames that the evidence leaves, the likeliest first."""
    splits = _splits(who)
    if titled := [user for title, user in splits if title in titles or title == shared]:
        return titled[-1:]
    users = [user for _, user in splits]
    unnumbered = [user for user in users if not re.match(r"\d{1,2}_", user)]
    return [user for user in users if normalize_id(user) in logins] or unnumbered or users


class Download(Sheet):
    system = "Blackboard"
    blanks = ("", "-", "--", "needs grading", "needs marking", "in progress")
    identifying_titles = STUDENT_COLUMNS
    meaning_of_a_blank = "Blackboard leaves a blank out of a running total"

    def __init__(self, table: Table, top: int) -> None:
        super().__init__(table, top)
        if "username" not in self.titles:  # In any language, they come in this order.
            self.titles[:3] = "lastname", "firstname", "username"

    def value_in(self, cell: str) -> float | None:
        match = WITH_A_NEW_ATTEMPT.fullmatch(cell)
        return super().value_in(match["grade"] if match else cell)

    def columns(self) -> list[Column]:
        found = []
        for index, heading in enumerate(self.header):
            match = HEADING.fullmatch(heading.strip())
            stated = POINTS.fullmatch(match["about"] or "") if match else None
            if (
                not match
                or self.titles[index] in STUDENT_COLUMNS
                or stated
                and stated["calculated"]
            ):
                continue
            points, shown = (_points(stated["points"]), stated["shown"]) if stated else (None, "")
            refusal = advice = ""
            if normalize(shown or "") in ("percentage", "letter", "completeincomplete"):
                refusal = f"is shown as {shown}, not as Score"
            elif points == 0:
                points, advice = None, "It is worth no points in Blackboard: give it some there."
            found.append(Column(index, match["title"], points, refusal, advice))
        return found

    def add_column(self, title: str, points: float) -> Column:
        index = len(self.header)
        self._insert(index, title)
        return Column(index, title, advice=AS_TEXT.format(points))


def _points(text: str) -> float | None:
    """A heading has no trailing zeros after its point, so 1.000 is a thousand, as 1,000 is."""
    return read_number(text, "," if re.fullmatch(r"\d+\.\d\d0", text) else ".")


def sheet(table: Table) -> Sheet | None:
    top = header_row(table, lambda titles: "username" in titles)
    if top is None:
        numbered = (
            any(re.search(r"\]\s*\|\d+\s*$", c) for c in row[3:]) for row in table.rows[:20]
        )
        top = next((i for i, fits in enumerate(numbered) if fits), None)
    return None if top is None else Download(table, top)


SYSTEM = System("Blackboard", origins, sheet)
