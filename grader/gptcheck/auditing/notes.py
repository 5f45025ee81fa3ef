"""What an audit has found so far: problems, choices of design, and steps that it does not know."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gptcheck.judging.findings import Place

MAX_PLACES = 3
MAX_NAMES_SHOWN = 3


@dataclass
class Problem:
    """One thing that is wrong, in however many blocks it shows."""

    cause: str  # A stable id. It is empty for a step that was not recognised.
    text: str
    places: tuple[Place, ...]
    is_symptom: bool = False  # It says how the model misbehaves, and another problem may say why.
    blocks: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Choice:
    """A legitimate way in which a model differs from GPT-2."""

    id: str
    text: str
    suits_gpt2_weights: bool  # GPT-2's published weights would still work in such a model.


class CannotFollow(Exception):
    """Stops the comparison of a model's steps. The message finishes "The audit could not ..."."""

    def __init__(self, message: str, places: Iterable[Place] = ()) -> None:
        super().__init__(message)
        self.places = list(places)


class Notes:
    """Collects findings, and keeps one of each that is repeated from block to block."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.unknowns: list[Problem] = []
        self.choices: dict[str, Choice] = {}
        self.warnings: list[Problem] = []  # They matter only for some uses of the model.
        self.has_checked_behaviour = False
        self.has_dropout = False
        self.block: int | None = None  # The block that is being looked at, if any.

    def problem(self, cause: str, text: str, places: Iterable[Place] = ()) -> None:
        self._add(self.problems, Problem(cause, text, _choose(places)))

    def symptom(self, cause: str, text: str, places: Iterable[Place] = ()) -> None:
        self._add(self.problems, Problem(cause, text, _choose(places), is_symptom=True))

    def warning(self, cause: str, text: str, places: Iterable[Place] = ()) -> None:
        self._add(self.warnings, Problem(cause, text, _choose(places)))

    def unknown(self, text: str, places: Iterable[Place] = ()) -> None:
        self._add(self.unknowns, Problem("", text, _choose(places)))

    def choice(self, id: str, text: str, suits_gpt2_weights: bool = False) -> None:
        self.choices.setdefault(id, Choice(id, text, suits_gpt2_weights))

    def _add(self, known: list[Problem], new: Problem) -> None:
        same = [old for old in known if _are_same(old, new)]
        if not same:
            known.append(new)
        problem = same[0] if same else new
        if same and problem.text == new.text:
            problem.places = _choose([*problem.places, *new.places])
        if self.block is not None:
            problem.blocks.add(self.block)


def list_names(names: list[str]) -> str:
    """Return a text such as "`a`, `b`, `c` and 9 more"."""
    shown = [f"`{name}`" for name in names[:MAX_NAMES_SHOWN]]
    if len(names) > MAX_NAMES_SHOWN:
        shown.append(f"{len(names) - MAX_NAMES_SHOWN} more")
    if len(shown) == 1:
        return shown[0]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def _are_same(one: Problem, other: Problem) -> bool:
    has_same_place = bool(one.places) and one.places[:1] == other.places[:1]
    return one.cause == other.cause and (one.text == other.text or has_same_place)


def _choose(places: Iterable[Place]) -> tuple[Place, ...]:
    """Return the first few places, with each line once."""
    by_line: dict[tuple[str, int], Place] = {}
    for place in places:
        by_line.setdefault((place.function, place.line), place)
    return tuple(by_line.values())[:MAX_PLACES]
