"""What is found wrong with an answer, and the report that tells it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Place:
    """A line of the learner's code, perhaps with a stretch of it marked."""

    function: str
    line: int
    text: str = ""
    start: int = 0
    end: int = 0

    def __str__(self) -> str:
        code = self.text.strip()
        return f"In `{self.function}`, line {self.line}" + (f": `{code}`" if code else ".")


@dataclass(frozen=True)
class Sample:
    """A small window on a wrong result, beside the same window on the right one."""

    caption: str
    got: list[list[str]]
    expected: list[list[str]]
    wrong: list[list[bool]]


@dataclass(frozen=True)
class Finding:
    """What is wrong with an answer."""

    causes: tuple[str, ...]  # Stable ids. Empty if no cause was found.
    lines: tuple[str, ...]
    hint: str = ""  # Where to look. It is left out once the place is known.
    part: str = ""  # The parameter that it is about.
    places: tuple[Place, ...] = ()  # Where the fault is. Each is among the lines too.
    sample: Sample | None = None
    is_whole: bool | None = None  # Whether the causes are all that is wrong, if that is known.


def finding(cause: str | None, *lines: str, hint: str = "") -> Finding:
    """A finding with one cause, or with None for an unexplained one."""
    return Finding((cause,) if cause else (), tuple(line for line in lines if line), hint)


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
    places: tuple[Place, ...] = field(default=(), repr=False)
    sample: Sample | None = field(default=None, repr=False)
    is_whole: bool | None = field(default=None, repr=False)
    # The large cases that a passing answer was too slow for, as in "with 1024 tokens".
    skipped: tuple[str, ...] = field(default=(), repr=False)
