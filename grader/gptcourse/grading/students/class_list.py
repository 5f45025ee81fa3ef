"""What rosters and LMS files add to the ledger: their people and groups, and Moodle's times."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from gptcourse.grading.common.names import normalize
from gptcourse.grading.common.times import read_time
from gptcourse.grading.ledger.records import CourseState, Identity


@dataclass
class ClassList:
    people: list[Identity]
    times: dict[str, str] = field(default_factory=dict)  # By ref, as the file writes them.
    statuses: dict[str, str] = field(default_factory=dict)  # By ref, where one needs a look.

    def groups(self) -> dict[str, list[Identity]]:
        found = defaultdict(list)
        for who in self.people:
            for group in who.groups:
                found[normalize(group)].append(who)
        return found


def remember(state: CourseState, given: ClassList, download: str) -> None:
    """Keep an LMS file's rows, so that no grade hangs on which file a run is given.

    `download` is the id of the one that the file was given with, if any.
    """
    rows = [replace(who, groups=[]) for who in given.people if who.source != "roster"]
    refs = {who.ref for who in rows}
    ids = {(who.source, *each) for who in rows for each in who.ids.items()}

    def is_replaced(who: Identity) -> bool:
        has_their_id = any((who.source, *each) in ids for each in who.ids.items())
        return who.ref in refs or (has_their_id and who.source != "moodle-sheet")

    state.lms_rows = [who for who in state.lms_rows if not is_replaced(who)] + rows
    others = {ref: status for ref, status in state.worksheet_statuses.items() if ref not in refs}
    state.worksheet_statuses = others | given.statuses
    for row, text in given.times.items():
        if time := read_time(text):
            given_with = state.worksheet_times.setdefault(row, {}).setdefault(time, [])
            given_with += {download} - {"", *given_with}
