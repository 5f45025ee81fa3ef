"""What rosters and LMS files add to the ledger: who is in which group, and Moodle's times."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gptcourse.grading import lms
from gptcourse.grading.facts import Attempt, Identity, Memory
from gptcourse.grading.ledger import Ledger
from gptcourse.grading.lms.moodle import Worksheet
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.names import plain, spoken
from gptcourse.grading.people import People
from gptcourse.grading.roster import listed_in, without_repeats
from gptcourse.grading.settings import Settings
from gptcourse.grading.sheets import read_sheet
from gptcourse.grading.times import read_time
from gptref import CourseError


@dataclass
class ClassList:
    people: list[Identity]
    times: dict[str, str] = field(default_factory=dict)  # By ref, as the file writes them.

    @classmethod
    def of(cls, sheet: Sheet) -> "ClassList":
        people = without_repeats([who for who, _ in sheet.people()])
        return cls(people, sheet.times() if isinstance(sheet, Worksheet) else {})

    @classmethod
    def read(cls, path: Path) -> "ClassList":
        table = read_sheet(path)
        sheet = lms.sheet_in(table)
        # A plain list may have the titles of Canvas or Blackboard, but other ids under them.
        if sheet and (isinstance(sheet, Worksheet) or "sisloginid" in sheet.titles):
            return cls.of(sheet)
        if people := without_repeats(listed_in(table)):
            return cls(people)
        raise CourseError(f"{path} lists nobody under its header row. Is it the right file?")

    def groups(self) -> dict[str, list[Identity]]:
        found = defaultdict(list)
        for who in self.people:
            for group in who.groups:
                found[plain(group)].append(who)
        return found


def remember(memory: Memory, given: ClassList, download: str) -> None:
    """Keep an LMS file's rows, so that no grade hangs on which file a run is given.

    `download` is the id of the one that the file was given with, if any.
    """
    rows = [replace(who, groups=[]) for who in given.people if who.source != "roster"]
    refs = {who.ref for who in rows}
    ids = {(who.source, *each) for who in rows for each in who.ids.items()}

    def is_replaced(who: Identity) -> bool:
        has_their_id = any((who.source, *each) in ids for each in who.ids.items())
        return who.ref in refs or (has_their_id and who.source != "moodle-sheet")

    memory.listed = [who for who in memory.listed if not is_replaced(who)] + rows
    for row, text in given.times.items():
        if time := read_time(text):
            given_with = memory.times.setdefault(row, {}).setdefault(time, [])
            given_with += {download} - {"", *given_with}


def bind_groups(
    ledger: Ledger,
    lists: list[ClassList],
    people: People,
    settings: Settings,
    is_meant: Callable[[Attempt], bool],
) -> list[str]:
    """Record each group's members with its hand-in, since next month's groups may be others.

    The first list that has a group counts. Members change only for hand-ins that this run is
    meant for. Returns the groups whose members differ from the list's, and were left.
    """
    groups = {name: members for each in reversed(lists) for name, members in each.groups().items()}
    rows = [who for each in lists for who in each.people]
    taken = {spoken(who.name) for who in rows} | {plain(who.ids.get("login", "")) for who in rows}
    differing = set()
    for record in ledger.records.values():
        is_changed = False
        for attempt in record.attempts:
            who = attempt.sender
            name = _group_named(who.name or who.label, groups)
            is_named_for_it = name in groups and name not in taken
            if not is_named_for_it:
                name = _senders_group(attempt, lists, people, settings)
            if not name:
                continue
            members = [replace(member, sheet="", groups=[]) for member in groups.get(name, [])]
            if {m.ref for m in members} == {m.ref for m in attempt.members}:
                continue
            if attempt.members and not is_meant(attempt):
                now = {people.by_ref.get(member.ref) for member in members}
                if now != set(people.credited_with(attempt)):
                    differing.add(f"{who.name or who.label} ({attempt.chapter})")
                continue
            attempt.members, attempt.group, is_changed = members, name, True
            attempt.is_a_members = not is_named_for_it
        if is_changed:
            ledger.save(record)
    return sorted(differing)


def _group_named(sender: str, groups: dict[str, list[Identity]]) -> str:
    """Some systems put a member's name after the group's."""
    for dash in re.finditer(" ?- ?", sender):
        group, member = plain(sender[: dash.start()]), spoken(sender[dash.end() :])
        if any(spoken(who.name) == member or dash[0] == " - " for who in groups.get(group, [])):
            return group
    return plain(sender)


def _senders_group(
    attempt: Attempt, lists: list[ClassList], people: People, settings: Settings
) -> str:
    """Where an assignment is declared to be done in groups, the one group that its sender is in."""
    person = people.by_ref.get(attempt.sender.ref)
    if not person or not settings.assignment_of(attempt.chapter).groups:
        return ""
    for each in lists:
        names = {plain(g) for who in each.people if people.of(who) is person for g in who.groups}
        if names:
            return names.pop() if len(names) == 1 else ""
    return ""
