"""The people in a course, worked out from the identities in its downloads and spreadsheets."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gptcourse.grading.common.file_names import student_id, usable_filename
from gptcourse.grading.common.names import normalize_id, normalize_name
from gptcourse.grading.config import SETTINGS, Settings, line_to_add, toml_string
from gptcourse.grading.ledger.records import Attempt, Identity
from gptcourse.grading.students.clusters import Clusters, are_different_people, disagree
from gptcourse.grading.students.identities import (
    comparable_ids,
    comparable_name,
    has_a_row,
    label_with_id,
)
from gptcourse.grading.students.join_rules import apply_join_rules

MOST_NAMESAKES_SHOWN = 4


@dataclass(eq=False)
class Person:
    """One student, with every identity that is theirs."""

    identities: list[Identity] = field(default_factory=list)  # The first gives the label.
    label: str = ""  # What grades.csv calls them. No two people have the same.
    sheet_rows: dict[str, str] = field(default_factory=dict)  # Their row's ref, by spreadsheet.
    may_be: list["Person"] = field(default_factory=list)  # Namesakes, of whom they may be one.

    @cached_property
    def refs(self) -> set[str]:
        return {identity.ref for identity in self.identities}

    @property
    def id(self) -> str:
        """Their name in the gradebook, and that of their folders.

        It may change from run to run, since the ledger keeps marks by `refs` and not by this.
        """
        return usable_filename(student_id(self.label))

    @cached_property
    def name(self) -> str:
        """Their name in a class list, or else in a download, or else ""."""
        # Canvas's downloads run a name together, as in "doejane".
        named = [
            identity
            for identity in self.identities
            if identity.name and identity.source != "canvas"
        ]
        for identity in named:
            if identity.sheet:
                return identity.name
        return named[0].name if named else ""

    @property
    def groups(self) -> list[str]:
        return [group for identity in self.identities for group in identity.groups]


class People:
    """Everybody who has handed something in, or is in a class list. Iterate over it for each."""

    def __init__(
        self, attempts: Iterable[Attempt], rows: list[Identity], settings: Settings
    ) -> None:
        self.settings = settings
        self.problems: list[str] = []  # Lines under [same] that could not be followed.

        clusters = _collect_identities(attempts, rows, settings)
        apply_join_rules(clusters)
        self.by_ref = _make_people(clusters)
        _make_labels_unique(list(self))
        self._join_as_declared(settings.same)

    def __iter__(self) -> Iterator[Person]:
        return iter(dict.fromkeys(self.by_ref.values()))

    def person_for(self, identity: Identity) -> Person:
        return self.by_ref[identity.ref]

    def credited_with(self, attempt: Attempt) -> list[Person]:
        """Return the people who get the grade for an attempt: its group, or else its submitter."""
        identities = attempt.members or [attempt.submitter]
        # Work in one member's name is the group's only while course.toml says it is group work.
        if attempt.is_in_a_members_name and not self.settings.assignment_of(attempt.chapter).groups:
            identities = [attempt.submitter]
        return list(dict.fromkeys(self.person_for(identity) for identity in identities))

    def find_by_name(self, text: str) -> list[Person]:
        """Return the people whom the instructor may mean by a label, an id or a name."""
        if labelled := [person for person in self if person.label == text]:
            return labelled
        typed_id = normalize_id(text)
        typed_name = normalize_name(text)

        def fits(identity: Identity) -> bool:
            if text in (identity.label, label_with_id(identity)):
                return True
            if typed_id in comparable_ids(identity):
                return True
            return bool(identity.name) and typed_name == normalize_name(identity.name)

        return [person for person in self if any(map(fits, person.identities))]

    def _join_as_declared(self, same: dict[str, str]) -> None:
        """Follow the lines under [same] in course.toml. The name on the right of each is kept."""
        # Look everybody up first, so that one line does not change what another means.
        meanings = {text: self.find_by_name(text) for text in [*same, *same.values()]}
        for left, right in same.items():
            if unclear := [text for text in (left, right) if len(meanings[text]) != 1]:
                labels = ", ".join(person.label for person in meanings[unclear[0]])
                self.problems.append(
                    f"{toml_string(unclear[0])}, under [same] in {SETTINGS}, fits "
                    f"{labels or 'nobody yet'}."
                )
                continue

            # An earlier line may have joined either of them to somebody else.
            absorbed = self.person_for(meanings[left][0].identities[0])
            kept = self.person_for(meanings[right][0].identities[0])
            if disagree([absorbed.sheet_rows, kept.sheet_rows]):
                self.problems.append(
                    f"{toml_string(left)} and {toml_string(right)} are two rows of your roster or "
                    f"LMS file, so that line under [same] in {SETTINGS} is not followed."
                )
                continue

            kept.may_be = []
            if absorbed is not kept:
                kept.identities += absorbed.identities
                kept.sheet_rows |= absorbed.sheet_rows
                for identity in absorbed.identities:
                    self.by_ref[identity.ref] = kept


def explain_missing_row(person: Person) -> str:
    """Return why somebody is in no row of a list, and what would settle it, to follow a label."""
    candidates = [namesake.label for namesake in person.may_be if has_a_row(namesake.identities)]
    fix = line_to_add("same", person.label, toml_string("THEIR ID"))
    if len(candidates) > 1:
        return f"may be {' or '.join(candidates[:MOST_NAMESAKES_SHOWN])}. To say which, {fix}"
    return f"fits no row. If they have one, {fix}; if it is a group, give a roster with its members"


def _collect_identities(
    attempts: Iterable[Attempt], rows: list[Identity], settings: Settings
) -> Clusters:
    """Return every identity, not yet joined: first those from downloads, and then the rows.

    A person's first identity gives their label, so the order must not be that of grading.
    """
    clusters = Clusters()
    attempts = sorted(attempts, key=_labelling_order)
    for attempt in attempts:
        is_in_a_groups_name = attempt.members and not attempt.is_in_a_members_name
        if not is_in_a_groups_name:
            clusters.add_submitter(attempt, settings)
        for member in attempt.members:
            if member.source == attempt.submitter.source:  # The download itself names them.
                clusters.add(member)
    for row in rows:
        clusters.add(row)
    for attempt in attempts:
        for member in attempt.members:  # They may have left the class lists since.
            clusters.add(member)
    return clusters


def _labelling_order(attempt: Attempt) -> tuple[bool, int, str, float, str]:
    """Return a sort key that puts an LMS's attempts before folders, and older before newer."""
    is_a_folder = attempt.submitter.source == "folder"
    return is_a_folder, attempt.upload, attempt.time, attempt.modified, attempt.submitter.label


