"""Moodle: its download of submissions, and its upload of feedback files.

A folder, or a file, is named as in "Jane Doe_102_assignsubmission_file", following Moodle's
mod/assign/classes/downloader.php. The number is a participant's id, which holds for one assignment
only. A group's submission has the group's id in its place. Grades go into `moodle_worksheet.py`.
"""

import re
import unicodedata

from gptcourse.grading.common.names import normalize
from gptcourse.grading.ledger.records import Attempt, Identity
from gptcourse.grading.lms.moodle_worksheet import UPLOAD_ORDER, WORKSHEET_SOURCE, sheet
from gptcourse.grading.lms.system import (
    Address,
    Known,
    Origin,
    Origins,
    System,
    find_named_part,
    without_incidental,
)
from gptcourse.grading.students.identities import has_a_row
from gptcourse.grading.students.people import Person
from gptcourse.notebook.archives import File

FILE_NAME = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<file>.*)")
GROUP_VERSIONS = "A group's page is under the group's id, which needs Moodle 4.1.5, 4.2.2 or later."


def submitter(name: str, participant: str) -> Identity:
    """Return the identity of a name and a participant's id. Either alone may be two people's."""
    name = unicodedata.normalize("NFC", name)
    key = f"{participant} {normalize(name)}"
    return Identity("moodle", key, name, name, {"participant": participant})


def origins(files: list[File], known: Known) -> Origins:
    """Return whose each file is, for those that Moodle has named."""
    result: Origins = {}
    for file in files:
        if part := find_named_part(FILE_NAME, file):
            identity = submitter(part.match["name"], part.match["id"] or "")
            result[file] = Origin(identity, part.inside)
    return result


def feedback_address(person: Person, attempts: list[Attempt], rows: list[Identity]) -> Address:
    """Return where a person's page goes in a zip for "Upload multiple feedback files".

    Moodle goes by the number in a name alone, as in feedback/file/importziplib.php. Where students
    submit in groups, it takes that for a group's id. Releases before 4.1.5 and 4.2.2 take it for a
    participant's id all the same.
    """
    latest = max(without_incidental(attempts), key=lambda attempt: attempt.first_seen)
    folder_id = latest.submitter.ids["participant"]
    name = person.name or person.label

    if not latest.members:
        path = _feedback_path(name, folder_id)
        if has_a_row(person.identities):
            return Address(path)
        return Address(path, objection="they are on no worksheet or roster, and may be a group")

    if latest.is_in_a_members_name:
        if latest.submitter.ref in person.refs:  # They handed in the group's work themselves.
            return Address(_feedback_path(name, folder_id))
    elif normalize(latest.submitter.name) == latest.group:  # The folder has the group's id.
        path = _feedback_path(latest.submitter.name, folder_id)
        return Address(path, _objection_to_group_id(person, latest, rows), GROUP_VERSIONS)

    # The folder has one member's id, as in "Pair A-Ann Doe_11", so this Moodle wants members' ids.
    for member in latest.members:
        if member.ref in person.refs:
            return Address(_feedback_path(name, member.ids.get("participant", "")))
    return Address()


def _feedback_path(name: str, moodle_id: str) -> str:
    """Return a page's path in the zip, or "" if the id is not known."""
    if not moodle_id:
        return ""
    # Moodle splits the name at underscores, and skips a file that begins with a dot or a tilde.
    name = re.sub(r"[_/\\]|^[.~]", " ", name).strip()
    return f"{name}_{moodle_id}_assignsubmission_file_/feedback.html"


def _objection_to_group_id(person: Person, attempt: Attempt, rows: list[Identity]) -> str:
    """Return why a page under a group's id might reach somebody else, or "" if it cannot.

    Nothing says which release a site runs, so the id must be harmless as a participant's too.
    """
    member_refs = {member.ref for member in attempt.members}
    worksheet_rows = [row for row in rows if row.source == WORKSHEET_SOURCE]
    worksheets = {row.sheet for row in worksheet_rows if row.ref in member_refs}
    if not worksheets:  # The group is from a roster, so any of their worksheets may be this one.
        worksheets = {row.sheet for row in worksheet_rows if row.ref in person.refs}
    if not worksheets:
        return "their group's id cannot be checked until you give the worksheet"

    group_id = attempt.submitter.ids["participant"]
    for row in worksheet_rows:
        is_a_classmate = row.sheet in worksheets and row.ref not in member_refs
        if is_a_classmate and row.ids["participant"] == group_id:
            return "their group's id is also another student's, so attach their page by hand"
    return ""


SYSTEM = System("Moodle", origins, sheet, feedback_address, UPLOAD_ORDER)
