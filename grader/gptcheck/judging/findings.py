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
class Report:
    """The verdict on one answer."""

    exercise: str
    passed: bool
    message: str
    causes: tuple[str, ...] = ()
    printed: str = field(default="", repr=False)  # What the answer printed or warned, in one run.
