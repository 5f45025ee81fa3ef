"""Who is in which group. Each assignment keeps the groups that it was first graded with.

Groups change during a term, and a roster only knows today's. So a list's groups are copied for an
assignment once, and are replaced only when the instructor asks for that, with --regroup.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from gptcourse.grading.common.names import normalize, normalize_name
from gptcourse.grading.config import Assignment, Settings, toml_string
from gptcourse.grading.ledger.records import Attempt, CourseState, Identity
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People, Person
from gptref import CourseError

Groups = dict[str, list[Identity]]  # The members, by the group's name in plain letters.


def groups_in(lists: list[ClassList]) -> Groups:
    """Where two lists have a group of one name, the first list counts."""
    found: Groups = {}
    for each in lists:
        for name, members in each.groups().items():
            found.setdefault(name, [replace(who, sheet="", groups=[]) for who in members])
    return found


def require_groups(lists: list[ClassList], assignment: Assignment | None) -> None:
    """Refuse a --regroup that cannot be meant."""
    if assignment is None:
        raise CourseError("Say whose groups --regroup is to replace, with --assignment.")
    if not groups_in(lists):
        raise CourseError("--regroup needs a list with a `group` column. Give it with --roster.")


@dataclass
class Grouping:
    ledger: Ledger
    state: CourseState
    settings: Settings
    save_state: Callable[[], None]
    warn: Callable[[str], None]
    lists: list[ClassList]
    is_a_list_given: bool  # With this command, and not only remembered from an earlier one.

    def __post_init__(self) -> None:
        state = self.state
        self.today = groups_in(self.lists)
        rows = [who for each in reversed(self.lists) for who in each.people]
        kept = [who for each in state.groups.values() for group in each.values() for who in group]
        everyone = [*rows, *state.lms_rows, *kept]
        self.people = People(self.ledger.attempts(), everyone, self.settings)
        self.personal_names = {normalize_name(who.name) for who in rows}
        self.personal_names |= {normalize(who.ids.get("login", "")) for who in rows}

    def apply(self, assignment: Assignment, is_certain: bool, regroup: bool) -> Iterator[str]:
        """Give an assignment's submissions their members. Yields what there is to say of that.

        `is_certain` says that this run is about that assignment in particular.
        """
        state, name = self.state, toml_string(assignment.name)
        attempts = [a for a in self.ledger.attempts() if a.chapter in assignment.chapters]
        kept = next((state.groups[c] for c in assignment.chapters if c in state.groups), {})
        # A blank copy may only have come along with an earlier week's work, so it settles nothing.
        worked = [each for each in attempts if not (each.summary and each.summary.is_blank)]
        kept = kept or self._recovered(worked)
        is_new = regroup or not kept
        if is_new:
            kept = self.today
        elif is_certain:
            kept = self._with_todays_rows(kept)
        if not kept:
            return
        if worked:
            state.groups |= dict.fromkeys(assignment.chapters, kept)
            self.save_state()  # First, so that a killed run cannot leave two sets of groups.
        names_by_person = self._names_by_person(kept)
        for attempt in attempts:
            self._bind(attempt, kept, names_by_person, assignment)
        is_group_work = assignment.groups or any(each.group for each in attempts)
        if is_group_work and is_new and worked:
            yield (
                f"Took the groups for {name} from your class list, {len(kept)} in all. It keeps "
                "these groups, even if a later list has others."
            )
        is_group_work |= any(_group_named(each.submitter, self.today) for each in attempts)
        is_news = is_certain or self.is_a_list_given
        if is_group_work and is_news and self.today and not self._are_todays(kept):
            self.warn(
                f"{name} keeps the groups that it was first graded with, and your class list "
                "now has others. If those are right for it, run `grade` again with "
                f"`--assignment {name} --regroup`."
            )

    def _recovered(self, attempts: list[Attempt]) -> Groups:
        """The groups as their first submissions have them. Records of format 2 kept no others."""
        found: Groups = {}
        for attempt in sorted(attempts, key=lambda each: each.first_seen):
            if attempt.group and attempt.members:
                found.setdefault(attempt.group, attempt.members)
        are_unchanged = all(
            self._persons(members) == self._persons(self.today.get(name, []))
            for name, members in found.items()
        )
        # If none of those has changed, the list also tells of the groups that have yet to hand in.
        return self.today | found if found and are_unchanged else found

    def _persons(self, members: list[Identity]) -> frozenset[Person]:
        return frozenset(self.people.person_for(who) for who in members)

    def _are_todays(self, kept: Groups) -> bool:
        before = {name: self._persons(members) for name, members in kept.items()}
        return before == {name: self._persons(members) for name, members in self.today.items()}

    def _with_todays_rows(self, kept: Groups) -> Groups:
        """A Moodle worksheet may list the same people as a roster did, with ids that we need."""
        groups = dict(kept)
        for name, members in kept.items():
            today = self.today.get(name, [])
            if self._persons(today) == self._persons(members):
                groups[name] = list({who.ref: who for who in [*members, *today]}.values())
        return groups

    def _names_by_person(self, groups: Groups) -> dict[Person, list[str]]:
        """The groups that each person is in. Two names for the same people count as one."""
        one_name_each = {self._persons(members): name for name, members in reversed(groups.items())}
        names = defaultdict(list)
        for persons, name in one_name_each.items():
            for person in persons:
                names[person].append(name)
        return names

    def _bind(
        self,
        attempt: Attempt,
        groups: Groups,
        names_by_person: dict[Person, list[str]],
        assignment: Assignment,
    ) -> None:
        if attempt.members and not attempt.group:  # Gradescope has named the members itself.
            return
        name = _group_named(attempt.submitter, groups)
        was_named_so = attempt.group == name and not attempt.is_in_a_members_name
        is_a_members = False
        if not name or (name in self.personal_names and not was_named_so):
            name = self._submitters_group(attempt, groups, names_by_person, assignment)
            is_a_members = bool(name)
        bound = name, groups.get(name, []), is_a_members
        if bound != (attempt.group, attempt.members, attempt.is_in_a_members_name):
            attempt.group, attempt.members, attempt.is_in_a_members_name = bound
            self.ledger.save(self.ledger.record_of(attempt))

    def _submitters_group(
        self,
        attempt: Attempt,
        groups: Groups,
        names_by_person: dict[Person, list[str]],
        assignment: Assignment,
    ) -> str:
        """Where an assignment is declared to be group work, the one group that its sender is in."""
        person = self.people.by_ref.get(attempt.submitter.ref)
        if not assignment.groups or person is None:
            return ""
        names = names_by_person.get(person, [])
        if len(names) == 1:
            return names[0]
        is_listed = any(who.sheet for who in person.identities)
        if attempt.group in groups and not is_listed:
            return attempt.group  # They have left the class since, so no list says who they are.
        if names:
            self.warn(
                f"{person.label} is in several groups, so their work on {toml_string(assignment.name)} "
                "counts for them alone. Correct the list, and give it with --regroup."
            )
        return ""


def _group_named(submitter: Identity, groups: Groups) -> str:
    """The group that a submission is named after, if any. A member's name may follow it."""
    text = submitter.name or submitter.label
    for dash in re.finditer(" ?- ?", text):
        group, member = normalize(text[: dash.start()]), normalize_name(text[dash.end() :])
        if any(
            normalize_name(who.name) == member or dash[0] == " - " for who in groups.get(group, [])
        ):
            return group
    return normalize(text) if normalize(text) in groups else ""
