"""What is found wrong with an answer, and the report that tells it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    """What is wrong with an answer."""

    causes: tuple[str, ...]  # Stable ids. Empty if no cause was found.
    lines: tuple[str, ...]


def finding(cause: str | None, *lines: str) -> Finding:
    """A finding with one cause, or with None for an unexplained one."""
    return Finding((cause,) if cause else (), tuple(line for line in lines if line))


@dataclass(frozen=True)
class Failure:
    """What the judging knows of a wrong answer. With nothing set, some trial's result is wrong."""

    finding: Finding | None = None  # A rule that it breaks.
    error: BaseException | None = None  # What it raised outside a trial, or what stopped it.
    closing: str = ""  # A last line, which says what the check was doing.


@dataclass(frozen=True)
class Report:
    """The verdict on one answer."""

    exercise: str
    passed: bool
    message: str
    causes: tuple[str, ...] = ()
    printed: str = field(default="", repr=False)  # What the answer printed or warned, in one run.

    @classmethod
    def failing(
        cls, name: str, fault: Finding, state: str = "does not pass yet", printed: str = ""
    ) -> "Report":
        return cls(
            name, False, "\n".join([f"`{name}` {state}.", *fault.lines]), fault.causes, printed
        )
