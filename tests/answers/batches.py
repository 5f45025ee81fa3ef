"""Batches of answers as text, each run as a notebook's cell would be. All are model-written.

An entry begins `### wrong NAME | note` or `### right NAME | note`. In a wrong one, `#!1` ends the
lines that a tutor could fairly point to for its first mistake, and `#!2` those for its second.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from gptcheck.notebooks.assembling import define_answer

FOLDER = Path(__file__).parent / "fresh"
# In this file each note begins with the causes that must be named, and then a colon.
SAMPLES = FOLDER.with_name("small_mistakes.txt")
# The causes that the checker gave wrong answers in FOLDER, when they were last recorded.
RECORDED_CAUSES = FOLDER.with_name("fresh_causes.txt")

ENTRY = re.compile(
    r"^### (?P<kind>wrong|right) (?P<exercise>\w+) \| (?P<note>[^\n]*)\n"
    r"(?P<code>.*?)(?=^### (?:wrong|right) |\Z)",
    re.MULTILINE | re.DOTALL,
)
MARKS = re.compile(r"(?m)(?:\s*#!\d(?:[ ,]+!?\d)*)+ *$")


@dataclass(frozen=True)
class Entry:
    """One answer of a batch."""

    place: str  # Its file and its index there, as in "b6-early.12".
    is_right: bool
    exercise: str
    note: str
    marked: str  # Its code, with the marks still in it.

    def __str__(self):
        return f"{self.place}:{self.exercise}"

    @property
    def answer(self):
        lines = [MARKS.sub("", line) for line in self.marked.split("\n")]
        return define_answer(self.exercise, "\n".join(lines))

    @property
    def causes(self):
        return set(self.note.partition(":")[0].split())

    @property
    def faulty_lines(self):
        """Return, for each mistake, the numbers of its lines."""
        lines_by_mistake = defaultdict(set)
        for number, line in enumerate(self.marked.split("\n"), 1):
            for mistake in re.findall(r"\d", "".join(MARKS.findall(line))):
                lines_by_mistake[mistake].add(number)
        return [lines_by_mistake[mistake] for mistake in sorted(lines_by_mistake)]

    def is_pointed_to(self, report):
        """Return whether a report shows a line of one of the mistakes."""
        return any(self._is_faulty(place) for place in report.places)

    def is_pointed_to_first(self, report):
        """Return whether the first line that a report shows is such a line."""
        return bool(report.places) and self._is_faulty(report.places[0])

    def _is_faulty(self, place):
        return any(place.line in lines for lines in self.faulty_lines)


def entries(*paths):
    """Return the entries of some files, or of all the fresh batches."""
    result = []
    for path in paths or sorted(FOLDER.glob("*.txt")):
        for index, match in enumerate(ENTRY.finditer(path.read_text("utf-8"))):
            entry = Entry(
                place=f"{path.stem}.{index}",
                is_right=match["kind"] == "right",
                exercise=match["exercise"],
                note=match["note"],
                marked=match["code"].rstrip(),
            )
            result.append(entry)
    return result


def read_recorded_causes():
    """Return the recorded causes of wrong entries, by their place."""
    recorded = {}
    for line in RECORDED_CAUSES.read_text("utf-8").splitlines():
        place, *causes = line.split()
        recorded[place] = tuple(causes)
    return recorded


def write_recorded_causes(recorded):
    lines = [" ".join([place, *causes]) + "\n" for place, causes in recorded.items()]
    RECORDED_CAUSES.write_text("".join(lines), "utf-8")
