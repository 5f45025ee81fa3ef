"""Deciding which group each submission belongs to, and so who is credited with it.

Groups change during a term, and a class list only knows today's. So each assignment keeps the
groups that it was first graded with, and they are replaced only when the instructor asks for that
with --regroup.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from gptcourse.grading.common.names import normalize, normalize_name
from gptcourse.grading.config import Assignment, Settings, toml_string
from gptcourse.grading.ledger.records import Attempt, CourseState, Identity
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People, Person
from gptref import CourseError

Groups = dict[str, list[Identity]]  # The members of each group, by its normalized name.


@dataclass
class GroupChanges:
    """What the caller of `Grouping.assign` has to save, and to tell the instructor.

    Save `groups_by_chapter` in the course's state before saving the attempts. Otherwise a run that
    is killed in between could leave one assignment with two sets of groups.
    """

    groups_by_chapter: dict[str, Groups] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)  # Already changed in memory.
    summary: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def groups_in(lists: list[ClassList]) -> Groups:
    """Return the groups in some class lists. Of two with one name, the first list's counts."""
    groups: Groups = {}
    for class_list in lists:
        for name, members in class_list.groups().items():
            groups.setdefault(name, [replace(member, sheet="", groups=[]) for member in members])
    return groups


def require_groups(lists: list[ClassList], assignment: Assignment | None) -> None:
    """Refuse --regroup unless it comes with an assignment, and with a list that has groups."""
    if assignment is None:
        raise CourseError("Say whose groups --regroup is to replace, with --assignment.")
    if not groups_in(lists):
        raise CourseError("--regroup needs a list with a `group` column. Give it with --roster.")


