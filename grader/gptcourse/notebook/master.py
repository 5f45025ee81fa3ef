"""A chapter as it was handed out, and telling which chapter a notebook is."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcheck.notebooks.reading import read_notebook
from gptcourse.hashing import digest
from gptcourse.notebook import figures
from gptcourse.notebook.cells import Cell, Notebook, fingerprint, without_whitespace
from gptcourse.notebook.locations import notebooks
from gptcourse.notebook.stamps import edition
from gptref import CourseError

DELIMITER = re.compile(r"(?m)^.*\b(BEGIN|END) (SOLUTION|MARK SCHEME)\b.*\n?")
SHARED_CELLS = 6  # With this many of a chapter's cells, a notebook is that chapter.


def notebook_if_whole(path: Path) -> Notebook | None:
    with suppress(CourseError):
        return read_notebook(path)
    return None


def defined_names(source: str) -> set[str]:
    """The names that a cell defines. It need not parse."""
    return set(re.findall(r"^(?:def|class) +(\w+)", source, re.MULTILINE))


def wording(question: Cell) -> str:
    """A question without the prose before it, or its heading, which states the points."""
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


def questions_in(notebook: Notebook) -> Iterator[tuple[Cell, str]]:
    """Each cell that a person marks, with what it asks. A task holds its own question."""
    for before, cell in pairwise(notebook["cells"]):
        kind = grading(cell)
        if kind.get("task"):
            yield cell, wording(cell)
        elif kind.get("solution") and cell["cell_type"] != "code":
            yield cell, wording(before)
        elif kind.get("solution") and kind.get("grade"):
            yield cell, wording(before) if before["cell_type"] == "markdown" else ""


def tests_in(notebook: Notebook) -> dict[str, str]:
    """A notebook's test cells, by grade id."""
    return {
        grade_id(cell): cell["source"]
        for cell in notebook["cells"]
        if cell["cell_type"] == "code"
        and grading(cell).get("grade")
        and not grading(cell).get("solution")
    }


