"""Gradescope's export: a folder for each submission, and a file that says whose each is.

Gradescope takes no grades back, so they go into another system's file, by student id or email.
"""

from datetime import UTC, datetime
from typing import Any

import yaml

from gptcourse.grading.common.names import normalize_id
from gptcourse.grading.common.times import read_time
from gptcourse.grading.ledger.records import Identity
from gptcourse.grading.lms.system import Known, Origin, Origins, System
from gptcourse.notebook.archives import File, Unreadable
from gptref import CourseError

METADATA = "submission_metadata.yml"
SUBMISSION_PREFIX = "submission_"  # Each submission's folder is named as in submission_4711.
YAML_NULLS = ("null", "~")


def origins(files: list[File], known: Known) -> Origins:
    """Return whose each file is, for those in a Gradescope export."""
    export_folders = _find_export_folders(files)
    result: Origins = {}
    for file in files:
        if file.parts[-1] == METADATA and file.parts[:-1] in export_folders:
            result[file] = "Gradescope's list of the submissions"
            result |= _origins_in_export(file, files)

    if not result and any(folder and folder[-1].endswith("_export") for folder in export_folders):
        raise CourseError(
            f"This is a Gradescope export without its {METADATA}, which says whose each "
            "submission is. Give the whole export."
        )
    return result


def _find_export_folders(files: list[File]) -> set[tuple[str, ...]]:
    """Return the path of each folder that holds a submission's folder."""
    folders = set()
    for file in files:
        for depth, folder_name in enumerate(file.parts[:-1]):
            if folder_name.startswith(SUBMISSION_PREFIX):
                folders.add(file.parts[:depth])
    return folders


def _origins_in_export(metadata: File, files: list[File]) -> Origins:
    """Return whose each file is, in the submissions' folders that are beside a metadata file."""
    entries = _read_metadata(metadata)
    export_folder = metadata.parts[:-1]
    depth = len(export_folder)
    result: Origins = {}
    for file in files:
        inside = file.parts[depth + 1 :]
        if inside and file.parts[:depth] == export_folder:
            folder_name = file.parts[depth]
            if folder_name.startswith(SUBMISSION_PREFIX):
                result[file] = _make_origin(entries.get(folder_name), inside)
    return result


def _read_metadata(metadata: File) -> dict[str, Any]:
    """Return the entry for each submission, by the name of its folder."""
    # With these loaders every value stays text. Others would read the student id 0123 as octal.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        entries = yaml.load(metadata.read(), loader)
    except (Unreadable, yaml.YAMLError):
        entries = None
    if not isinstance(entries, dict):
        raise CourseError(f"{metadata.label} is damaged: export the submissions again.")
    return entries


def _fields_of(entry: Any) -> dict[str, Any]:
    """Return an entry's fields, without the colon that Ruby puts before each, as in `:name`."""
    if not isinstance(entry, dict):
        return {}
    return {str(key).lstrip(":"): value for key, value in entry.items()}


def _make_origin(entry: Any, inside: tuple[str, ...]) -> Origin | str:
    """Return a file's origin from its submission's entry, or why it has none."""
    fields = _fields_of(entry)
    members = []
    for submitter_entry in fields.get("submitters") or []:
        if member := _read_submitter(submitter_entry):
            members.append(member)
    if not members:
        return f"{METADATA} names nobody as its submitter"

    time = _read_time(str(fields.get("created_at", "")))
    if len(members) == 1:
        return Origin(members[0], inside, time)
    group_key = " + ".join(sorted(member.key for member in members))
    return Origin(Identity("gradescope", group_key, group_key), inside, time, members=members)


def _read_submitter(entry: Any) -> Identity | None:
    """Return the person in one entry of a submission's `submitters`, or None if it is empty."""
    fields = {
        key: str(value).strip()
        for key, value in _fields_of(entry).items()
        if value not in YAML_NULLS
    }
    name = fields.get("name", "")
    number = fields.get("sid", "")
    email = fields.get("email", "")
    label = number or email or name
    if not label:
        return None
    ids = {}
    if number:
        ids["number"] = normalize_id(number)
    if email:
        ids["email"] = normalize_id(email)
    return Identity("gradescope", normalize_id(email or label), label, name, ids)


def _read_time(text: str) -> str:
    """Return a YAML time in ISO form. As YAML defines it, one with no zone is in UTC."""
    try:
        parsed = datetime.fromisoformat(text.replace(" Z", "Z"))
    except ValueError:
        return read_time(text)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).isoformat()


SYSTEM = System("Gradescope", origins)
