"""Reading people out of a spreadsheet's rows."""

from gptcourse.grading.common.csv_files import Table
from gptcourse.grading.common.names import normalize, normalize_id
from gptcourse.grading.ledger.records import Identity
from gptref import CourseError

# The titles under which each kind of id is found. "any" is an id whose kind is not known.
ID_COLUMNS = {
    "login": ["username", "login", "sisloginid", "netid", "loginid"],
    "any": ["studentid", "userid", "id", "identifier"],
    "number": ["idnumber", "sisuserid", "orgdefinedid", "sid", "studentnumber"],
    "email": ["email", "emailaddress"],
}
NAME_COLUMNS = ["student", "name", "fullname", "studentname"]
FIRST, LAST = ["firstname", "givenname", "first"], ["lastname", "surname", "familyname", "last"]
GROUP_COLUMNS = ["group", "groupname", "team", "gruppe", "groupe", "grupo", "gruppo", "groep"]
NOT_PEOPLE = {"pointspossible", "studenttest", "teststudent", "total", "totals", "average"}


def row_identity(
    source: str, titles: list[str], row: list[str], id_column: str = ""
) -> Identity | None:
    """The person in a row, if there is one. `id_column` is the kind of id under the title ID."""
    cells = dict(zip(titles, (" ".join(cell.split()) for cell in row), strict=False))

    def first(columns: list[str]) -> str:
        return next((cells[column] for column in columns if cells.get(column)), "")

    name = first(NAME_COLUMNS) or f"{first(FIRST)} {first(LAST)}".strip()
    columns = {id_column: ["id"]} | ID_COLUMNS | {"any": []} if id_column else ID_COLUMNS
    written = {kind: first(each).lstrip("#") for kind, each in columns.items() if first(each)}
    if not id_column and first(["id"]) and first(["id"]) != written["any"]:
        written["other"] = first(["id"])
    ids = {kind: normalize_id(value) for kind, value in written.items() if normalize(value)}
    label = first(["username", "login", "student"]).lstrip("#") or next(
        iter(written.values()), name
    )
    is_header = list(map(normalize, row)) == titles[: len(row)]
    if not (ids or normalize(name)) or is_header or normalize(name or label) in NOT_PEOPLE:
        return None
    if normalize_id(label).isdecimal():
        label = label.partition(".")[0]
    key = next((f"{kind} {value}" for kind, value in ids.items()), normalize(name))
    return Identity(
        source, key, label, name, ids, list(filter(None, [first(GROUP_COLUMNS)])), source
    )


def listed_in(table: Table) -> list[Identity]:
    """The people in a class list that is no LMS's."""
    known = {*NAME_COLUMNS, *FIRST, *LAST, *(t for titles in ID_COLUMNS.values() for t in titles)}
    counts = [len(known & set(map(normalize, row))) for row in table.rows[:20]]
    if not any(counts):
        raise CourseError(
            f"{table.path} has no column that names the students. Give it a header row with "
            "one of: student, name, id, username, email."
        )
    top = counts.index(max(counts))
    titles = list(map(normalize, table.rows[top]))
    # Unquoted, "Last, First" in a one-column list looks like two cells.
    body = [[", ".join(row)] if len(titles) == 1 else row for row in table.rows[top + 1 :]]
    return list(filter(None, (row_identity("roster", titles, row) for row in body)))


def without_repeats(people: list[Identity]) -> list[Identity]:
    """Somebody in two sections or groups is listed twice. Two names under one id stay two."""
    found: dict[str, Identity] = {}
    for who in people:
        if who.ref in found and normalize(found[who.ref].name) != normalize(who.name):
            who.key += f" {normalize(who.name)}"
        first = found.setdefault(who.ref, who)
        first.groups += [group for group in who.groups if group not in first.groups]
    return list(found.values())
