"""Which cells have to run before a demonstration can."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gptcheck.notebooks.statements import demonstration_body, start_of, statements


@dataclass(frozen=True)
class Cell:
    start: str  # Its first line of code, by which a learner can find it.
    needs: frozenset[str]
    makes: frozenset[str]

    @classmethod
    def of(cls, source: str) -> "Cell":
        code = demonstration_body(source) or source
        needs: set[str] = set()
        makes: set[str] = set()
        for statement in statements(code):
            needs |= statement.uses - makes - statement.binds
            makes |= statement.binds
        lines = (line for line in code.splitlines() if line.strip() and line.lstrip()[0] != "#")
        return cls(start_of(next(lines, "")), frozenset(needs), frozenset(makes))


def yet_to_run(names: Iterable[str], cells: list[Cell], defined: Collection[str]) -> list[Cell]:
    """The cells that make the undefined among these names, and those that they need, in order."""
    found: set[Cell] = set()
    waiting = set(names)
    while waiting:
        name = waiting.pop()
        maker = next((cell for cell in cells if name in cell.makes), None)
        if name not in defined and maker and maker not in found:
            found.add(maker)
            waiting |= maker.needs
    return sorted(found, key=cells.index)


def advice(name: str, to_run: list[Cell]) -> str:
    first, *others = to_run
    rest = f", and the {len(others)} after it that this one needs" if others else ""
    shortcut = " Run > Run All Above Selected Cell does that." * bool(others)
    return (
        f"This uses `{name}`, which does not exist yet. "
        f"First run the cell that begins `{first.start}`{rest}.{shortcut}"
    )
