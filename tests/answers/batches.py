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
SAMPLES = FOLDER.with_name("slips.txt")  # Each note begins with the causes that must be told.
MARKS = re.compile(r"(?m)(?:\s*#!\d(?:[ ,]+!?\d)*)+ *$")


@dataclass(frozen=True)
class Entry:
    place: str
    is_right: bool
    exercise: str
    note: str
    marked: str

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
        """For each mistake, its lines."""
        found = defaultdict(set)
        for number, line in enumerate(self.marked.split("\n"), 1):
            for mistake in re.findall(r"\d", "".join(MARKS.findall(line))):
                found[mistake].add(number)
        return [found[mistake] for mistake in sorted(found)]

    def is_pointed_to(self, report):
        """Whether a report names a line of one of the mistakes."""
        named = {place.line for place in report.places}
        return any(named & lines for lines in self.faulty_lines)


def entries(*paths):
    found = []
    for path in paths or sorted(FOLDER.glob("*.txt")):
        pieces = re.split(r"(?m)^### (wrong|right) (\w+) \| (.*)\n", path.read_text("utf-8"))[1:]
        for at, (kind, name, note, code) in enumerate(zip(*[iter(pieces)] * 4, strict=True)):
            found.append(Entry(f"{path.stem}.{at}", kind == "right", name, note, code.rstrip()))
    return found
