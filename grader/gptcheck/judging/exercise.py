"""What the checks are made of: exercises, their cases, and what is found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any


class Call:
    """The arguments of one call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs


class WrongForm(Exception):
    """A result cannot be examined, since it is the wrong kind of thing. The message says how."""


@dataclass(frozen=True)
class Case:
    """One input on which an answer must agree with the reference."""

    call: Call
    when: str = ""  # What is special about it. Completes "It goes wrong ...".
    build: Call | None = None  # For a module: the constructor's arguments.
    training: bool = False
    gradients: bool = True
    tolerance: float = 1e-5  # As a fraction of the largest expected value.
    large: bool = False  # Slow, so it is run only on an answer that passes the cases before it.
    forgive_nan: bool = False  # For extreme values, where the contract does not ask for stability.


@dataclass(frozen=True)
class Exercise:
    """An exercise's reference answer, and how other answers are held against it."""

    reference: Any
    chapter: str
    # Smallest first, since the first failure is the evidence. Draws from torch's seeded generator.
    cases: Callable[[], Iterable[Case]]
    banned: frozenset[str] = frozenset()  # Names of torch functions that do the whole job.
    gradients: bool = True
    any_precision: bool = False  # A float64 result would do no harm.
    fills_first_argument: bool = False  # It is judged by the weights that it leaves there.
    may_change: int = 0  # How many leading arguments it is meant to change.
    # For an answer that is judged by its effects: from its result, and the arguments as it left
    # them, to what is compared.
    observe: Callable[[Any, Call], Any] | None = None
    summarise: Callable[[Any, Call], Any] | None = None  # For a random result: what to compare.
    own_mistakes_only: bool = False  # It is too slow to try its callees' known mistakes on.
    results: tuple[str, ...] = ()  # The names of a tuple's items.
    # Which properties hold, of: "rows" (of a batch are independent), "positions" (are), "causal".
    properties: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        return self.reference.__name__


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
