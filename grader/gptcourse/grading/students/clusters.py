"""Sets of identities that are taken for one person, and the evidence that keeps two sets apart.

Every identity starts in a cluster of its own. `join_rules.py` proposes joins, and `Clusters.join`
refuses any that the evidence contradicts.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from gptcourse.grading.config import Settings
from gptcourse.grading.ledger.records import Attempt, Identity

STRONG_IDS = ("canvas", "brightspace", "login", "number", "email")  # Nobody shares one of these.
SINGLE_IDS = ("canvas", "brightspace")  # Nobody has two of these. They may have two emails.


@dataclass(eq=False)
class Cluster:
    """Identities that are one person so far.

    Each dictionary says who this person is in some place. Two clusters that are somebody different
    in the same place are two people.
    """

    identities: list[Identity] = field(default_factory=list)
    # These are proof, and no rule overrides them.
    sheet_rows: dict[str, str] = field(default_factory=dict)  # Their ref, by spreadsheet.
    download_refs: dict[str, str] = field(default_factory=dict)  # Their ref, by download.
    single_ids: dict[str, str] = field(default_factory=dict)  # By kind of id.
    # These are hints. They outweigh a shared name, but not a shared id.
    strong_ids: dict[str, str] = field(default_factory=dict)  # By kind of id.
    participant_ids: dict[str, str] = field(default_factory=dict)  # Moodle's, by assignment.

    def absorb(self, other: "Cluster") -> None:
        """Take over another cluster's identities and evidence."""
        self.identities += other.identities
        self.sheet_rows |= other.sheet_rows
        self.download_refs |= other.download_refs
        self.single_ids |= other.single_ids
        self.strong_ids |= other.strong_ids
        self.participant_ids |= other.participant_ids


def are_different_people(clusters: list[Cluster], *, heed_hints: bool) -> bool:
    """Return whether the evidence shows any two of these clusters to be two people."""
    evidence = [
        [cluster.sheet_rows for cluster in clusters],
        [cluster.download_refs for cluster in clusters],
        [cluster.single_ids for cluster in clusters],
    ]
    if heed_hints:
        evidence.append([cluster.strong_ids for cluster in clusters])
        evidence.append([cluster.participant_ids for cluster in clusters])
    return any(disagree(dictionaries) for dictionaries in evidence)


def disagree(dictionaries: Iterable[dict[str, str]]) -> bool:
    """Return whether any two of the dictionaries have different values under the same key."""
    seen: dict[str, str] = {}
    for dictionary in dictionaries:
        for key, value in dictionary.items():
            if seen.setdefault(key, value) != value:
                return True
    return False


class Clusters:
    """All the identities of a course, each in one cluster."""

    def __init__(self) -> None:
        self.identities: list[Identity] = []  # In the order in which they were added.
        self.by_ref: dict[str, Cluster] = {}
        self._spellings: set[tuple[str, str, str]] = set()

    def __iter__(self) -> Iterator[Cluster]:
        return iter(dict.fromkeys(self.by_ref.values()))

    def cluster_of(self, identity: Identity) -> Cluster:
        return self.by_ref[identity.ref]

    def add(self, identity: Identity) -> Cluster:
        """Add an identity, and return its cluster. Identities with one ref share a cluster."""
        cluster = self.by_ref.setdefault(identity.ref, Cluster())
        spelling = (identity.ref, identity.label, identity.name)
        if spelling not in self._spellings:
            self._spellings.add(spelling)
            self.identities.append(identity)
            cluster.identities.append(identity)

        if identity.sheet:
            cluster.sheet_rows[identity.sheet] = identity.ref
        for kind, value in identity.ids.items():
            if kind in SINGLE_IDS:
                cluster.single_ids[kind] = value
            if kind in STRONG_IDS:
                cluster.strong_ids[kind] = value
        return cluster

    def add_submitter(self, attempt: Attempt, settings: Settings) -> None:
        """Add an attempt's submitter, with the evidence of the downloads that it came in."""
        submitter = attempt.submitter
        cluster = self.add(submitter)
        for download in attempt.downloads:
            # By source too, since one download can hold an LMS's files and a folder put in by hand.
            cluster.download_refs[f"{submitter.source} {download}"] = submitter.ref
        if submitter.source == "moodle" and attempt.chapters:
            assignment = settings.assignment_of(max(attempt.chapters))
            cluster.participant_ids[assignment.name] = submitter.ids["participant"]

    def join(self, identities: Iterable[Identity], *, heed_hints: bool = False) -> None:
        """Make one cluster of all these, or do nothing if any two of them are different people."""
        clusters = list(dict.fromkeys(self.cluster_of(identity) for identity in identities))
        if len(clusters) < 2 or are_different_people(clusters, heed_hints=heed_hints):
            return
        first, *others = clusters
        for other in others:
            first.absorb(other)
            for identity in other.identities:
                self.by_ref[identity.ref] = first

    def index(
        self, keys_of: Callable[[Identity], Iterable[Hashable]]
    ) -> dict[Hashable, list[Identity]]:
        """Return the identities under each key that they have. An empty key counts for nothing."""
        index = defaultdict(list)
        for identity in self.identities:
            for key in keys_of(identity):
                if key:
                    index[key].append(identity)
        return dict(index)

    def sharing_a_key(
        self, keys_of: Callable[[Identity], Iterable[Hashable]]
    ) -> list[list[Identity]]:
        """Return the sets of identities that have a key in common, in the order of their keys.

        One join can block another, so the order must be the same in every run.
        """
        index = self.index(keys_of)
        return [index[key] for key in sorted(index, key=str)]
