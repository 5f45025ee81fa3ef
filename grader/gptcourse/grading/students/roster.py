"""Reading people out of a spreadsheet's rows. All column titles here are normalized."""

from gptcourse.grading.common.csv_files import MOST_ROWS_TO_HEADER, Table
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
FIRST_NAME_COLUMNS = ["firstname", "givenname", "first"]
LAST_NAME_COLUMNS = ["lastname", "surname", "familyname", "last"]
LABEL_COLUMNS = ["username", "login", "student"]
GROUP_COLUMNS = ["group", "groupname", "team", "gruppe", "groupe", "grupo", "gruppo", "groep"]
# What stands in place of a name in the rows that an LMS or an instructor adds.
NOT_PEOPLE = {"pointspossible", "studenttest", "teststudent", "total", "totals", "average"}


def listed_in(table: Table) -> list[Identity]:
    """Return the people in a plain roster, which is any class list that is not an LMS's."""
    header_index = _find_header(table)
    titles = [normalize(cell) for cell in table.rows[header_index]]
    people = []
    for row in table.rows[header_index + 1 :]:
        if len(titles) == 1:
            row = [", ".join(row)]  # Without quotes, "Doe, Jane" has been read as two cells.
        if identity := row_identity("roster", titles, row):
            people.append(identity)
    return people


def _find_header(table: Table) -> int:
    """Return the index of the row near the top that has the most titles of names and ids."""
    known_titles = {*NAME_COLUMNS, *FIRST_NAME_COLUMNS, *LAST_NAME_COLUMNS}
    for titles in ID_COLUMNS.values():
        known_titles.update(titles)
    counts = [
        len(known_titles.intersection(normalize(cell) for cell in row))
        for row in table.rows[:MOST_ROWS_TO_HEADER]
    ]
    if not any(counts):
        raise CourseError(
            f"{table.path} has no column that names the students. Give it a header row with "
            "one of: student, name, id, username, email."
        )
    return counts.index(max(counts))


def row_identity(
    source: str, titles: list[str], row: list[str], id_column: str = ""
) -> Identity | None:
    """Return the person in a row, or None if it is a total, a repeated header or the like.

    `id_column` is the kind of id under the title "ID", where the LMS is known to put its own there.
    """
    cells = {title: " ".join(cell.split()) for title, cell in zip(titles, row, strict=False)}
    name = _read_name(cells)
    written_ids = _read_ids(cells, id_column)
    ids = {kind: normalize_id(value) for kind, value in written_ids.items() if normalize(value)}
    label = _first_value(cells, LABEL_COLUMNS).lstrip("#")
    if not label:
        label = next(iter(written_ids.values()), name)

    is_empty = not ids and not normalize(name)
    is_header = [normalize(cell) for cell in row] == titles[: len(row)]
    if is_empty or is_header or normalize(name or label) in NOT_PEOPLE:
        return None

    if normalize_id(label).isdecimal():
        label = label.partition(".")[0]  # A spreadsheet has turned 123 into 123.0.
    if ids:
        first_kind = next(iter(ids))
        key = f"{first_kind} {ids[first_kind]}"
    else:
        key = normalize(name)
    group = _first_value(cells, GROUP_COLUMNS)
    return Identity(source, key, label, name, ids, groups=[group] if group else [], sheet=source)


def _first_value(cells: dict[str, str], titles: list[str]) -> str:
    """Return the first cell under one of these titles that is not empty, or ""."""
    for title in titles:
        if cells.get(title):
            return cells[title]
    return ""


def _read_name(cells: dict[str, str]) -> str:
    if full_name := _first_value(cells, NAME_COLUMNS):
        return full_name
    first_name = _first_value(cells, FIRST_NAME_COLUMNS)
    last_name = _first_value(cells, LAST_NAME_COLUMNS)
    return f"{first_name} {last_name}".strip()


def _read_ids(cells: dict[str, str], id_column: str) -> dict[str, str]:
    """Return a row's ids by their kind, as they are written. The first will be the row's key."""
    columns = ID_COLUMNS
    if id_column:
        columns = {id_column: ["id"]} | ID_COLUMNS
        del columns["any"]

    ids = {}
    for kind, titles in columns.items():
        if value := _first_value(cells, titles):
            ids[kind] = value.lstrip("#")  # Brightspace puts that before every id.
    # A roster may have both "Student ID" and "ID", and a download may go by either.
    if not id_column and cells.get("id") and cells["id"] != ids["any"]:
        ids["other"] = cells["id"]
    return ids


def without_repeats(rows: list[Identity]) -> list[Identity]:
    """Return one row for each person, with all their groups.

    Somebody in two sections or groups is listed twice. Two names under one id stay two people.
    """
    first_rows: dict[str, Identity] = {}
    for row in rows:
        if row.ref in first_rows and normalize(first_rows[row.ref].name) != normalize(row.name):
            row.key += f" {normalize(row.name)}"
        first = first_rows.setdefault(row.ref, row)
        first.groups += [group for group in row.groups if group not in first.groups]
    return list(first_rows.values())
