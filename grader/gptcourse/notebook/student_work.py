"""Extracting from a submission the work that is graded: code to run, and written answers.

Nothing of the master's is taken from the submission. Its tests and locked cells are the master's
own, whatever the student has done to their copies.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.definitions import holds_code
from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcheck.notebooks.statements import is_cell_magic, is_demonstration
from gptcourse.hashing import digest
from gptcourse.notebook import irregularities
from gptcourse.notebook.cells import Attachments, Cell, Notebook, defined_names, is_code, is_empty
from gptcourse.notebook.master import Master
from gptcourse.notebook.matching import Match, match_cells
from gptcourse.notebook.stamps import edition
from gptcourse.notebook.written_answers import (
    Prose,
    Written,
    find_old_question,
    find_written_answers,
    students_pictures,
    students_prose,
)
from gptcourse.sandbox.job import CHECK, Job, Limits


@dataclass
class StudentWork:
    """A student's work, sorted into the master's places."""

    master: Master
    handed_out: set[str]  # The fingerprints of the cells that the student was given.
    code: list[str] = field(default_factory=list)  # The cells to run, in the student's order.
    # The index into `code` of each code answer, by grade id.
    answers: dict[str, int] = field(default_factory=dict)
    # How many of `code` run before each of the instructor's own tests, by grade id.
    positions: dict[str, int] = field(default_factory=dict)
    written: dict[str, Written] = field(default_factory=dict)  # By grade id. Absent if blank.
    # What the student wrote at or after each of the master's places: an index into `code`, or text.
    own: dict[int, list[int | Prose]] = field(default_factory=lambda: defaultdict(list))
    # The pictures that a code cell had drawn, by index into `code`.
    drawn: dict[int, Attachments] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # Damage that did no harm.
    flags: list[str] = field(default_factory=list)  # What a person should look at.
    modules: dict[str, str] = field(default_factory=dict)  # The student's own .py files.
    # The question that the student was asked, where it has been changed since, by grade id.
    old_questions: dict[str, str] = field(default_factory=dict)
    instructors_cells: list[int] = field(default_factory=list)  # Indexes into `code`.

    def job(self, seed: int | None, limits: Limits, hidden: list[str]) -> Job:
        """Return what the sandbox is to run. `hidden` are folders that it must not read."""
        setup = self.master.graded.get(grade_ids.SETUP)
        return Job(
            setup=setup["source"] if setup else "",
            cells=self.code,
            tests=self.master.tests,
            seed=seed,
            limits=limits,
            hidden=hidden,
            positions=self.positions,
            files=self.master.files,
            modules=self.modules,
            hidden_tests=self.master.hidden_tests,
            instructors_cells=self.instructors_cells,
        )

    def is_answered(self, name: str) -> bool:
        """Return whether an answer, of text or of code, is more than what was handed out."""
        if name not in self.answers:
            return name in self.written
        source = self.code[self.answers[name]]
        return bool(source.strip()) and self.master.fingerprint(source) not in self.handed_out

    def code_for(self, name: str) -> str:
        """Return a code answer, with the student's own cells straight after it, for a marker."""
        parts = []
        if self.is_answered(name):
            parts.append(self.code[self.answers[name]])
        for item in self.own.get(self.master.places_by_id[name], []):
            if isinstance(item, Prose):
                parts.append(item.text)
            elif item not in self.answers.values():
                parts.append(self.code[item])
        return "\n\n".join(parts)

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been attempted. A name typed at the top is not an attempt."""
        if any(self.is_answered(name) for name in self.master.answers):
            return False
        if any(answer.is_in_place for answer in self.written.values()):
            return False
        # A task has no cell of its own, so any of the student's cells may be its answer.
        return not (self.master.tasks and any(self.own.values()))

    @property
    def digest(self) -> str:
        """An id that is the same for two copies of the same work, whatever their outputs."""
        prose = [item for items in self.own.values() for item in items if isinstance(item, Prose)]
        written = {name: answer.digest for name, answer in self.written.items()}
        return digest([*self.code, *self.modules.values()], prose, written)


def extract_work(notebook: Notebook, master: Master) -> StudentWork:
    """Return the work in a student's notebook, with notes on whatever was out of order."""
    work = StudentWork(master, master.fingerprints | set(edition(notebook)))
    cells = [cell for cell in notebook["cells"] if grade_id(cell) or not is_empty(cell)]
    matches = match_cells(cells, master, work.handed_out)

    work.written, in_written_answers = find_written_answers(matches, master)
    _collect_cells(work, matches, in_written_answers)
    _take_last_definitions(work)
    _put_tests_after_their_answers(work)
    for name in master.wordings:
        is_marked = name in master.tasks or work.is_answered(name)
        if is_marked and (question := find_old_question(name, matches, master)):
            work.old_questions[name] = question

    work.notes += irregularities.find_notes(matches, master, work.answers, work.written)
    work.flags += irregularities.find_flags(matches, master, work.answers, work.written)
    return work