@dataclass
class Master:
    chapter: str
    notebook: Notebook  # The learner's edition.
    tests: dict[str, str]  # Test cells by grade id, hidden tests and all.
    earlier: list[Notebook] = field(default_factory=list)  # Other editions that students may have.
    solved: list[Notebook] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # The instructor's data, in base 64.

    @classmethod
    def read(cls, released: Path, source: Path) -> "Master":
        solved = read_notebook(source)
        return cls(released.stem, read_notebook(released), tests_in(solved), solved=[solved])

    @cached_property
    def version(self) -> str:
        """Changes with anything that a student's notebook is read or run against."""
        cells = [(cell["source"], grading(cell)) for cell in self.notebook["cells"]]
        return digest(cells, self.tests, self.files)

    @cached_property
    def graded(self) -> dict[str, Cell]:
        return {grade_id(cell): cell for cell in self.notebook["cells"] if grade_id(cell)}

    @cached_property
    def answers(self) -> dict[str, set[str]]:
        """The names that each code answer defines, by grade id."""
        return {
            name: defined_names(cell["source"])
            for name, cell in self.graded.items()
            if grading(cell).get("solution") and cell["cell_type"] == "code"
        }

    @cached_property
    def written(self) -> list[str]:
        """The grade ids of the written answers."""
        solutions = [name for name, cell in self.graded.items() if grading(cell).get("solution")]
        return [name for name in solutions if name not in self.answers]

    @cached_property
    def hidden_tests(self) -> list[str]:
        """The grade ids of the tests that have lines which students are not shown."""
        shown = tests_in(self.notebook)
        return [
            name
            for name, source in self.tests.items()
            if without_whitespace(source) != without_whitespace(shown.get(name, ""))
        ]

    @cached_property
    def tasks(self) -> list[str]:
        """The grade ids of nbgrader's tasks, for which a person marks the notebook as a whole."""
        return [name for name, cell in self.graded.items() if grading(cell).get("task")]

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Where each text stands. nbgrader's stubs stand in several places."""
        found: dict[str, list[int]] = {}
        for place, cell in enumerate(self.notebook["cells"]):
            found.setdefault(without_whitespace(cell["source"]), []).append(place)
        return found

    @cached_property
    def places_by_id(self) -> dict[str, int]:
        """Where each cell stands, by its grade id and by its cell id."""
        numbered = list(enumerate(self.notebook["cells"]))
        by_cell_id = {cell["id"]: place for place, cell in numbered if cell.get("id")}
        return by_cell_id | {grade_id(cell): place for place, cell in numbered if grade_id(cell)}

    @cached_property
    def given(self) -> set[str]:
        """The fingerprint of every cell that any edition has handed out."""
        return {fingerprint(c) for each in [self.notebook, *self.earlier] for c in each["cells"]}

    @cached_property
    def given_lines(self) -> set[str]:
        """Every line that the course wrote, but for the model written answers."""
        cells = [cell for each in [self.notebook, *self.earlier] for cell in each["cells"]]
        cells += [c for each in self.solved for c in each["cells"] if c["cell_type"] == "code"]
        return {without_whitespace(line) for cell in cells for line in cell["source"].splitlines()}

    @cached_property
    def wordings(self) -> dict[str, list[str]]:
        """Each question that a person marks, as it is now, and then as other editions had it."""
        asked: dict[str, list[str]] = {}
        retired = []  # A written question may have been replaced by one with another id.
        for notebook in [self.notebook, *self.earlier]:
            for cell, text in questions_in(notebook):
                if grade_id(cell) in self.graded:
                    asked.setdefault(grade_id(cell), []).append(text)
                elif cell["cell_type"] != "code":
                    retired.append(text)
        for name in self.written:
            asked[name] = [*asked.get(name, [""]), *retired]
        return {name: list(dict.fromkeys(texts)) for name, texts in asked.items()}

    @cached_property
    def pictures(self) -> set[str]:
        """The names of the course's own figures."""
        editions = [self.notebook, *self.earlier]
        return {name for each in editions for name in figures.by_name(each["cells"])}

    @cached_property
    def captions(self) -> set[str]:
        """What the course's own figures are said to show."""
        return figures.captions(c for each in [self.notebook, *self.earlier] for c in each["cells"])

    def place_of(self, cell: Cell, after: int = -1) -> int | None:
        """Where a cell of just this text stands: the next such after a place, if there is one."""
        places = self.places.get(without_whitespace(cell["source"]))
        return next((place for place in places if place > after), places[-1]) if places else None

    def identity(self, cell: Cell, after: int = -1) -> str:
        """The grade id of the master's cell that this one is, or "" for any other."""
        for name in (grade_id(cell), cell.get("id")):
            if isinstance(name, str) and name in self.graded:
                return name
        if (place := self.place_of(cell, after)) is not None:
            return grade_id(self.notebook["cells"][place])
        defined = defined_names(cell["source"]) if cell.get("cell_type") == "code" else set()
        return next((name for name, names in self.answers.items() if names & defined), "")

    def question(self, name: str) -> str:
        """The text before an answer's cell, or a task's own."""
        cells, place = self.notebook["cells"], self.places_by_id[name]
        before = cells[place if name in self.tasks else max(place - 1, 0)]
        return wording(before) if before["cell_type"] == "markdown" else ""

    def model_answers(self, name: str) -> list[str]:
        """The course's own, and then the instructor's, each with its rubric."""
        found = (c["source"] for each in self.solved for c in each["cells"] if grade_id(c) == name)
        return [DELIMITER.sub("", text).strip() for text in found]

    def rubric(self, name: str) -> str:
        return "".join(self.model_answers(name)[-1:])

    def points(self, name: str) -> float:
        return float(grading(self.graded[name]).get("points", 0))

    def is_marked_by_hand(self, answer: str) -> bool:
        return bool(grading(self.graded[answer]).get("grade"))

    def is_solved_copy(self, notebook: Notebook) -> bool:
        """Whether a notebook is the course's own solutions, with nothing changed."""
        texts = [
            without_whitespace(cell["source"])
            for cell in notebook["cells"]
            if cell["source"].strip()
        ]
        return any(
            texts == [without_whitespace(c["source"]) for c in each["cells"]]
            for each in self.solved
        )


@cache
def packaged_masters() -> dict[str, Master]:
    """The chapters as this release of the course has them."""
    solved = notebooks("solutions")
    return {name: Master.read(path, solved[name]) for name, path in notebooks("chapters").items()}


def chapter_of(notebook: Notebook, named: str = "", others: Iterable[Master] = ()) -> str | None:
    """The chapter whose text and exercises a notebook holds most of, whatever it is called.

    `named` is the chapter that its file's name suggests. `others` are an instructor's notebooks.
    """
    sources = [cell["source"] for cell in notebook["cells"]]
    texts = {without_whitespace(source) for source in sources}
    defined = set().union(*map(defined_names, sources))
    ids = {grade_id(cell) for cell in notebook["cells"]} - {""}
    stamped = edition(notebook)

    def likeness(master: Master) -> tuple[bool, int, bool, str]:
        answers = [n for n, names in master.answers.items() if n in ids or names & defined]
        shared = len(texts & master.places.keys())
        is_bare = ids <= master.graded.keys()  # One `softmax` does not make an exam a chapter.
        recognised = (
            shared >= SHARED_CELLS
            or (is_bare and 2 * len(answers) > len(master.answers) and bool(answers))
            or (is_bare and len(ids) > 1)
            or (bool(answers) and master.chapter == named)
            or (is_bare and bool(answers and stamped) and stamped == edition(master.notebook))
        )
        # On a tie the later chapter wins, since earlier answers get pasted into later ones.
        whole = len(texts) == len(master.places)
        return recognised, shared + len(answers), whole, master.chapter

    recognised, *_, chapter = max(map(likeness, [*packaged_masters().values(), *others]))
    return chapter if recognised else None
