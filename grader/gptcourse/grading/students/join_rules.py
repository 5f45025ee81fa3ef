"""The rules by which the identities in downloads and spreadsheets are joined into people.

A rule only proposes joins. `Clusters.join` refuses any that would join two who are known to be
different people. So an identity that fits either of two students joins neither.
"""

import re
from collections.abc import Hashable

from gptcourse.grading.common.names import (
    may_be_one,
    normalize,
    normalize_id,
    rotations,
    share_a_word,
)
from gptcourse.grading.ledger.records import Identity
from gptcourse.grading.students.clusters import STRONG_IDS, Clusters
from gptcourse.grading.students.identities import (
    comparable_ids,
    comparable_name,
    has_a_row,
    label_with_id,
    name_of,
)

NAME_AND_NUMBER = re.compile(r"(?P<name>.+)_(?P<number>\d+)")
BRIGHTSPACE_FILE_NAME = re.compile(r"(?P<user>\d+)-\d+ - ")


def apply_join_rules(clusters: Clusters) -> None:
    """Apply every rule, the surest first: ids, and only then names."""
    join_by_moodle_id_and_name(clusters)
    join_renamed_moodle_participants(clusters)
    join_by_strong_id(clusters)
    join_folders_named_after_submitters(clusters)
    join_rows_by_any_id(clusters)
    join_by_name(clusters)
    join_rows_by_reordered_name(clusters)


def join_by_moodle_id_and_name(clusters: Clusters) -> None:
    """Join Moodle identities that have the same participant id and the same name.

    The folder "Jane Doe_102_assignsubmission_file" joins the row "Participant 102, Jane Doe". The
    id is not enough by itself, because a group's id may be the same number.
    """

    def id_and_name(identity: Identity) -> list[str]:
        return [identity.key] if "participant" in identity.ids else []

    for identities in clusters.sharing_a_key(id_and_name):
        clusters.join(identities)


def join_renamed_moodle_participants(clusters: Clusters) -> None:
    """Join Moodle identities that have the same participant id, under a changed or hidden name.

    The folder "Jane Smith_102_..." joins the row "Participant 102, Jane Doe", and a folder
    "Jane Doe_102_..." in another download of the same assignment.
    """
    listed_names = {
        normalize(row.name) for row in clusters.identities if row.source == "moodle-sheet"
    }
    by_participant_id = clusters.index(lambda identity: [identity.ids.get("participant")])
    for identities in by_participant_id.values():
        submitters = [identity for identity in identities if identity.source == "moodle"]
        submitter_keys = {submitter.key for submitter in submitters}
        unmatched_rows = [
            row for row in identities if row.source != "moodle" and row.key not in submitter_keys
        ]
        for submitter in submitters:
            # A submitter whose name is on a worksheet is that row, even if it has another id.
            if normalize(submitter.name) not in listed_names:
                for row in unmatched_rows:
                    if _may_be_their_row(submitter, row):
                        clusters.join([submitter, row])
            for other in submitters:
                is_same_assignment = _share_an_assignment(submitter, other, clusters)
                if is_same_assignment and share_a_word(submitter.name, other.name):
                    clusters.join([submitter, other])


def _may_be_their_row(submitter: Identity, row: Identity) -> bool:
    """Return whether a submitter's name fits the worksheet's row that has their id."""
    is_marked_blind = normalize(submitter.name) == row.ids["anonym"]  # As in "Participant_102".
    return is_marked_blind or share_a_word(submitter.name, row.name)


def _share_an_assignment(one: Identity, other: Identity, clusters: Clusters) -> bool:
    """Return whether two Moodle submitters have both handed in work for some assignment."""
    assignments = clusters.cluster_of(one).participant_ids.keys()
    return not assignments.isdisjoint(clusters.cluster_of(other).participant_ids)


