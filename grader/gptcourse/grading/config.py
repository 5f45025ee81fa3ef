"""course.toml: what the instructor declares. The one place that says what an assignment is."""

import json
import math
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path, PurePosixPath
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tomlkit
import tzlocal

from gptcourse import errors
from gptcourse.files import decoded, write_if_absent, write_whole
from gptcourse.grading.common.file_names import usable_filename
from gptcourse.notebook.locations import chapter_names

SETTINGS = "course.toml"
EARLIEST_YEAR, LATEST_YEAR = 1990, 2200
TYPED_TIME = re.compile(
    r"(?P<date>\d{4}-?\d\d-?\d\d)"
    r"(?:(?:T| +)(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<offset>Z|UTC|[+-](?:0\d|1[0-4])(?::?\d\d)?)?)?)?",
    re.ASCII,
)
TEMPLATE = """\
# What you declare about your course. docs/course.md describes every setting.

# time_zone = "America/New_York"

[late]
# grace_minutes = 15
# share_per_day = 0.1

# Files beside a chapter that are to go out with it, although its notebook does not name them.
[files]
# "02" = ["words.txt", "pictures"]

# A share of the points for a diagnosed mistake. The report gives each mistake's line.
[credit]
# forgive_helpers = true
# "variance-n-minus-1" = { share = 0.5, comment = "Divide by D." }

# Two names that are one person.
[same]
# "finn" = "foxfinn_106"

# Hand-ins, or whole downloads, that are not to count.
[ignore]
# "3fa2c1d0" = "why"

# Flagged hand-ins that you have looked at, and found right as they stand.
[checked]
# "3fa2c1d0" = "why"

# When a hand-in came, where the LMS does not say.
[handed_in]
# "3fa2c1d0" = 2026-03-02T10:00:00
"""


# No attempt, no honest one, or nothing that is known of it.
EARN_NOTHING = {
    "checker-failed",
    "not-defined",
    "not-written",
    "patches-checker",
    "stopped",
    "unexplained",
    "uses-reference",
}


@dataclass(frozen=True)
class Allowance:
    share: float = 0
    comment: str = ""


@dataclass(frozen=True)
class Credit:
    causes: dict[str, Allowance] = field(default_factory=dict)
    forgive_helpers: bool = False

    def __bool__(self) -> bool:
        return bool(self.causes) or self.forgive_helpers


