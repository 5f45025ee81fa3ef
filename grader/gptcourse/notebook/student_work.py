"""Sorting a submission's cells into its master's places, and saying what had to be mended."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import takewhile

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.definitions import holds_code
from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcheck.notebooks.statements import is_cell_magic, is_demonstration
from gptcourse.hashing import digest
from gptcourse.notebook.cells import Cell, Notebook, fingerprint, without_whitespace
from gptcourse.notebook.master import Master, defined_names
from gptcourse.notebook.stamps import edition
from gptcourse.notebook.written_answers import (
    Placed,
    Prose,
    Written,
    find_written,
    old_question,
    own_pictures,
    own_prose,
)
from gptcourse.sandbox.job import CHECK, Job, Limits

PUT_BACK = "was missing, and was put back"


@dataclass
class StudentWork:
    """A student's work, sorted into the master's places."""

    master: Master
    given: set[str]  # Fingerprints of the cells that the student was handed.
    code: list[str] = field(default_factory=list)  # What is to run, in the student's order.
    answers: dict[str, int] = field(default_factory=dict)  # Index into `code`, by grade id.
    positions: dict[str, int] = field(default_factory=dict)  # Of the instructor's own tests.
    written: dict[str, Written] = field(default_factory=dict)  # By grade id. Absent if none.
    # The student's own cells, by the master's cell that they follow: text, or an index into `code`.
    own: dict[int, list[int | Prose]] = field(default_factory=lambda: defaultdict(list))
    drawn: dict[int, dict[str, dict[str, str]]] = field(default_factory=dict)  # By index, too.
    notes: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)  # The student's own .py files.
    # By grade id: the question that the student was asked, where it has been changed since.
    old_questions: dict[str, str] = field(default_factory=dict)
    instructors_cells: list[int] = field(default_factory=list)  # Indexes into `code`.

    def job(self, seed: int | None, limits: Limits, hidden: list[str]) -> Job:
        master = self.master
        setup = master.graded.get(grade_ids.SETUP, {}).get("source", "")
        return Job(
            setup,
            self.code,
            master.tests,
            seed,
            limits,
            hidden,
            self.positions,
            master.files,
            modules=self.modules,
            hidden_tests=master.hidden_tests,
            instructors_cells=self.instructors_cells,
        )

    def is_answered(self, name: str) -> bool:
        """Whether an answer cell, of text or of code, is more than what was handed out."""
        if name in self.answers:
            source = self.code[self.answers[name]]
            return bool(source.strip()) and fingerprint({"source": source}) not in self.given
        return name in self.written

    def code_for(self, name: str) -> str:
        """A code answer, with the student's own cells straight after it."""
        after = self.own.get(self.master.places_by_id[name], [])
        parts = [self.code[self.answers[name]]] if self.is_answered(name) else []
        parts += [
            item.text if isinstance(item, Prose) else self.code[item]
            for item in after
            if item not in self.answers.values()
        ]
        return "\n\n".join(parts)

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been attempted. A name typed at the top is not an attempt."""
        master = self.master
        return not (
            any(map(self.is_answered, master.answers))
            or any(answer.is_in_place for answer in self.written.values())
            or (master.tasks and any(self.own.values()))
        )

    @property
    def digest(self) -> str:
        """The same for two copies of the same work, whatever their outputs."""
        own = [item for items in self.own.values() for item in items if isinstance(item, Prose)]
        written = {name: each.digest for name, each in self.written.items()}
        return digest([*self.code, *self.modules.values()], own, written)


def extract_work(notebook: Notebook, master: Master) -> StudentWork:
    """Work out which of a student's cells is which, by id where it can and else by content."""
    work = StudentWork(master, master.given | set(edition(notebook)))
    placed = _place(notebook, master, work.given)
    work.written, used = find_written(placed, master)
    present = {each.place for each in placed if each.is_masters}
    reached = -1
    for each in placed:
        for place in range(reached + 1, each.place + 1):
            _pass_by(place, place in present, work)
        reached = max(reached, each.place)
        _take(each, each.position in used, work)
    for place in range(reached + 1, len(master.notebook["cells"])):
        _pass_by(place, False, work)
    _place_answers(work)
    for name in master.wordings:
        has_an_answer = name in master.tasks or work.is_answered(name)
        if has_an_answer and (asked := old_question(name, placed, master)):
            work.old_questions[name] = asked
    _report(work, placed)
    return work


def _place(notebook: Notebook, master: Master, given: set[str]) -> list[Placed]:
    placed: list[Placed] = []
    place = -1
    for cell in notebook["cells"]:
        if not (cell["source"].strip() or grade_id(cell)):
            continue
        name, by_text = master.identity(cell, place), master.place_of(cell, place)
        by_id = master.places_by_id.get(name or str(cell.get("id")))
        found = by_id if name or by_text is None else by_text
        place = place if found is None else found
        is_given = fingerprint(cell) in given
        placed.append(Placed(cell, len(placed), name, place, found is not None, is_given))
    # An answer that defines nothing, and has lost its id, is the code that stands in its place.
    for name in [name for name in master.answers if all(each.name != name for each in placed)]:
        place = master.places_by_id[name]
        before = [each.position for each in placed if each.place == place - 1 and each.is_masters]
        there = takewhile(
            lambda each: not each.is_masters, placed[before[-1] + 1 :] if before else []
        )
        code = [each for each in there if each.cell.get("cell_type") == "code"]
        if code and not master.answers[name]:
            placed[code[0].position] = replace(code[0], name=name, place=place, is_masters=True)
    return placed


