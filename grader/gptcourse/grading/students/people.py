"""Which of the names in downloads and spreadsheets are one person.

Ids join them first, and names only then. Names that anything shows to be two people are never
joined, and if one would fit either of two, it joins neither.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gptcourse.grading.common.file_names import student_id, usable_filename
from gptcourse.grading.common.names import (
    may_be_one,
    normalize,
    normalize_id,
    normalize_name,
    rotations,
    share_a_word,
)
from gptcourse.grading.config import SETTINGS, Settings, line_to_add, toml_string
from gptcourse.grading.ledger.records import Attempt, Identity

STRONG_IDS = ("canvas", "brightspace", "login", "number", "email")
ONE_EACH = ("canvas", "brightspace")  # A person may have two of the others.


@dataclass(eq=False)
class Person:
    identities: list[Identity] = field(default_factory=list)
    # Where they appear, and as whom. Those who appear in one place as two are two people.
    places: dict[str, str] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)  # Likewise, but an id outweighs these.
    label: str = ""
    may_be: list["Person"] = field(default_factory=list)  # Namesakes, of whom they may be one.

    @cached_property
    def refs(self) -> set[str]:
        return {who.ref for who in self.identities}

    @property
    def id(self) -> str:
        """Their name in the gradebook, and that of their folders.

        It may change from run to run, since the ledger keeps marks by `refs` and not by this.
        """
        return usable_filename(student_id(self.label))

    @cached_property
    def name(self) -> str:
        """A class list's name, or else a download's. Canvas's own are run together."""
        named = [who for who in self.identities if who.name and who.source != "canvas"]
        return min(named, key=lambda who: not who.sheet).name if named else ""

    @property
    def groups(self) -> list[str]:
        return [group for who in self.identities for group in who.groups]


