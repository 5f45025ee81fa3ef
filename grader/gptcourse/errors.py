"""A lazy import of `gptref.CourseError`, the error for whatever a user can put right.

Importing gptref loads torch, which takes seconds. So a module that `--help` imports writes
`from gptcourse import errors` and `raise errors.CourseError(...)`, and pays only when it raises.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gptref import CourseError as CourseError


def __getattr__(name: str) -> type:
    """Import CourseError when it is first used."""
    if name != "CourseError":
        raise AttributeError(name)
    from gptref import CourseError

    return CourseError
