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


def origins(files: list[File], known: Known) -> Origins:
    found: Origins = {}
    folders = {file.parts[:end] for file in files for end in range(len(file.parts))}
    exports = {folder[:-1] for folder in folders if folder and folder[-1].startswith("submission_")}
    for listing in [f for f in files if f.parts[-1] == METADATA and f.parts[:-1] in exports]:
        found[listing] = "Gradescope's list of the submissions"
        submissions, depth = _submissions(listing), len(listing.parts) - 1
        for file in files:
            inside = file.parts[depth + 1 :]
            is_beside = inside and file.parts[:depth] == listing.parts[:-1]
            if is_beside and file.parts[depth].startswith("submission_"):
                found[file] = _origin(submissions.get(file.parts[depth]), inside)
    if not found and any(folder[-1].endswith("_export") for folder in exports if folder):
        raise CourseError(
            f"This is a Gradescope export without its {METADATA}, which says whose each "
            "submission is. Give the whole export."
        )
    return found


def _submissions(listing: File) -> dict[str, Any]:
    try:
        # Every value stays text, or the student id 0123 would be read as octal.
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        submissions = yaml.load(listing.read(), loader)
        if isinstance(submissions, dict):
            return submissions
    except (Unreadable, yaml.YAMLError):
        pass
    raise CourseError(f"{listing.label} is damaged: export the submissions again.")


def _fields(entry: Any) -> dict[str, Any]:
    """Ruby writes its keys as `:name`."""
    return {str(k).lstrip(":"): v for k, v in entry.items()} if isinstance(entry, dict) else {}


def _origin(entry: Any, inside: tuple[str, ...]) -> Origin | str:
    about = _fields(entry)
    members = list(filter(None, map(_submitter, about.get("submitters") or [])))
    if not members:
        return f"{METADATA} names nobody as its submitter"
    time = _time(str(about.get("created_at", "")))
    if len(members) == 1:
        return Origin(members[0], inside, time)
    key = " + ".join(sorted(member.key for member in members))
    return Origin(Identity("gradescope", key, key), inside, time, members=members)


def _submitter(entry: Any) -> Identity | None:
    about = {k: str(v).strip() for k, v in _fields(entry).items() if v not in ("null", "~")}
    name, number, email = (about.get(key, "") for key in ("name", "sid", "email"))
    ids = {
        kind: normalize_id(value) for kind, value in [("number", number), ("email", email)] if value
    }
    label = number or email or name
    return Identity("gradescope", normalize_id(email or label), label, name, ids) if label else None


def _time(text: str) -> str:
    try:
        parsed = datetime.fromisoformat(text.replace(" Z", "Z"))
    except ValueError:
        return read_time(text)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).isoformat()  # As YAML defines it.


SYSTEM = System("Gradescope", origins)
