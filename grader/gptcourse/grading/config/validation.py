"""The types that a setting can have, and the message for a value that does not fit.

pydantic does the checking, but its own messages are for programmers, so none is ever shown. A
validator here raises ValueError with the end of a sentence, such as "must be a time", and
`describe_error` puts the setting and its table in front of that.
"""

from dataclasses import fields
from datetime import datetime, tzinfo
from pathlib import PurePosixPath
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    StrictFloat,
    StrictStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from gptcourse import errors
from gptcourse.grading.config.snippets import table_heading, toml_string
from gptcourse.grading.config.typed_times import read_due
from gptcourse.notebook.locations import chapter_names

# The metadata of a field of a `TomlTable` that is not a key in the file.
NOT_A_SETTING = {"is_setting": False}
MOVE_TIME_ZONE = "Move it to the top of the file, above every [heading]"
FILES_EXAMPLE = 'as in `"02" = ["data.csv"]`'
# What to say for pydantic's own kinds of error.
REQUIREMENTS = {
    "bool_type": "must be true or false",
    "dataclass_type": "must be a table",
    "dict_type": "must be a table",
    "float_type": "must be a number",
    "int_type": "must be a whole number",
    "list_type": "must be a list",
    "missing": "must be given",
    "string_type": "must be text in quotes",
}
OTHER_REQUIREMENT = "cannot have that value. See docs/course.md"


class UnknownSetting(ValueError):
    """A table has a key that is none of its settings."""

    def __init__(self, key: str, settings: list[str]) -> None:
        hint = MOVE_TIME_ZONE if key == "time_zone" else f"It takes {', '.join(settings)}"
        super().__init__(f"has no setting {toml_string(key)}. {hint}")


class TomlTable:
    """The base of a dataclass that mirrors a table of course.toml, with a field for each key."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_settings(cls, table: Any) -> Any:
        if isinstance(table, dict):
            settings = setting_names(cls)
            for key in table:
                if key not in settings:
                    raise UnknownSetting(key, settings)
        return table


def setting_names(table_class: Any) -> list[str]:
    """Return the keys that a table may have in the file."""
    return [field.name for field in fields(table_class) if field.metadata != NOT_A_SETTING]


def refuse_with(requirement: str) -> WrapValidator:
    """Return an annotation that gives one message for whatever is wrong with a value."""

    def validate(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(requirement) from None

    return WrapValidator(validate)


def read_zone(name: object) -> tzinfo:
    """Return the time zone of a name such as "Europe/Berlin"."""
    if not isinstance(name, str):
        raise ValueError('must be text in quotes, as in "Europe/Berlin"')
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f'must be a name such as "Europe/Berlin": there is no time zone {toml_string(name)}'
        ) from None


def _read_chapters(selection: object) -> list[str]:
    """Return the full names of the chapters in a list such as ["02", 3], or in "02,03"."""
    if isinstance(selection, list):
        selection = ",".join(str(chapter) for chapter in selection)
    try:
        return chapter_names(str(selection))
    except errors.CourseError as error:
        raise ValueError(
            f'must list chapters, as in `chapters = ["02", "03"]`. {error.message}'
        ) from None


def _require_chapter(key: str) -> str:
    """Refuse a key of [files] that names no chapter."""
    try:
        chapter_names(key)
    except errors.CourseError:
        raise ValueError(f"must be a chapter, {FILES_EXAMPLE}") from None
    return key


def _normalize_path(path: str) -> str:
    """Return a path with forward slashes, and with no "./" or final slash."""
    return PurePosixPath(path.replace("\\", "/")).as_posix()


def _remove_hash_sign(submission_id: str) -> str:
    """Return an id without the "#" that stands before it in grades.csv."""
    return submission_id.lstrip("#")


# A strict number is not "0.1" or true. NaN is within no range.
Share = Annotated[StrictFloat, Field(ge=0, le=1), refuse_with("must be a number from 0 to 1")]
Days = Annotated[StrictFloat, Field(ge=0, le=1000), refuse_with("must be a number from 0 to 1,000")]
Minutes = Annotated[
    StrictFloat, Field(ge=0, le=1_000_000), refuse_with("must be a number from 0 to 1,000,000")
]
Time = Annotated[
    datetime, PlainValidator(read_due), refuse_with("must be a time, as in 2026-03-01T23:59:00")
]
TimeZone = Annotated[tzinfo, PlainValidator(read_zone)]
Chapters = Annotated[list[str], PlainValidator(_read_chapters)]
ChapterKey = Annotated[str, AfterValidator(_require_chapter)]
FilePaths = Annotated[
    list[Annotated[StrictStr, AfterValidator(_normalize_path)]],
    refuse_with(f"needs a list of names, {FILES_EXAMPLE}"),
]
SubmissionId = Annotated[str, AfterValidator(_remove_hash_sign)]


def describe_error(error: ValidationError) -> str:
    """Return the first thing that is wrong, as in `"due" under [assignments.x] must be a time`."""
    details = error.errors()[0]
    path = _path_in_file(details["loc"])
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, UnknownSetting):
        table = table_heading(path) if path else "the top of the file"
        return f"{table} {cause}"
    if not path:
        return str(cause)  # A check of the whole file gives a whole sentence.

    requirement = cause or REQUIREMENTS.get(details["type"], OTHER_REQUIREMENT)
    *table_path, key = path
    if table_path:
        return f"{toml_string(key)} under {table_heading(table_path)} {requirement}"
    return f"{toml_string(key)} {requirement}"


def _path_in_file(location: tuple[int | str, ...]) -> list[str]:
    """Return the keys that lead to a setting in the file, given where pydantic found an error."""
    # pydantic adds "[key]" where a key is wrong, and not its value.
    path = [step for step in location if isinstance(step, str) and step != "[key]"]
    if path[:2] == ["credit", "causes"]:
        path.remove("causes")  # In the file, the causes stand directly under [credit].
    return path