class Grouping:
    """Gives submissions their groups, an assignment at a time. It writes nothing to disk."""

    def __init__(
        self,
        attempts: list[Attempt],
        state: CourseState,
        settings: Settings,
        lists: list[ClassList],
    ) -> None:
        self.attempts = attempts
        self.stored_groups = state.groups
        self.listed_groups = groups_in(lists)

        rows = [row for class_list in reversed(lists) for row in class_list.people]
        stored_members: list[Identity] = []
        for groups in state.groups.values():
            for members in groups.values():
                stored_members += members
        self.people = People(attempts, [*rows, *state.lms_rows, *stored_members], settings)

        self.student_names = {normalize_name(row.name) for row in rows}
        self.student_names |= {normalize(row.ids.get("login", "")) for row in rows}

    def assign(
        self, assignment: Assignment, *, is_certain: bool, is_a_list_given: bool, regroup: bool
    ) -> GroupChanges:
        """Set the group and the members of each of an assignment's attempts.

        `is_certain` says that this run is about this assignment in particular. `is_a_list_given`
        says that a class list came with this command, and is not only kept from an earlier one.
        """
        changes = GroupChanges()
        attempts = [attempt for attempt in self.attempts if attempt.chapter in assignment.chapters]
        # A blank copy may only have come along with an earlier week's work, so it settles nothing.
        worked = [attempt for attempt in attempts if not _is_blank(attempt)]

        groups = self._find_stored_groups(assignment) or self._recover_groups(worked)
        takes_listed_groups = regroup or not groups
        if takes_listed_groups:
            groups = self.listed_groups
        elif is_certain:
            groups = self._add_listed_rows(groups)
        if not groups:
            return changes

        if worked:
            changes.groups_by_chapter = dict.fromkeys(assignment.chapters, groups)
        self._set_members(attempts, groups, assignment, changes)

        name = toml_string(assignment.name)
        is_group_work = assignment.groups or any(attempt.group for attempt in attempts)
        if is_group_work and takes_listed_groups and worked:
            changes.summary.append(
                f"Took the groups for {name} from your class list, {len(groups)} in all. It keeps "
                "these groups, even if a later list has others."
            )
        names_a_listed_group = any(
            _find_named_group(attempt.submitter, self.listed_groups) for attempt in attempts
        )
        may_be_group_work = is_group_work or names_a_listed_group
        if may_be_group_work and (is_certain or is_a_list_given) and self._list_differs(groups):
            changes.warnings.append(
                f"{name} keeps the groups that it was first graded with, and your class list "
                "now has others. If those are right for it, run `grade` again with "
                f"`--assignment {name} --regroup`."
            )
        return changes

    def _find_stored_groups(self, assignment: Assignment) -> Groups:
        """Return the groups that the course keeps for an assignment, if it keeps any."""
        for chapter in assignment.chapters:
            if chapter in self.stored_groups:
                return self.stored_groups[chapter]
        return {}

    def _recover_groups(self, attempts: list[Attempt]) -> Groups:
        """Return each group as its first attempt has it. Courses of format 2 stored no more."""
        recovered: Groups = {}
        for attempt in sorted(attempts, key=lambda attempt: attempt.first_seen):
            if attempt.group and attempt.members:
                recovered.setdefault(attempt.group, attempt.members)
        if recovered and all(self._is_as_listed(name, recovered[name]) for name in recovered):
            # Then the list can be trusted for the groups that have yet to hand in, too.
            return self.listed_groups | recovered
        return recovered

    def _add_listed_rows(self, groups: Groups) -> Groups:
        """Return the groups, with today's rows added to each one whose members are unchanged.

        A Moodle worksheet may list the same people as a roster did, with ids that feedback needs.
        """
        extended = dict(groups)
        for name, members in groups.items():
            if self._is_as_listed(name, members):
                rows = [*members, *self.listed_groups.get(name, [])]
                extended[name] = list({row.ref: row for row in rows}.values())
        return extended

    def _people_in(self, members: list[Identity]) -> frozenset[Person]:
        return frozenset(self.people.person_for(member) for member in members)

    def _is_as_listed(self, name: str, members: list[Identity]) -> bool:
        """Return whether today's class list has the same people in the group of this name."""
        return self._people_in(members) == self._people_in(self.listed_groups.get(name, []))

    def _list_differs(self, groups: Groups) -> bool:
        """Return whether today's class list has groups, and others than these."""
        if not self.listed_groups:
            return False
        if groups.keys() != self.listed_groups.keys():
            return True
        return not all(self._is_as_listed(name, members) for name, members in groups.items())

    def _set_members(
        self, attempts: list[Attempt], groups: Groups, assignment: Assignment, changes: GroupChanges
    ) -> None:
        """Give each attempt its group, and add to `changes` the attempts that this alters."""
        memberships = self._list_memberships(groups)
        for attempt in attempts:
            if attempt.members and not attempt.group:
                continue  # Gradescope has named the members itself.

            name = _find_named_group(attempt.submitter, groups)
            was_named_so = attempt.group == name and not attempt.is_in_a_members_name
            if name in self.student_names and not was_named_so:
                name = ""  # A group is called the same as a student, and this may be the student.

            is_in_a_members_name = False
            if not name and assignment.groups:
                name = self._find_submitters_group(
                    attempt, groups, memberships, changes, assignment
                )
                is_in_a_members_name = bool(name)

            members = groups.get(name, [])
            before = (attempt.group, attempt.members, attempt.is_in_a_members_name)
            if before != (name, members, is_in_a_members_name):
                attempt.group = name
                attempt.members = members
                attempt.is_in_a_members_name = is_in_a_members_name
                changes.attempts.append(attempt)

    def _list_memberships(self, groups: Groups) -> dict[Person, list[str]]:
        """Return the names of each person's groups. Groups of the same people count as one."""
        first_names: dict[frozenset[Person], str] = {}
        for name, members in groups.items():
            first_names.setdefault(self._people_in(members), name)
        memberships = defaultdict(list)
        for people, name in first_names.items():
            for person in people:
                memberships[person].append(name)
        return memberships

    def _find_submitters_group(
        self,
        attempt: Attempt,
        groups: Groups,
        memberships: dict[Person, list[str]],
        changes: GroupChanges,
        assignment: Assignment,
    ) -> str:
        """Return the name of the submitter's group, or "" unless they are in exactly one."""
        person = self.people.by_ref.get(attempt.submitter.ref)
        if person is None:
            return ""
        names = memberships.get(person, [])
        if len(names) == 1:
            return names[0]
        is_listed = any(identity.sheet for identity in person.identities)
        if attempt.group in groups and not is_listed:
            return attempt.group  # They have left the class since, so no list says who they are.
        if names:
            changes.warnings.append(
                f"{person.label} is in several groups, so their work on "
                f"{toml_string(assignment.name)} counts for them alone. Correct the list, and "
                "give it with --regroup."
            )
        return ""


def _is_blank(attempt: Attempt) -> bool:
    return attempt.summary is not None and attempt.summary.is_blank


def _find_named_group(submitter: Identity, groups: Groups) -> str:
    """Return the group that a submission is named after, or "" if there is none.

    A member's name may follow the group's: "Pair A", "Pair A-Ann Doe" and "Pair A - Ann Doe" all
    give "paira". A bare hyphen may be part of a name, so a member's name has to follow it.
    """
    text = submitter.name or submitter.label
    for dash in re.finditer(" ?- ?", text):
        group = normalize(text[: dash.start()])
        members = groups.get(group)
        if not members:
            continue
        member_names = {normalize_name(member.name) for member in members}
        if dash.group() == " - " or normalize_name(text[dash.end() :]) in member_names:
            return group
    if normalize(text) in groups:
        return normalize(text)
    return ""
