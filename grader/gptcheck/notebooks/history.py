"""The kinds of mistake that a learner has made, kept beside their chapters for `practice`."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gptcheck.topics import EXERCISES

FILE = ".mistakes-1.txt"  # The number is that of the format: an exercise and a cause, on each line.
NO_MISTAKES = {"not-written", "not-defined", "name-rebound", "checker-failed"}


def mistakes_made(folder: Path) -> set[tuple[str, str]]:
    """Pairs of an exercise and a cause."""
    with suppress(OSError):
        lines = (folder / FILE).read_text("ascii", errors="replace").splitlines()
        return {(words[0], words[1]) for words in map(str.split, lines) if len(words) == 2}
    return set()


def record_mistakes(folder: Path, exercise: str, causes: Iterable[str]) -> None:
    """Note a failure, if this is a folder of chapters. One that cannot be written to is left."""
    made = {(exercise, cause) for cause in [*causes] or ["unexplained"] if cause not in NO_MISTAKES}
    with suppress(OSError):
        new = sorted(made - mistakes_made(folder))
        if new and (folder / f"{EXERCISES[exercise].chapter}.ipynb").is_file():
            with (folder / FILE).open("a", encoding="ascii") as file:
                file.writelines(f"{name} {cause}\n" for name, cause in new)