class People:
    def __init__(
        self, attempts: Iterable[Attempt], rows: list[Identity], settings: Settings
    ) -> None:
        self.by_ref: dict[str, Person] = {}
        self.settings = settings
        self.problems: list[str] = []
        # The first to name a person gives the label, so the order must not be that of grading.
        self.identities: list[Identity] = []
        self._spellings: set[tuple[str, str, str]] = set()
        attempts = sorted(attempts, key=_seniority)
        for attempt in attempts:
            if not attempt.members or attempt.is_in_a_members_name:
                self._add_submitter(attempt, settings)
            for who in attempt.members:
                if who.source == attempt.submitter.source:  # The download names them itself.
                    self._add(who)
        for who in [*rows, *(member for attempt in attempts for member in attempt.members)]:
            self._add(who)
        self._join_participants()
        self._join_by(lambda who: [(k, who.ids[k]) for k in STRONG_IDS if k in who.ids])
        self._join_folders()
        self._join_by_any_id()
        self._join_by(lambda who: [normalize_name(_name_of(who))], _may_go_by_name, heed_hints=True)
        self._join_by(lambda who: rotations(_name_of(who)), _has_a_row, heed_hints=True)
        self._label()
        self._join_as_declared(settings.same)

    def __iter__(self) -> Iterator[Person]:
        return iter(dict.fromkeys(self.by_ref.values()))

    def person_for(self, who: Identity) -> Person:
        return self.by_ref[who.ref]

    def credited_with(self, attempt: Attempt) -> list[Person]:
        is_own = (
            attempt.is_in_a_members_name and not self.settings.assignment_of(attempt.chapter).groups
        )
        credited = attempt.members if attempt.members and not is_own else [attempt.submitter]
        return list(dict.fromkeys(map(self.person_for, credited)))

    def find_by_name(self, text: str) -> list[Person]:
        """Whom the instructor may mean by a label, an id or a name."""
        return [person for person in self if person.label == text] or [
            person
            for person in self
            if any(
                text in (who.label, f"{who.label} ({_own_id(who)})")
                or normalize_id(text) in _ids(who)
                or (who.name and normalize_name(text) == normalize_name(who.name))
                for who in person.identities
            )
        ]

    def _add_submitter(self, attempt: Attempt, settings: Settings) -> None:
        who = attempt.submitter
        person = self._add(who)
        person.places |= {f"{who.source} {download}": who.ref for download in attempt.downloads}
        if who.source == "moodle" and attempt.chapters:
            assignment = settings.assignment_of(max(attempt.chapters)).name
            person.hints[f"moodle {assignment}"] = who.ids["participant"]

    def _add(self, who: Identity) -> Person:
        person = self.by_ref.setdefault(who.ref, Person())
        if (who.ref, who.label, who.name) not in self._spellings:
            self._spellings.add((who.ref, who.label, who.name))
            self.identities.append(who)
            person.identities.append(who)
        person.places |= {kind: who.ids[kind] for kind in ONE_EACH if kind in who.ids}
        person.places |= {f"sheet {who.sheet}": who.ref} if who.sheet else {}
        person.hints |= {kind: who.ids[kind] for kind in STRONG_IDS if kind in who.ids}
        return person

    def _join(self, group: Iterable[Identity], heed_hints: bool = False) -> bool:
        """Make one person of all these, unless any two of them are known to differ."""
        people = list(dict.fromkeys(map(self.person_for, group)))
        seen: dict[str, str] = {}
        for person in people if len(people) > 1 else ():
            for place, who in (person.places | (person.hints if heed_hints else {})).items():
                if seen.setdefault(place, who) != who:
                    return False
        self._merge(people)
        return True

    def _merge(self, people: list[Person]) -> None:
        for other in people[1:]:
            people[0].identities += other.identities
            people[0].places |= other.places
            people[0].hints |= other.hints
            self.by_ref |= {who.ref: people[0] for who in other.identities}

    def _index(self, keys: Callable[[Identity], Iterable[object]]) -> dict[object, list[Identity]]:
        index = defaultdict(list)
        for who in self.identities:
            for key in filter(None, keys(who)):
                index[key].append(who)
        return index

    def _join_by(
        self,
        keys: Callable[[Identity], Iterable[object]],
        is_enough: Callable[[list[Identity]], bool] = bool,
        heed_hints: bool = False,
    ) -> None:
        for _, group in sorted(self._index(keys).items(), key=lambda item: str(item[0])):
            if is_enough(group):
                self._join(group, heed_hints)

    def _join_participants(self) -> None:
        """A Moodle id needs the name to agree too, since a group's id may be the same number."""
        self._join_by(lambda who: [who.key] * ("participant" in who.ids))
        listed = {normalize(who.name) for who in self.identities if who.source == "moodle-sheet"}
        for group in self._index(lambda who: [who.ids.get("participant")]).values():
            submitters = [who for who in group if who.source == "moodle"]
            rows = [who for who in group if who not in submitters]
            unmatched = [row for row in rows if all(row.key != who.key for who in submitters)]
            for who in submitters:
                for row in unmatched if normalize(who.name) not in listed else ():
                    if normalize(who.name) == row.ids["anonym"] or share_a_word(who.name, row.name):
                        self._join([who, row])
                for other in submitters:  # Renamed between two downloads of one assignment.
                    shared = self.person_for(who).hints.keys() & self.person_for(other).hints.keys()
                    if any("moodle" in key for key in shared) and share_a_word(
                        who.name, other.name
                    ):
                        self._join([who, other])

    def _join_folders(self) -> None:
        """A folder may be named as grades.csv names a student, or as an LMS would."""
        labels = self._index(lambda who: [who.label, f"{who.label} ({_own_id(who)})"])
        ids = self._index(lambda who: {who.ids.get("canvas"), who.ids.get("any")})
        for who in self.identities:
            if who.source == "folder":
                self._join(other for other in labels[who.label] if not other.sheet)
                if match := re.fullmatch(r"(.+)_(\d+)", who.label):
                    fitting = ids.get(normalize_id(match[2]), [])
                    self._join([who, *(o for o in fitting if may_be_one(match[1], o.name))])
                # Earlier releases took some of Brightspace's file names for students' names.
                match = re.match(r"(\d+)-\d+ - ", who.label)
                if match and (submitter := self.by_ref.get(f"brightspace:{match[1]}")):
                    self._join([submitter.identities[0], who])

    def _join_by_any_id(self) -> None:
        """An id of one kind, or of no known kind, under the title of another."""
        rows = self._index(lambda who: rotations(who.name) if who.sheet else ())

        def is_by_chance(who: Identity, row: Identity) -> bool:
            if not who.name or not row.name or rotations(who.name) & rotations(row.name):
                return False
            is_another_row = any(
                each.sheet == row.sheet for each in rows.get(normalize(who.name), ())
            )
            # A class list's ids may well be Canvas's, but are seldom Brightspace's own.
            may_be_alike = "any" in row.ids | who.ids and who.source != "brightspace"
            return is_another_row or not (may_be_alike or may_be_one(who.name, row.name))

        self._join_by(
            _ids,
            lambda group: (
                _has_a_row(group)
                and not any(is_by_chance(who, row) for row in group if row.sheet for who in group)
            ),
        )

    def _label(self) -> None:
        order = {id(who): place for place, who in enumerate(self.identities)}
        for person in self:
            person.identities.sort(key=lambda who: order[id(who)])
            person.label = person.identities[0].label
        namesakes = self._index(lambda who: [normalize_name(_name_of(who))])
        for person in self:
            others = [
                self.person_for(o)
                for who in person.identities
                for o in namesakes.get(normalize_name(_name_of(who)), ())
            ]
            person.may_be = [o for o in dict.fromkeys(others) if not _differ(o, person)]
        for attempt in range(2):  # If an id does not part two labels, the whole ref does.
            counts = Counter(person.label.casefold() for person in self)
            submitters = Counter(p.label.casefold() for p in self if not p.identities[0].sheet)
            for person in self:
                who, key = person.identities[0], person.label.casefold()
                is_its_owner = submitters[key] == 1 and not who.sheet and who.source != "moodle"
                if counts[key] > 1 and not is_its_owner:
                    person.label = f"{who.label} ({who.ref if attempt else _own_id(who)})"

    def _join_as_declared(self, same: dict[str, str]) -> None:
        """The person keeps the name on the right of the line."""
        meant = {text: self.find_by_name(text) for pair in same.items() for text in pair}
        for pair in same.items():
            if unclear := [text for text in pair if len(meant[text]) != 1]:
                fits = ", ".join(person.label for person in meant[unclear[0]]) or "nobody yet"
                self.problems.append(
                    f"{toml_string(unclear[0])}, under [same] in {SETTINGS}, fits {fits}."
                )
                continue
            one, other = (self.person_for(meant[text][0].identities[0]) for text in pair)
            sheets = {k: v for k, v in one.places.items() if k.startswith("sheet ")}
            if any(other.places.get(sheet, row) != row for sheet, row in sheets.items()):
                self.problems.append(
                    f"{' and '.join(map(toml_string, pair))} are two rows of your roster or LMS file, "
                    f"so that line under [same] in {SETTINGS} is not followed."
                )
                continue
            self._merge([other, one] if one is not other else [])
            other.may_be = []