def _make_people(clusters: Clusters) -> dict[str, Person]:
    """Make a person of each cluster, and return them by the ref of each of their identities."""
    people = {cluster: Person(sheet_rows=cluster.sheet_rows) for cluster in clusters}
    for identity in clusters.identities:
        people[clusters.cluster_of(identity)].identities.append(identity)

    by_name = clusters.index(lambda identity: [comparable_name(identity)])
    for cluster, person in people.items():
        person.label = person.identities[0].label
        namesakes: list[Identity] = []
        for identity in person.identities:
            namesakes += by_name.get(comparable_name(identity), [])
        for other in dict.fromkeys(clusters.cluster_of(namesake) for namesake in namesakes):
            if other is not cluster and not are_different_people([cluster, other], heed_hints=True):
                person.may_be.append(people[other])

    return {ref: people[cluster] for ref, cluster in clusters.by_ref.items()}


def _make_labels_unique(people: list[Person]) -> None:
    """Add an id to each label that several people have. If that is not enough, add the ref."""
    _relabel_duplicates(people, label_with_id)
    _relabel_duplicates(people, lambda identity: f"{identity.label} ({identity.ref})")


def _relabel_duplicates(people: list[Person], make_label: Callable[[Identity], str]) -> None:
    """Give new labels to people who share one, in any case, since labels become file names."""
    label_counts = Counter(person.label.casefold() for person in people)
    submitter_counts = Counter(
        person.label.casefold() for person in people if not person.identities[0].sheet
    )
    for person in people:
        identity = person.identities[0]
        label = person.label.casefold()
        # The only submitter with a label keeps it, so that giving a roster does not rename them.
        # Moodle's labels are only names, to which a row has as good a claim.
        is_only_submitter = not identity.sheet and submitter_counts[label] == 1
        keeps_label = is_only_submitter and identity.source != "moodle"
        if label_counts[label] > 1 and not keeps_label:
            person.label = make_label(identity)
