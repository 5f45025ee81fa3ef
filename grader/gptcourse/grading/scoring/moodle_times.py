"""When each Moodle hand-in came.

A download has no times, and a worksheet has only that of each participant's latest change. So a
participant's downloads are put in order, and each different state of them is given its time.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from gptcourse.grading.common.times import to_utc
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.students.people import People

MARGIN = 14 * 3600  # A zip's own times may be in any zone.
Listed = dict[str, list[str]]  # Each time, with the downloads that its worksheet was given with.


@dataclass(frozen=True)
class Dating:
    time: str = ""  # Empty if no worksheet is from that time.
    doubt: str = ""


def datings(
    attempts: Iterable[Attempt], people: People, by_row: dict[str, Listed]
) -> dict[str, Dating]:
    """By attempt's id, for each sender who is in any worksheet."""
    submitters = defaultdict(list)
    for attempt in attempts:
        if attempt.submitter.source == "moodle":
            submitters[attempt.submitter.ref].append(attempt)
    listed = {ref: _listed(own, people, by_row) for ref, own in submitters.items()}

    def seconds(time: str) -> float:
        return to_utc(time, people.settings.zone).timestamp()

    # A download that is older than everything in it has not kept its own time.
    credible = {
        download
        for ref, own in submitters.items()
        for attempt in own
        if any(seconds(time) <= attempt.modified + MARGIN for time in listed[ref])
        for download in attempt.downloads
    }
    found: dict[str, Dating] = {}
    for ref, own in submitters.items():
        own.sort(key=lambda attempt: (attempt.modified, attempt.first_seen, attempt.bundle_id))
        states = [list(state) for _, state in groupby(own, key=lambda attempt: attempt.bundle_id)]
        times = sorted((seconds(time), time, given) for time, given in listed[ref].items())
        if times:
            for state, dating in zip(states, _pair(states, times, credible), strict=True):
                found |= {attempt.id: dating for attempt in state}
    return found


def worksheet_rows(own: list[Attempt], people: People) -> set[str]:
    """The refs of the worksheet's rows that are about one Moodle sender's attempts."""
    submitter = own[0].submitter
    rows = {
        member.ref
        for attempt in own
        if not attempt.is_in_a_members_name
        for member in attempt.members
    }
    if person := people.by_ref.get(submitter.ref):
        participant = submitter.ids["participant"]
        rows |= {who.ref for who in person.identities if who.ids.get("participant") == participant}
    return rows


def _listed(own: list[Attempt], people: People, by_row: dict[str, Listed]) -> Listed:
    found: Listed = defaultdict(list)
    for row in worksheet_rows(own, people):
        for time, downloads in by_row.get(row, {}).items():
            found[time] += downloads
    return found


def _pair(
    states: list[list[Attempt]], times: list[tuple[float, str, list[str]]], credible: set[str]
) -> list[Dating]:
    downloads = [{download for a in state for download in a.downloads} for state in states]
    last_seen = [state[-1].modified for state in states]
    found = [Dating() for _ in states]
    for index, (moment, time, given_with) in enumerate(times):
        if len(times) != len(states):
            together = [i for i, each in enumerate(downloads) if each & {*given_with}]
            after = [i for i, seen in enumerate(last_seen) if moment <= seen + MARGIN]
            index = [*together, *after, len(states) - 1][0]
        is_credible = bool(downloads[index] & credible)
        is_after = moment > last_seen[index] + MARGIN
        is_before = index > 0 and moment + MARGIN < last_seen[index - 1]
        is_taken = bool(found[index].time)
        if (is_after and is_credible) or (is_taken and (is_after or not given_with)):
            doubt = f"Moodle says that it was changed at {time}, which may be after your download"
            found[index] = Dating(found[index].time or time, doubt)
        elif not is_taken:
            is_stale = is_before and is_credible and len(times) < len(states)
            found[index] = Dating(time, f"its time, {time}, may be an earlier hand-in's" * is_stale)
    return found