@dataclass(frozen=True)
class Assignment:
    name: str
    chapters: list[str]
    column: str = ""  # Its title in the LMS, if that is not its name.
    due: datetime | None = None
    groups: bool = False  # Any member's hand-in is the group's.
    extensions: dict[str, float] = field(default_factory=dict)  # In days, by student.
    is_declared: bool = True

    @property
    def filename(self) -> str:
        return usable_filename(re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", self.name))


@dataclass(frozen=True)
class Late:
    """The table [late]."""

    grace_minutes: float = 0
    share_per_day: float = 0

    @property
    def grace(self) -> timedelta:
        return timedelta(minutes=self.grace_minutes)


@dataclass(frozen=True)
class Settings:
    zone: tzinfo = UTC
    has_zone: bool = False
    declared: list[Assignment] = field(default_factory=list)
    late: Late = Late()
    same: dict[str, str] = field(default_factory=dict)
    ignored: Collection[str] = ()
    checked: Collection[str] = ()
    handed_in: dict[str, datetime] = field(default_factory=dict)
    credit: Credit = field(default_factory=Credit)
    files: dict[str, list[str]] = field(default_factory=dict)  # Listed as public, by chapter.

    def assignment_of(self, chapter: str) -> Assignment:
        """A chapter that is in no declared assignment is one by itself."""
        found = [assignment for assignment in self.declared if chapter in assignment.chapters]
        return found[0] if found else Assignment(chapter, [chapter], is_declared=False)

    def find(self, name: str) -> Assignment | None:
        wanted = name.casefold().split()
        return next((a for a in self.declared if a.name.casefold().split() == wanted), None)

    def named(self, name: str) -> Assignment:
        """The assignment that --assignment names."""
        if found := self.find(name):
            return found
        for chapter in chapter_names():
            own = self.assignment_of(chapter)
            if name.zfill(2) in (chapter, chapter[:2]) and not own.is_declared:
                return own
        known = ", ".join(toml_string(assignment.name) for assignment in self.declared)
        others = f", only {known}" if known else ""
        raise errors.CourseError(
            f"{SETTINGS} declares no assignment {toml_string(name)}{others}. "
            f"To declare it, run `release --assignment {toml_string(name)} --chapters ...`."
        )


def toml_string(text: str) -> str:
    """Text as TOML has it."""
    return json.dumps(text, ensure_ascii=False)


def line_to_add(table: str, key: str, value: str) -> str:
    """An instruction that gives the very line to type."""
    return f"add `{toml_string(key)} = {value}` under [{table}] in {SETTINGS}"


def read_settings(course: Path) -> Settings:
    return _checked(_text_of(course), course / SETTINGS)


def begin_settings(course: Path) -> None:
    write_if_absent(course / SETTINGS, TEMPLATE.encode())


def _text_of(course: Path) -> str:
    path = course / SETTINGS
    return decoded(path.read_bytes()).replace("\r\n", "\n") if path.exists() else TEMPLATE


def declare_machines_zone(course: Path) -> str:
    """Write this machine's time zone into course.toml, and return it. "" if it has none."""
    try:
        tzlocal.reload_localzone()
        name = tzlocal.get_localzone_name()
        _zone(name or "")
    except (LookupError, ValueError, OSError):
        return ""
    line, text = f"time_zone = {toml_string(name)}\n", _text_of(course)
    example = '# time_zone = "America/New_York"\n'
    top, heading, rest = text.partition("\n[")  # Below a heading, it would be part of that table.
    top = top.replace(example, line, 1) if example in top else line + top
    save_settings(course, top + heading + rest)
    return name


def with_assignment(course: Path, name: str, chapters: list[str], due: datetime | None) -> str:
    """The text of course.toml with an assignment added or changed, and the comments kept."""
    path = course / SETTINGS
    document = tomlkit.parse(_text_of(course))
    assignments = document.setdefault("assignments", tomlkit.table(is_super_table=True))
    table = assignments.setdefault(name, tomlkit.table())
    table["chapters"] = chapters
    if due:
        table["due"] = due
    text = tomlkit.dumps(document)
    _checked(text, path)
    return text


def save_settings(course: Path, text: str) -> None:
    write_whole(course / SETTINGS, text.encode())


def read_due(value: Any) -> datetime:
    """A time as it is typed. A date alone means the end of that day."""
    if isinstance(value, str):
        value = _parse_time(value)
    if not isinstance(value, date) or not EARLIEST_YEAR <= value.year <= LATEST_YEAR:
        raise ValueError(value)
    if isinstance(value, datetime):
        return value
    return datetime.combine(value, time(23, 59, 59))


def _parse_time(text: str) -> date:
    """Python's own reader would take the 59 of "23.59" for a fraction of a second."""
    match = TYPED_TIME.fullmatch(text.strip())
    if not match:
        raise ValueError(text)
    day = date.fromisoformat(match["date"])
    if not match["hour"]:
        return day
    clock = f"{match['hour']:0>2}:{match['minute'] or '00'}:{match['second'] or '00'}"
    offset = (match["offset"] or "").replace("UTC", "Z")
    return datetime.fromisoformat(f"{day}T{clock}{offset}")


def _checked(text: str, path: Path) -> Settings:
    try:
        return _settings(tomllib.loads(text))
    except ValueError as error:
        reason = str(error).rstrip(".").replace("Cannot overwrite a value", "this is there twice")
        if at := re.search(r"at line (\d+)", reason):
            reason += f": `{text.split(chr(10))[int(at[1]) - 1].strip()[:80]}`"
        raise errors.CourseError(f"{path} needs mending: {reason}.") from None


def _settings(data: dict[str, Any]) -> Settings:
    tables = ["assignments", "late", "same", "ignore", "checked", "handed_in", "credit", "files"]
    _only(data, ["time_zone", *tables], "the top of the file")
    assignments, late, same, ignore, checked, handed_in, credit, files = (
        _get(data, key, dict, {}) for key in tables
    )
    _only(late, ["grace_minutes", "share_per_day"], "[late]")
    if "time_zone" in [*same, *ignore, *checked, *handed_in, *credit, *files]:
        raise ValueError("move time_zone to the top of the file, above every [heading]")
    declared = [_assignment(name, _get(assignments, name, dict, {})) for name in assignments]
    for index, one in enumerate(declared):
        for other in declared[:index]:
            names = f"{toml_string(other.name)} and {toml_string(one.name)}"
            if shared := sorted({*one.chapters} & {*other.chapters}):
                raise ValueError(f"{shared[0]} would be in both {names}, and can be in only one")
            if one.filename.casefold() == other.filename.casefold():
                raise ValueError(f"the names {names} are too alike")
    return Settings(
        _zone(_get(data, "time_zone", str, "UTC")),
        "time_zone" in data,
        declared,
        Late(_amount(late, "grace_minutes", 10**6), _amount(late, "share_per_day", 1)),
        {key: _get(same, key, str, "") for key in same},
        {key.lstrip("#") for key in ignore},
        {key.lstrip("#") for key in checked},
        {key.lstrip("#"): _time(handed_in, key) for key in handed_in},
        Credit(
            {cause: _allowance(credit, cause) for cause in credit if cause != "forgive_helpers"},
            _get(credit, "forgive_helpers", bool, False),
        ),
        _public_files(files),
    )


def _public_files(table: dict[str, Any]) -> dict[str, list[str]]:
    by_chapter: dict[str, list[str]] = {}
    for key, names in table.items():
        example = 'as in `"02" = ["data.csv"]`'
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"under [files], {toml_string(key)} needs a list of names, {example}")
        try:
            chapters = chapter_names(key)
        except errors.CourseError:
            raise ValueError(
                f"under [files], {toml_string(key)} must be a chapter, {example}"
            ) from None
        paths = [PurePosixPath(name.replace("\\", "/")).as_posix() for name in names]
        for chapter in chapters:
            by_chapter.setdefault(chapter, []).extend(paths)
    return by_chapter


