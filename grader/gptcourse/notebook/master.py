"""The master: a chapter as it was handed out, which a student's notebook is read against.

Graded cells are known by nbgrader's grade id, which the code calls a cell's `name`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

from gptcheck.notebooks.grade_ids import CHALLENGE, grade_id, grading
from gptcheck.notebooks.reading import read_notebook
from gptcourse.hashing import digest
from gptcourse.notebook import figures
from gptcourse.notebook.cells import (
    Cell,
    Notebook,
    defined_names,
    fingerprint_text,
    is_code,
    is_empty,
    without_whitespace,
)
from gptcourse.notebook.locations import notebooks
from gptref import CourseError

# A line that marks where a solution or a rubric begins or ends, in a solved notebook.
DELIMITER = re.compile(r"(?m)^.*\b(BEGIN|END) (SOLUTION|MARK SCHEME)\b.*\n?")


@dataclass
class Master:
    """A chapter's blank notebook, with all else that is needed to read a student's copy of it."""

    chapter: str
    notebook: Notebook  # The learner's edition.
    tests: dict[str, str]  # The source of each test cell, with its hidden lines, by grade id.
    earlier: list[Notebook] = field(default_factory=list)  # Other editions that students may have.
    solved: list[Notebook] = field(default_factory=list)  # The course's, then the instructor's.
    files: dict[str, str] = field(default_factory=dict)  # The instructor's data, in base 64.

    @property
    def cells(self) -> list[Cell]:
        return self.notebook["cells"]

    @cached_property
    def version(self) -> str:
        """A digest that changes with anything that a student's notebook is read or run against."""
        cells = [(cell["source"], grading(cell)) for cell in self.cells]
        return digest(cells, self.tests, self.files)

    # The graded cells.

    @cached_property
    def graded(self) -> dict[str, Cell]:
        """Every cell that has a grade id, by that id."""
        return {grade_id(cell): cell for cell in self.cells if grade_id(cell)}

    @cached_property
    def answers(self) -> dict[str, set[str]]:
        """The names that each code answer defines, by grade id."""
        return {
            name: defined_names(cell["source"])
            for name, cell in self.graded.items()
            if grading(cell).get("solution") and is_code(cell)
        }

    @cached_property
    def written(self) -> list[str]:
        """The grade ids of the written answers."""
        return [
            name
            for name, cell in self.graded.items()
            if grading(cell).get("solution") and not is_code(cell)
        ]

    @cached_property
    def tasks(self) -> list[str]:
        """The grade ids of nbgrader's tasks, for which a person marks the notebook as a whole."""
        return [name for name, cell in self.graded.items() if grading(cell).get("task")]

    @cached_property
    def hidden_tests(self) -> list[str]:
        """The grade ids of the tests that have lines which students are not shown."""
        shown = tests_in(self.notebook)
        return [
            name
            for name, source in self.tests.items()
            if without_whitespace(source) != without_whitespace(shown.get(name, ""))
        ]

    def points(self, name: str) -> float:
        return float(grading(self.graded[name]).get("points", 0))

    def is_marked_by_hand(self, answer: str) -> bool:
        return bool(grading(self.graded[answer]).get("grade"))

    # Where a cell stands.

    @cached_property
    def places_by_id(self) -> dict[str, int]:
        """The place of each cell, by its cell id and by its grade id."""
        by_cell_id = {cell["id"]: place for place, cell in enumerate(self.cells) if cell.get("id")}
        by_grade_id = {
            grade_id(cell): place for place, cell in enumerate(self.cells) if grade_id(cell)
        }
        return by_cell_id | by_grade_id

    @cached_property
    def places_by_text(self) -> dict[str, list[int]]:
        """The places of each text, without its white space. nbgrader's stubs have several."""
        places: dict[str, list[int]] = {}
        for place, cell in enumerate(self.cells):
            places.setdefault(self._texts[cell["source"]], []).append(place)
        return places

    def find_text(self, source: str) -> list[int]:
        """Return the places of the cells with this text, whatever its white space."""
        text = self._texts.get(source) or without_whitespace(source)
        return self.places_by_text.get(text, [])

    # What the course wrote, and so the student did not.

    @cached_property
    def fingerprints(self) -> set[str]:
        """The fingerprint of every cell that any edition has handed out."""
        return set(self._fingerprints_by_source.values())

    def fingerprint(self, source: str) -> str:
        """Return the fingerprint of any text. That of a course's cell is only looked up."""
        return self._fingerprints_by_source.get(source) or fingerprint_text(source)

    @cached_property
    def course_lines(self) -> set[str]:
        """Every line that the course wrote, without white space, but for model written answers."""
        sources = set(self._fingerprints_by_source)
        for solved in self.solved:
            sources.update(cell["source"] for cell in solved["cells"] if is_code(cell))
        return {without_whitespace(line) for source in sources for line in source.splitlines()}

    @cached_property
    def pictures(self) -> set[str]:
        """The names of the course's own figures."""
        return set(figures.by_name(self._cells_of_all_editions()))

    @cached_property
    def captions(self) -> set[str]:
        """The captions of the course's own figures."""
        return figures.captions(self._cells_of_all_editions())

    def is_solved_copy(self, notebook: Notebook) -> bool:
        """Return whether a notebook is the course's own solutions, with nothing changed."""
        cells = [cell for cell in notebook["cells"] if not is_empty(cell)]
        return any(_have_same_texts(cells, solved["cells"]) for solved in self.solved)

    # The questions that a person marks.

    @cached_property
    def wordings(self) -> dict[str, list[str]]:
        """The wordings of each question that a person marks: today's, and then other editions'."""
        wordings: dict[str, list[str]] = {}
        retired = []  # A written question may have been replaced by one with another id.
        for notebook in [self.notebook, *self.earlier]:
            for cell, text in questions_in(notebook):
                if grade_id(cell) in self.graded:
                    wordings.setdefault(grade_id(cell), []).append(text)
                elif not is_code(cell):
                    retired.append(text)
        for name in self.written:
            wordings[name] = wordings.get(name, [""]) + retired
        return {name: list(dict.fromkeys(texts)) for name, texts in wordings.items()}

    def question(self, name: str) -> str:
        """Return the text before an answer's cell, or a task's own text."""
        place = self.places_by_id[name]
        if name not in self.tasks and place > 0:
            place -= 1
        cell = self.cells[place]
        return wording(cell) if cell["cell_type"] == "markdown" else ""

    def model_answers(self, name: str) -> list[str]:
        """Return the course's model answer, and then the instructor's, each with its rubric."""
        answers = []
        for solved in self.solved:
            for cell in solved["cells"]:
                if grade_id(cell) == name:
                    answers.append(DELIMITER.sub("", cell["source"]).strip())
        return answers

    def rubric(self, name: str) -> str:
        """Return the model answer to mark by: the instructor's, if there is one."""
        answers = self.model_answers(name)
        return answers[-1] if answers else ""

    # Most of a submission is the course's cells, unchanged, and most of that is figures. These two
    # tables save every submission from working through that text again.

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {cell["source"]: without_whitespace(cell["source"]) for cell in self.cells}

    @cached_property
    def _fingerprints_by_source(self) -> dict[str, str]:
        sources = {cell["source"] for cell in self._cells_of_all_editions()}
        return {source: fingerprint_text(source) for source in sources}

    def _cells_of_all_editions(self) -> Iterator[Cell]:
        for notebook in [self.notebook, *self.earlier]:
            yield from notebook["cells"]


