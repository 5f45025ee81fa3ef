"""Working out which cells have to run before a demonstration can, from the names that they use."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gptcheck.notebooks.statements import demonstration_body, start_of, statements


@dataclass(frozen=True)
class Cell:
    """What a code cell needs from other cells, and what it gives them."""

    start: str  # Its first line of code, by which a learner can find it.
    needs: frozenset[str]  # The names that it uses before it has defined them itself.
    makes: frozenset[str]  # The names that it defines.

    @classmethod
    def of(cls, source: str) -> "Cell":
        code = demonstration_body(source) or source
        needs: set[str] = set()
        makes: set[str] = set()
        for statement in statements(code):
            needs |= statement.uses - makes - statement.binds
            makes |= statement.binds
        return cls(start_of(_first_code_line(code)), frozenset(needs), frozenset(makes))


def _first_code_line(code: str) -> str:
    for line in code.splitlines():
        if line.strip() and not line.lstrip().startswith("#"):
            return line
    return ""


def cells_to_run(names: Iterable[str], cells: list[Cell], defined: Collection[str]) -> list[Cell]:
    """Return the cells that make the names not yet `defined`, and those they need, in order."""
    to_run: set[Cell] = set()
    waiting = set(names)
    while waiting:
        name = waiting.pop()
        if name in defined:
            continue
        maker = next((cell for cell in cells if name in cell.makes), None)
        if maker and maker not in to_run:
            to_run.add(maker)
            waiting |= maker.needs
    return sorted(to_run, key=cells.index)


def advice(name: str, to_run: list[Cell]) -> str:
    """Return a message that tells the learner to run these cells, so that `name` will exist."""
    first, *others = to_run
    message = (
        f"This uses `{name}`, which does not exist yet. "
        f"First run the cell that begins `{first.start}`"
    )
    if not others:
        return f"{message}."
    return (
        f"{message}, and the {len(others)} after it that this one needs. "
        "Run > Run All Above Selected Cell does that."
    )