def _allowance(credit: dict[str, Any], cause: str) -> Allowance:
    """A table, or a share alone."""
    given = credit[cause] if isinstance(credit[cause], dict) else {"share": credit[cause]}
    _only(given, ["share", "comment"], f"{toml_string(cause)} under [credit]")
    try:
        allowance = Allowance(_amount(given, "share", 1), _get(given, "comment", str, ""))
    except ValueError as error:
        raise ValueError(f"for {toml_string(cause)} under [credit], {error}") from None
    if allowance.share and cause in EARN_NOTHING:
        raise ValueError(
            f"{toml_string(cause)} is no diagnosed mistake, so it can have only a comment"
        )
    return allowance


def _assignment(name: str, table: dict[str, Any]) -> Assignment:
    where = f"[assignments.{toml_string(name)}]"
    _only(table, ["chapters", "column", "due", "groups", "extensions"], where)
    if not 0 < len(name.strip()) <= 100:
        raise ValueError("an assignment's name must have 1 to 100 characters")
    listed = table.get("chapters") or name
    try:
        chapters = chapter_names(
            ",".join(map(str, listed)) if type(listed) is list else str(listed)
        )
    except errors.CourseError as error:
        raise ValueError(f'{where} needs `chapters = ["02", ...]`. {error.message}') from None
    extensions = _get(table, "extensions", dict, {})
    return Assignment(
        name,
        chapters,
        _get(table, "column", str, ""),
        _time(table, "due") if "due" in table else None,
        _get(table, "groups", bool, False),
        {student: _amount(extensions, student, 1000) for student in extensions},
    )


def _only(table: dict[str, Any], known: list[str], where: str) -> None:
    if unknown := [key for key in table if key not in known]:
        hint = "It goes at the top" if unknown[0] == "time_zone" else f"It takes {', '.join(known)}"
        raise ValueError(f"{where} has no setting {toml_string(unknown[0])}. {hint}")


def _get(table: dict[str, Any], key: str, kind: type, default: Any) -> Any:
    value = table.get(key, default)
    if not isinstance(value, kind):
        form = {dict: "a table", str: "text in quotes", bool: "true or false"}[kind]
        raise ValueError(f"{toml_string(key)} must be {form}")
    return value


def _amount(table: dict[str, Any], key: str, most: float) -> float:
    value = table.get(key, 0)
    if type(value) not in (int, float) or math.isnan(value) or not 0 <= value <= most:
        raise ValueError(f"{toml_string(key)} must be a number from 0 to {most:,}")
    return value


def _time(table: dict[str, Any], key: str) -> datetime:
    try:
        return read_due(table[key])
    except ValueError:
        raise ValueError(f"{toml_string(key)} must be a time, as in 2026-03-01T23:59:00") from None


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f'there is no time zone {toml_string(name)}: try "Europe/Berlin"'
        ) from None