def _differ(one: Person, other: Person) -> bool:
    """Also true of one person taken twice, who is no namesake of theirs."""
    known = other.places | other.hints
    return one is other or any(known.get(k, v) != v for k, v in (one.places | one.hints).items())


def _seniority(attempt: Attempt) -> tuple[bool, int, str, float, str]:
    who = attempt.submitter
    return who.source == "folder", attempt.upload, attempt.time, attempt.modified, who.label


def _own_id(who: Identity) -> str:
    return who.ids.get("participant") or next(iter(who.ids.values()), who.key)


def _name_of(who: Identity) -> str:
    """A folder may be named after its student."""
    return who.label if who.source == "folder" else who.name


def _ids(who: Identity) -> set[str]:
    ids = {value for kind, value in who.ids.items() if kind not in ("participant", "anonym")}
    return ids | {value.partition("@")[0] for value in ids}


def _has_a_row(group: list[Identity]) -> bool:
    return any(who.sheet for who in group)


def _may_go_by_name(group: list[Identity]) -> bool:
    return _has_a_row(group) or all(who.source == "moodle" for who in group)


def explain_missing_row(person: Person) -> str:
    """Why somebody is in no row of a list, and what would settle it."""
    rows = [other for other in person.may_be if any(who.sheet for who in other.identities)]
    fix = line_to_add("same", person.label, toml_string("THEIR ID"))
    if len(rows) > 1:
        return f"may be {' or '.join(each.label for each in rows[:4])}. To say which, {fix}"
    return f"fits no row. If they have one, {fix}; if it is a group, give a roster with its members"
