"""A class list, from a roster or from an LMS's file, and what the ledger keeps of it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from gptcourse.grading.common.names import normalize
from gptcourse.grading.common.times import read_time
from gptcourse.grading.ledger.records import CourseState, Identity


@dataclass
class ClassList:
    """The people in one spreadsheet. Only a Moodle worksheet has times and statuses."""

    people: list[Identity]
    times: dict[str, str] = field(default_factory=dict)  # By ref, as the file writes them.
    statuses: dict[str, str] = field(default_factory=dict)  # By ref, where one needs a look.

    def groups(self) -> dict[str, list[Identity]]:
        """Return the members of each group, by the group's normalized name."""
        groups = defaultdict(list)
        for row in self.people:
            for group in row.groups:
                groups[normalize(group)].append(row)
        return groups


def store_class_list(state: CourseState, class_list: ClassList, download_id: str) -> None:
    """Copy an LMS file's rows, statuses and times into the course's state.

    That way no grade depends on which file a later run is given. A plain roster adds nothing, since
    its whole file is kept. `download_id` is that of the download that came with the file, or "".
    """
    rows = [replace(row, groups=[]) for row in class_list.people if row.source != "roster"]
    state.lms_rows = _rows_not_replaced(state.lms_rows, rows) + rows

    for row in rows:
        state.worksheet_statuses.pop(row.ref, None)
    state.worksheet_statuses |= class_list.statuses

    for ref, text in class_list.times.items():
        if time := read_time(text):
            download_ids = state.worksheet_times.setdefault(ref, {}).setdefault(time, [])
            if download_id and download_id not in download_ids:
                download_ids.append(download_id)


def _rows_not_replaced(old_rows: list[Identity], new_rows: list[Identity]) -> list[Identity]:
    """Return the old rows of students for whom the same LMS's new file has no row."""
    new_refs = {row.ref for row in new_rows}
    new_ids: set[tuple[str, str, str]] = set()
    for row in new_rows:
        # Moodle has a worksheet for each assignment, and a student's row in each one is needed.
        if row.source != "moodle-sheet":
            new_ids |= _ids_with_source(row)
    return [
        row
        for row in old_rows
        if row.ref not in new_refs and new_ids.isdisjoint(_ids_with_source(row))
    ]


def _ids_with_source(row: Identity) -> set[tuple[str, str, str]]:
    return {(row.source, kind, value) for kind, value in row.ids.items()}
