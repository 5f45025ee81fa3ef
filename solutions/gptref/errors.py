"""The one error that reaches users, from any of the course's packages."""

from click import ClickException


class CourseError(ClickException, ValueError):
    """Bad input. The message is one line: the cause, then the fix. A command shows only that."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return [str(self)]
