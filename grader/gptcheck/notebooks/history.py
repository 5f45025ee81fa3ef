"""The kinds of mistake that a learner has made, kept beside their chapters for `practice`."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gptcheck.topics import EXERCISES

FILE = ".mistakes-1.txt"  # The number is that of the format: an exercise and a cause, on each line.
# A check can fail for these causes without the learner having got anything wrong.
NOT_MISTAKES = {"not-written", "not-defined", "name-rebound", "checker-failed"}
UNEXPLAINED = "unexplained"  # Recorded for a failure whose cause was not found.


def mistakes_made(folder: Path) -> set[tuple[str, str]]:
    """Return the recorded (exercise, cause) pairs. A line that is damaged is passed over."""
    try:
        text = (folder / FILE).read_text("ascii", errors="replace")
    except OSError:
        return set()
    mistakes = set()
    for line in text.splitlines():
        match line.split():
            case [exercise, cause]:
                mistakes.add((exercise, cause))
    return mistakes


def record_mistakes(folder: Path, exercise: str, causes: Iterable[str]) -> None:
    """Add the causes of a failed check to the folder's file, unless they are in it already.

    Nothing is written if the exercise's chapter is not in the folder, or if that is read-only.
    """
    all_causes = set(causes) or {UNEXPLAINED}
    mistakes = {(exercise, cause) for cause in all_causes - NOT_MISTAKES}
    new_mistakes = sorted(mistakes - mistakes_made(folder))
    with suppress(OSError):
        if new_mistakes and (folder / f"{EXERCISES[exercise].chapter}.ipynb").is_file():
            with (folder / FILE).open("a", encoding="ascii") as file:
                file.writelines(f"{name} {cause}\n" for name, cause in new_mistakes)
