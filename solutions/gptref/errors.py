"""The one error that reaches users, from any of the course's packages."""

from click import ClickException


class CourseError(ClickException, ValueError):
    """The error for anything that a user can put right, such as a missing file or a bad size.

    Its message is one line: the cause, and then the fix. A command or a notebook shows only that,
    with no traceback. It is also a `ValueError`.
    """

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return [str(self)]