def _collect_cells(work: StudentWork, matches: list[Match], in_written_answers: set[int]) -> None:
    """Go down the student's cells, and give each of the master's its turn as it is passed."""
    present = {match.place for match in matches if match.is_matched}
    next_place = 0
    for match in matches:
        while next_place <= match.place:
            _add_masters_cell(work, next_place, is_present=next_place in present)
            next_place += 1
        _add_students_cell(work, match, is_in_written_answer=match.index in in_written_answers)
    for place in range(next_place, len(work.master.cells)):
        _add_masters_cell(work, place, is_present=False)


def _add_masters_cell(work: StudentWork, place: int, is_present: bool) -> None:
    """Schedule an instructor's test, or code of theirs that is locked or has been deleted."""
    master = work.master
    cell = master.cells[place]
    name = grade_id(cell)
    if name in master.tests:
        is_courses_check = CHECK.fullmatch(master.tests[name].strip())
        if not is_courses_check:  # The course's checks run last, and so need no position.
            work.positions[name] = len(work.code)
    elif _is_instructors_code(cell, master) and (grading(cell).get("locked") or not is_present):
        work.instructors_cells.append(_add_code(work, cell["source"]))


def _add_students_cell(work: StudentWork, match: Match, is_in_written_answer: bool) -> None:
    master = work.master
    cell = match.cell
    if match.name in master.written or match.name in work.positions:
        return  # Written answers are collected already, and the master's copy of a test is run.

    if match.is_matched and _is_instructors_code(master.cells[match.place], master):
        if grading(master.cells[match.place]).get("locked"):
            return  # The master's copy is run.
        index = _add_code(work, cell["source"])
        work.instructors_cells.append(index)
        if not match.is_unchanged:
            work.own[match.place].append(index)
    elif match.name in master.answers or (holds_code(cell) and not match.is_unchanged):
        if is_demonstration(cell["source"]):
            return
        index = _add_code(work, cell["source"])
        work.own[match.place].append(index)
        work.drawn[index] = students_pictures(cell, master)
        if match.name in master.answers:
            work.answers[match.name] = index
    elif not match.is_unchanged and not is_in_written_answer:
        prose = students_prose(cell, master)
        if prose:
            work.own[match.place].append(prose)


def _add_code(work: StudentWork, source: str) -> int:
    """Add a cell to those that will run, and return its index."""
    work.code.append(source)
    return len(work.code) - 1


def _is_instructors_code(original: Cell, master: Master) -> bool:
    """Return whether a master's cell is plain code, which stock nbgrader would run in its turn."""
    if not is_code(original):
        return False
    name = grade_id(original)
    if name == grade_ids.SETUP or name in master.answers or name in master.tests:
        return False
    return not is_demonstration(original["source"])


def _take_last_definitions(work: StudentWork) -> None:
    """Make the last cell that defines an exercise its answer, whichever cell that is."""
    defined_by_cell = [
        set() if is_cell_magic(source) else defined_names(source) for source in work.code
    ]
    for name, wanted in work.master.answers.items():
        indexes = [index for index, defined in enumerate(defined_by_cell) if wanted & defined]
        if indexes:
            work.answers[name] = indexes[-1]
        if len(indexes) > 1:
            work.notes.append(f"`{min(wanted)}` is defined {len(indexes)} times; the last counts")


def _put_tests_after_their_answers(work: StudentWork) -> None:
    """Delay each test until the answers above it in the master have run. They may have moved."""
    places = work.master.places_by_id
    for test in work.positions:
        for answer, index in work.answers.items():
            if places[answer] < places[test]:
                work.positions[test] = max(work.positions[test], index + 1)