def _have_same_texts(first: list[Cell], second: list[Cell]) -> bool:
    return len(first) == len(second) and all(
        without_whitespace(one["source"]) == without_whitespace(other["source"])
        for one, other in zip(first, second, strict=True)
    )


def is_challenge(cell: Cell) -> bool:
    """Return whether a cell is the answer to a challenge. It has no grade id, only a cell id."""
    return str(cell.get("id")).startswith(CHALLENGE)


def is_answer_cell(cell: Cell) -> bool:
    """Return whether one of a master's cells is there for the learner to write in."""
    return bool(grading(cell).get("solution")) or is_challenge(cell)


def tests_in(notebook: Notebook) -> dict[str, str]:
    """Return the source of each of a notebook's test cells, by grade id."""
    return {
        grade_id(cell): cell["source"]
        for cell in notebook["cells"]
        if is_code(cell) and grading(cell).get("grade") and not grading(cell).get("solution")
    }


def questions_in(notebook: Notebook) -> Iterator[tuple[Cell, str]]:
    """Yield each cell that a person marks, with its question. A task holds its own question."""
    for before, cell in pairwise(notebook["cells"]):
        metadata = grading(cell)
        if metadata.get("task"):
            yield cell, wording(cell)
        elif metadata.get("solution") and not is_code(cell):
            yield cell, wording(before)
        elif metadata.get("solution") and metadata.get("grade"):
            is_after_prose = before.get("cell_type") == "markdown"
            yield cell, wording(before) if is_after_prose else ""


def wording(question: Cell) -> str:
    """Return the text after a cell's last heading.

    That leaves out the prose before the question, and its heading, which states the points.
    """
    lines: list[str] = []
    is_in_code = False  # There, a line that begins with # is a comment.
    for line in question["source"].split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            is_in_code = not is_in_code
        if not is_in_code and re.match(r"#+ ", line):
            lines = []
        else:
            lines.append(line)
    return "\n".join(lines).strip()


def notebook_if_whole(path: Path) -> Notebook | None:
    """Return the notebook in a file, or None if the file is missing or damaged."""
    try:
        return read_notebook(path)
    except CourseError:
        return None


class PackagedMasters(Mapping[str, Master]):
    """The course's own chapters, by name. Each file is read when it is first needed."""

    def __init__(self) -> None:
        self._blank_paths = notebooks("chapters")
        self._solved_paths = notebooks("solutions")
        self._unsolved: dict[str, Master] = {}
        self._masters: dict[str, Master] = {}

    def __getitem__(self, chapter: str) -> Master:
        if chapter not in self._masters:
            blank = self.without_solutions(chapter).notebook
            solved = read_notebook(self._solved_paths[chapter])
            self._masters[chapter] = Master(chapter, blank, tests_in(solved), solved=[solved])
        return self._masters[chapter]

    def without_solutions(self, chapter: str) -> Master:
        """Return a master that lacks the solved notebook and its tests, and so reads one file."""
        if chapter not in self._unsolved:
            self._unsolved[chapter] = Master(chapter, read_notebook(self._blank_paths[chapter]), {})
        return self._unsolved[chapter]

    def __contains__(self, chapter: object) -> bool:
        return chapter in self._blank_paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._blank_paths)

    def __len__(self) -> int:
        return len(self._blank_paths)


@cache
def packaged_masters() -> PackagedMasters:
    """Return the chapters as this release of the course has them."""
    return PackagedMasters()