def join_by_strong_id(clusters: Clusters) -> None:
    """Join identities that have the same id of the same kind.

    Blackboard's submitter jdoe joins the row that has jdoe under "Username".
    """

    def strong_ids(identity: Identity) -> list[tuple[str, str]]:
        return [(kind, identity.ids[kind]) for kind in STRONG_IDS if kind in identity.ids]

    for identities in clusters.sharing_a_key(strong_ids):
        clusters.join(identities)


def join_folders_named_after_submitters(clusters: Clusters) -> None:
    """Join a folder to whoever it is named after, as grades.csv or an LMS would name them.

    Work that came by email, and was put into the folder "doejane_101", joins Canvas's user 101.
    """
    by_label = clusters.index(lambda identity: [identity.label, label_with_id(identity)])
    by_id = clusters.index(lambda identity: {identity.ids.get("canvas"), identity.ids.get("any")})
    for folder in clusters.identities:
        if folder.source != "folder":
            continue
        clusters.join(other for other in by_label.get(folder.label, []) if not other.sheet)

        if match := NAME_AND_NUMBER.fullmatch(folder.label):
            with_that_id = by_id.get(normalize_id(match["number"]), [])
            fitting = [other for other in with_that_id if may_be_one(match["name"], other.name)]
            clusters.join([folder, *fitting])

        # Some stored courses have a Brightspace file's whole name as the name of a student.
        if match := BRIGHTSPACE_FILE_NAME.match(folder.label):
            cluster = clusters.by_ref.get(f"brightspace:{match['user']}")
            if cluster:
                clusters.join([cluster.identities[0], folder])


def join_rows_by_any_id(clusters: Clusters) -> None:
    """Join a row to identities that have one of its ids, though as another kind of id.

    The folder "jdoe" joins the row with the email jdoe@uni.edu. Canvas's user 101 joins the row
    that has 101 under "ID".
    """
    rows_by_name = clusters.index(lambda row: rotations(row.name) if row.sheet else [])
    for identities in clusters.sharing_a_key(comparable_ids):
        rows = [identity for identity in identities if identity.sheet]
        has_a_coincidence = any(
            _is_a_coincidence(identity, row, rows_by_name)
            for row in rows
            for identity in identities
        )
        if rows and not has_a_coincidence:
            clusters.join(identities)


def _is_a_coincidence(
    identity: Identity, row: Identity, rows_by_name: dict[Hashable, list[Identity]]
) -> bool:
    """Return whether the names show that an identity has a row's id only by chance."""
    if not identity.name or not row.name:
        return False
    if rotations(identity.name) & rotations(row.name):
        return False
    namesakes = rows_by_name.get(normalize(identity.name), [])
    if any(namesake.sheet == row.sheet for namesake in namesakes):
        return True  # Their name is in another row of the same spreadsheet.

    # An id of no known kind may well be Canvas's, but is seldom Brightspace's internal one.
    is_of_unknown_kind = "any" in row.ids or "any" in identity.ids
    if is_of_unknown_kind and identity.source != "brightspace":
        return False
    return not may_be_one(identity.name, row.name)


def join_by_name(clusters: Clusters) -> None:
    """Join identities that have the same name, if one is a row or if all are from Moodle.

    Brightspace's "Jane Doe" joins the row "Doe, Jane". Moodle gives a student a new id for each
    assignment, so there only the name ties one week's submission to the next.
    """
    for identities in clusters.sharing_a_key(lambda identity: [comparable_name(identity)]):
        are_all_moodles = all(identity.source == "moodle" for identity in identities)
        if has_a_row(identities) or are_all_moodles:
            clusters.join(identities, heed_hints=True)


def join_rows_by_reordered_name(clusters: Clusters) -> None:
    """Join a row to identities that have its name with the family name at the other end.

    Canvas's "doejane" and the folder "Doe_Jane" join the row "Jane Doe".
    """
    for identities in clusters.sharing_a_key(lambda identity: rotations(name_of(identity))):
        if has_a_row(identities):
            clusters.join(identities, heed_hints=True)
