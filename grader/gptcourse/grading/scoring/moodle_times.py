"""When each Moodle submission came, by Moodle's grading worksheets.

A Moodle download has no times, and a worksheet has only the time of each participant's latest
change. Over a term the instructor gives several of both. So the different versions of a
participant's files are put in order, and each is paired with one of the worksheets' times.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby

from gptcourse.grading.common.times import to_utc
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.students.people import People

ZONE_MARGIN_SECONDS = 14 * 60 * 60  # The times of the files in a zip may be in any zone.

# By a worksheet's row: each time that it has had, with the downloads that it was given with.
TimesByRow = dict[str, dict[str, list[str]]]


@dataclass(frozen=True)
class WorksheetTime:
    """What the worksheets say of when one attempt came."""

    time: str = ""  # Empty if no worksheet is from that time.
    doubt: str = ""  # The text of a flag, if the time may be wrong.


@dataclass(frozen=True)
class Change:
    """A time at which a worksheet says that a participant changed their submission."""

    time: str
    timestamp: float
    downloads: set[str]  # Those that were given together with such a worksheet.


@dataclass(frozen=True)
class Version:
    """A participant's files, for as long as they stayed the same from download to download."""

    attempts: list[Attempt]
    downloads: set[str]
    downloaded_at: float  # By the files' times, which Moodle sets when it makes the zip.


def find_worksheet_times(
    attempts: list[Attempt], people: People, times_by_row: TimesByRow, zone: tzinfo
) -> dict[str, WorksheetTime]:
    """Return a time, by attempt's id, for the attempts of everyone who is in any worksheet."""
    by_submitter = defaultdict(list)
    for attempt in attempts:
        if attempt.submitter.source == "moodle":
            by_submitter[attempt.submitter.ref].append(attempt)
    changes = {
        ref: _list_changes(find_worksheet_rows(submitted, people), times_by_row, zone)
        for ref, submitted in by_submitter.items()
    }
    well_dated = _find_well_dated_downloads(by_submitter, changes)

    times = {}
    for ref, submitted in by_submitter.items():
        if not changes[ref]:
            continue
        versions = _list_versions(submitted)
        paired = _pair_with_changes(versions, changes[ref], well_dated)
        for version, time in zip(versions, paired, strict=True):
            for attempt in version.attempts:
                times[attempt.id] = time
    return times


def find_worksheet_rows(attempts: list[Attempt], people: People) -> set[str]:
    """Return the refs of the worksheets' rows that are about one Moodle submitter's attempts."""
    rows = set()
    for attempt in attempts:
        # A submission in the group's name is in the row of every member.
        if not attempt.is_in_a_members_name:
            rows |= {member.ref for member in attempt.members}

    submitter = attempts[0].submitter
    if person := people.by_ref.get(submitter.ref):
        # A person has another participant id in each of Moodle's assignments.
        for identity in person.identities:
            if identity.ids.get("participant") == submitter.ids["participant"]:
                rows.add(identity.ref)
    return rows


def _list_changes(rows: set[str], times_by_row: TimesByRow, zone: tzinfo) -> list[Change]:
    """Return every time that any worksheet has had in some rows, oldest first."""
    downloads_by_time = defaultdict(set)
    for row in rows:
        for time, downloads in times_by_row.get(row, {}).items():
            downloads_by_time[time].update(downloads)
    changes = [
        Change(time, to_utc(time, zone).timestamp(), downloads)
        for time, downloads in downloads_by_time.items()
    ]
    return sorted(changes, key=lambda change: (change.timestamp, change.time))


def _list_versions(attempts: list[Attempt]) -> list[Version]:
    """Return the versions of one submitter's files, oldest first."""
    ordered = sorted(
        attempts, key=lambda attempt: (attempt.modified, attempt.first_seen, attempt.bundle_id)
    )
    versions = []
    for _, group in groupby(ordered, key=lambda attempt: attempt.bundle_id):
        same_files = list(group)
        downloads = {download for attempt in same_files for download in attempt.downloads}
        versions.append(Version(same_files, downloads, downloaded_at=same_files[-1].modified))
    return versions


def _find_well_dated_downloads(
    by_submitter: dict[str, list[Attempt]], changes: dict[str, list[Change]]
) -> set[str]:
    """Return the downloads whose files' times can be believed.

    A download that claims to be older than every submission in it has not kept its own time.
    """
    well_dated: set[str] = set()
    for ref, attempts in by_submitter.items():
        for attempt in attempts:
            if any(not _is_after(change, attempt.modified) for change in changes[ref]):
                well_dated.update(attempt.downloads)
    return well_dated


def _pair_with_changes(
    versions: list[Version], changes: list[Change], well_dated: set[str]
) -> list[WorksheetTime]:
    """Return a time for each version. With as many changes as versions, they pair off in order."""
    times = [WorksheetTime() for _ in versions]
    for position, change in enumerate(changes):
        index = position if len(changes) == len(versions) else _guess_version(change, versions)
        is_well_dated = not well_dated.isdisjoint(versions[index].downloads)
        is_after_download = _is_after(change, versions[index].downloaded_at)
        too_new = (
            f"Moodle says that it was changed at {change.time}, which may be after your download"
        )

        if times[index].time:
            # A second time for one version. If its worksheet came with a download that is new
            # enough, the same files were only saved again. Otherwise there may be newer ones.
            if is_after_download or not change.downloads:
                times[index] = WorksheetTime(times[index].time, too_new)
        elif is_after_download and is_well_dated:
            times[index] = WorksheetTime(change.time, too_new)
        elif (
            is_well_dated
            and len(changes) < len(versions)
            and index > 0
            and _is_before(change, versions[index - 1].downloaded_at)
        ):
            too_old = f"its time, {change.time}, may be an earlier submission's"
            times[index] = WorksheetTime(change.time, too_old)
        else:
            times[index] = WorksheetTime(change.time)
    return times


def _guess_version(change: Change, versions: list[Version]) -> int:
    """Return the index of the version that a change most likely made.

    That is the one that its worksheet was given with, or else the first one downloaded after it, or
    else the newest.
    """
    for index, version in enumerate(versions):
        if version.downloads & change.downloads:
            return index
    for index, version in enumerate(versions):
        if not _is_after(change, version.downloaded_at):
            return index
    return len(versions) - 1


def _is_after(change: Change, file_time: float) -> bool:
    """Return whether a change came after a file's time, whatever zone that is in."""
    return change.timestamp > file_time + ZONE_MARGIN_SECONDS


def _is_before(change: Change, file_time: float) -> bool:
    """Return whether a change came before a file's time, whatever zone that is in."""
    return change.timestamp + ZONE_MARGIN_SECONDS < file_time