def _is_instructors_code(cell: Cell, master: Master) -> bool:
    """Code that an instructor has added, which stock nbgrader would run in its turn."""
    name = grade_id(cell)
    is_special = name == grade_ids.SETUP or name in master.answers or name in master.tests
    return cell["cell_type"] == "code" and not is_special and not is_demonstration(cell["source"])


def _pass_by(place: int, is_present: bool, work: StudentWork) -> None:
    """Give one of the master's cells its turn, whatever has become of the student's copy."""
    master = work.master
    cell = master.notebook["cells"][place]
    name = grade_id(cell)
    if name in master.tests and not CHECK.fullmatch(master.tests[name].strip()):
        work.positions[name] = len(work.code)
    elif _is_instructors_code(cell, master) and (grading(cell).get("locked") or not is_present):
        work.instructors_cells.append(len(work.code))
        work.code.append(cell["source"])


def _take(each: Placed, is_in_a_written_answer: bool, work: StudentWork) -> None:
    master, cell, name = work.master, each.cell, each.name
    source, is_given = cell["source"], each.is_given
    original = master.notebook["cells"][each.place] if each.is_masters else None
    if name in master.tests:
        _inspect_test(cell, name, work)
    if name in master.written or name in work.positions:
        return
    if original and _is_instructors_code(original, master):
        if not grading(original).get("locked"):
            if not is_given:
                work.own[each.place].append(len(work.code))
            work.instructors_cells.append(len(work.code))
            work.code.append(source)
    elif name in master.answers or (holds_code(cell) and not is_given):
        if not is_demonstration(source):
            if name in master.answers:
                work.answers[name] = len(work.code)
            work.own[each.place].append(len(work.code))
            work.drawn[len(work.code)] = own_pictures(cell, master)
            work.code.append(source)
    elif not is_given and not is_in_a_written_answer and (prose := own_prose(cell, master)):
        work.own[each.place].append(prose)


def _inspect_test(cell: Cell, name: str, work: StudentWork) -> None:
    with_hidden_tests = without_whitespace(work.master.tests[name])
    if (
        fingerprint(cell) not in work.given
        and without_whitespace(cell["source"]) != with_hidden_tests
    ):
        work.flags.append(f"the cell {name} was edited; the original was used")
    metadata = cell.get("metadata")
    if isinstance(metadata, dict) and "skip-execution" in str(metadata.get("tags")):
        work.flags.append(f"the cell {name} was tagged to be skipped; it was run")


def _place_answers(work: StudentWork) -> None:
    """The last cell that defines an exercise takes the place of the master's answer cell."""
    master = work.master
    for name, names in master.answers.items():
        holders = [
            i
            for i, source in enumerate(work.code)
            if names & defined_names(source) and not is_cell_magic(source)
        ]
        if holders:
            work.answers[name] = holders[-1]
        if len(holders) > 1:
            work.notes.append(f"`{min(names)}` is defined {len(holders)} times; the last counts")
    for test, position in work.positions.items():  # An answer may have been moved below its test.
        place = master.places_by_id[test]
        above = [i + 1 for name, i in work.answers.items() if master.places_by_id[name] < place]
        work.positions[test] = max([position, *above])


def _report(work: StudentWork, placed: list[Placed]) -> None:
    master, notes = work.master, work.notes
    seen: dict[str, list[Placed]] = defaultdict(list)
    for each in placed:
        seen[each.name].append(each)
    if seen.keys() - {"", *(grade_id(each.cell) for each in placed)}:
        notes.append("cells had lost their metadata, and were recognised by their content")
    for name, cell in master.graded.items():
        copies = seen[name]
        if name in master.written:
            if name in work.written and work.written[name].is_gathered:
                notes.append("the written answer includes text from outside its cell")
            elif name not in work.written and not copies:
                work.flags.append("the written answer's cell is missing")
        elif name in master.answers and copies and name not in work.answers:
            work.flags.append(
                f"the cell {name} is part of a %%demo cell, which grading does not run"
            )
        elif not copies and name not in work.answers:
            state = "is missing" if name in master.answers else PUT_BACK
            notes.append(f"the cell {name} {state}")
        if len(copies) > 1 and name not in master.answers:
            notes.append(f"the cell {name} was duplicated")
        if any(each.cell.get("cell_type") != cell["cell_type"] for each in copies):
            notes.append(f"the cell {name} had changed its type")
        exercise = name.removeprefix(grade_ids.ANSWER)
        tests = seen[grade_ids.CHECK + exercise] if exercise != name else []
        if copies and tests and tests[-1].position < copies[0].position:
            notes.append(f"the cell {name} was below its check")
