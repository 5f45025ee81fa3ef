"""A folder for each student, as in nbgrader's submitted/, or notebooks named after students."""

import unicodedata
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

from dateutil.tz import gettz

from gptcourse.files import decoded
from gptcourse.grading.common.names import normalize_id
from gptcourse.grading.common.times import read_time
from gptcourse.grading.ledger.records import Flag, Identity
from gptcourse.grading.lms.system import Known, Origin, Origins, System
from gptcourse.notebook.archives import File, Unreadable

TIMESTAMP = "timestamp.txt"
SECRET = "submission_secret.txt"  # nbgrader's exchange adds it to a submission.
OUR_TIMESTAMP = ".gptcourse"  # A copy of a timestamp that is there only for formgrader's lists.
WRAPPERS = ("submitted", "submissions")
LEARNERS_FOLDERS = {"my-work", "chapters", "solutions", "backups"}


def submitter(name: str) -> Identity:
    name = unicodedata.normalize("NFC", name)
    return Identity("folder", name, name, ids={"any": normalize_id(name)})


def without_our_timestamps(files: list[File]) -> list[File]:
    """They are the times of other files than any that an instructor may put beside them."""
    ours = {file.parts[:-1]: file for file in files if file.parts[-1] == OUR_TIMESTAMP}

    def is_ours(file: File) -> bool:
        with suppress(Unreadable):
            if file.parts[:-1] in ours and file.parts[-1] in (OUR_TIMESTAMP, TIMESTAMP):
                return file.read() == ours[file.parts[:-1]].read()
        return False

    return [file for file in files if not is_ours(file)]


def origins(files: list[File], known: Known) -> Origins:
    return at_depth(files, _wrapping_depth([file.parts for file in files], known.chapters), known)


def at_depth(files: list[File], depth: int, known: Known) -> Origins:
    """Whose each file is, if the students' own folders lie inside `depth` others."""
    times = {file.parts[:-1]: _time(file) for file in files if file.parts[-1] == TIMESTAMP}
    secrets = {file.parts[:-1]: _secret(file) for file in files if file.parts[-1] == SECRET}
    found: Origins = {}
    for file in files:
        path = file.parts[depth:]
        stem, dot, _ = "".join(path).partition(".ipynb")
        if file.parts[-1] in (TIMESTAMP, SECRET):
            found[file] = "a receipt"
        elif len(path) > 1:
            above = (file.parts[:end] for end in range(len(file.parts) - 1, depth, -1))
            time = next((times[folder] for folder in above if folder in times), None)
            flags = [Flag(f"its {TIMESTAMP} holds no time that can be read")] * (time == "")
            found[file] = Origin(
                submitter(path[0]),
                path[1:],
                time or "",
                flags=flags,
                secret=secrets.get(file.parts[:-1], ""),
            )
        elif dot and stem and not stem.startswith(tuple(known.chapters)):
            found[file] = Origin(submitter(stem), path)
    return found


def _secret(file: File) -> str:
    try:
        return decoded(file.read())[:200]
    except Unreadable:
        return ""


def _time(file: File) -> str:
    """nbgrader writes a date, a time and a zone. With no zone it means UTC."""
    try:
        text = decoded(file.read()).strip()[:80]
    except (Unreadable, ValueError):
        return ""
    clock, _, zone = text.rpartition(" ")
    with suppress(ValueError, OverflowError, OSError):
        if zone[:1].isalpha() and (named := gettz(zone)):
            return datetime.fromisoformat(clock).replace(tzinfo=named).isoformat()
        parsed = datetime.fromisoformat(text)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).isoformat()
    return read_time(text)


def _wrapping_depth(paths: list[tuple[str, ...]], chapters: Collection[str]) -> int:
    """How many folders wrap the students' own, as in submitted/ or a zipped folder."""
    paths = [path for path in paths if len(path) > 1]
    depth = wrapping = 0
    while len({path[depth] for path in paths}) == 1:
        is_wrapper = paths[0][depth].lower() in WRAPPERS
        inside = [path for path in paths if len(path) > depth + 2]
        below = {path[depth + 1] for path in inside}
        loose = sum(".ipynb" in path[-1] for path in paths if len(path) <= depth + 2)
        if is_wrapper and loose:
            return depth + 1
        if not below or loose >= len(below) or below & {*chapters, *LEARNERS_FOLDERS}:
            break
        # A lone folder in a lone folder may be one student's, unless its name says otherwise.
        if len(below) > 1 or is_wrapper:
            wrapping = depth + 1
        paths, depth = inside, depth + 1
    return wrapping


SYSTEM = System("plain folders", origins)
