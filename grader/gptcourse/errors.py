"""`errors.CourseError`, for modules that must load at once. gptref loads torch, in seconds."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gptref import CourseError as CourseError


def __getattr__(name: str) -> type:
    if name != "CourseError":
        raise AttributeError(name)
    from gptref import CourseError

    return CourseError
