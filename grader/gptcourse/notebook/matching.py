"""Deciding which of a student's cells is which of the master's.

Students delete, copy, move and retype cells, and some editors drop ids and metadata. Grading,
`start --update` and `repair` all begin with `match_cells`, and then decide what to make of it.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum, auto

from gptcheck.notebooks.grade_ids import grade_id
from gptcheck.notebooks.statements import is_demonstration
from gptcourse.notebook.cells import Cell, defined_names, is_code, is_empty
from gptcourse.notebook.master import Master, is_answer_cell

TOP = -1  # The place that a cell follows when it is above all of the master's.
LEAST_LIKENESS = 0.6  # The share of its words that an edited cell must have kept.
MOST_COMPARED = 3000  # Characters of each cell. Comparing takes quadratic time.


class Rule(Enum):
    """The ways to recognise a cell, in the order in which they are tried."""

    GRADE_ID = auto()  # It has a graded cell's id, in its metadata or as its cell id.
    TEXT = auto()  # It has the cell's text, apart from white space.
    DEFINITION = auto()  # It defines a function or class that an answer cell defines.
    CELL_ID = auto()  # It has the cell's id, with another text.
    POSITION = auto()  # It stands where a missing answer cell should be, and is of its kind.
    LIKENESS = auto()  # It stands where a missing cell should be, and has most of its words.


@dataclass
class Match:
    """One of a student's cells, and where in the master it belongs."""

    cell: Cell
    index: int  # Among the student's cells.
    is_unchanged: bool  # Its text is as it was handed out, in whichever edition.
    place: int  # Of the master's cell that it is. If it is none, of the one that it follows.
    rule: Rule | None = None  # None if it is none of the master's cells.
    name: str = ""  # The grade id of the master's cell, unless the rule is CELL_ID.

    @property
    def is_matched(self) -> bool:
        return self.rule is not None


def match_cells(
    cells: list[Cell],
    master: Master,
    handed_out: Collection[str],
    one_to_one: bool = False,
    fragments: Collection[int] = (),
) -> list[Match]:
    """Return a `Match` for each of a student's cells, in their order.

    `handed_out` has the fingerprints of the cells that the student was given.

    Several cells may match the same place, as copies of an answer do. With `one_to_one`, only the
    best of them does, and looser rules then guess at the places that are left. Grading does
    without those guesses. `fragments` are the indexes of any cells cut out of a merged cell.
    """
    # First by what each cell holds.
    rules: list[tuple[Rule, FindPlace]] = [
        (Rule.GRADE_ID, _find_by_grade_id),
        (Rule.TEXT, _find_by_text),
        (Rule.DEFINITION, _find_by_definition),
        (Rule.CELL_ID, _find_by_cell_id),
    ]
    matches = []
    place = TOP
    for index, cell in enumerate(cells):
        match = Match(cell, index, master.fingerprint(cell["source"]) in handed_out, place)
        for rule, find_place in rules:
            candidate = find_place(cell, master, place)
            if candidate is not None:
                _assign(match, candidate, rule, master)
                break
        place = match.place
        matches.append(match)

    # Then, for the master's cells that are still missing, by where a cell stands.
    _match_nameless_answers(matches, master)
    if one_to_one:
        pairing = _Pairing(matches, master)
        pairing.keep_best_copies()
        pairing.guess_by_definition()
        pairing.guess_by_position_or_likeness(fragments)
        pairing.apply()
    return matches


def _assign(match: Match, place: int, rule: Rule, master: Master) -> None:
    match.place = place
    match.rule = rule
    # A cell id outlasts whatever is typed into its cell, so alone it makes no cell a graded one.
    match.name = "" if rule is Rule.CELL_ID else grade_id(master.cells[place])


# Each takes a cell, the master and the place of the cell above, and returns a place or None.
FindPlace = Callable[[Cell, Master, int], int | None]


def _find_by_grade_id(cell: Cell, master: Master, above: int) -> int | None:
    # The course's graded cells have their grade id as their cell id too.
    for name in (grade_id(cell), cell.get("id")):
        if isinstance(name, str) and name in master.graded:
            return master.places_by_id[name]
    return None


def _find_by_text(cell: Cell, master: Master, above: int) -> int | None:
    """Where several cells have this text, take the next one down, or failing that the last."""
    places = master.find_text(cell["source"])
    for place in places:
        if place > above:
            return place
    return places[-1] if places else None


def _find_by_definition(cell: Cell, master: Master, above: int) -> int | None:
    if is_code(cell):
        defined = defined_names(cell["source"])
        for name, wanted in master.answers.items():
            if wanted & defined:
                return master.places_by_id[name]
    return None


def _find_by_cell_id(cell: Cell, master: Master, above: int) -> int | None:
    return master.places_by_id.get(str(cell.get("id")))


def _match_nameless_answers(matches: list[Match], master: Master) -> None:
    """Find each missing code answer that defines no name, such as an instructor's `x = ...`.

    Once it has lost its id, it can only be known as the code that stands in its place.
    """
    present = {match.name for match in matches}
    for name, defined in master.answers.items():
        if defined or name in present:
            continue
        place = master.places_by_id[name]
        neighbours = [match for match in matches if match.is_matched and match.place == place - 1]
        if not neighbours:
            continue
        for match in matches[neighbours[-1].index + 1 :]:
            if match.is_matched:
                break
            if is_code(match.cell):
                _assign(match, place, Rule.POSITION, master)
                break


class _Pairing:
    """Gives each place to at most one cell, and each cell at most one place. First come wins."""

    def __init__(self, matches: list[Match], master: Master) -> None:
        self.matches = matches
        self.master = master
        self.places: dict[int, int] = {}  # By the cell's index.
        self.rules: dict[int, Rule] = {}  # Likewise.

    def keep_best_copies(self) -> None:
        """Of the cells that match one place, keep the one that is most surely the original."""
        # JupyterLab gives a copy a new cell id, so the cell that has the old one is the original.
        for match in self.matches:
            place = _find_by_cell_id(match.cell, self.master, TOP)
            if place is not None:
                rule = match.rule if match.rule and place == match.place else Rule.CELL_ID
                self._claim(match, [place], rule)
        # Among answers the last goes first, since the last definition is the one that counts.
        for match in reversed(self._matched_by(Rule.GRADE_ID)):
            self._claim(match, [match.place], Rule.GRADE_ID)
        for match in self._matched_by(Rule.TEXT):
            same_text = self.master.find_text(match.cell["source"])
            self._claim(match, [match.place, *same_text], Rule.TEXT)
        for match in reversed(self._matched_by(Rule.DEFINITION)):
            if not is_demonstration(match.cell["source"]):
                self._claim(match, [match.place], Rule.DEFINITION)
        for match in self._matched_by(Rule.POSITION):
            self._claim(match, [match.place], Rule.POSITION)

    def guess_by_definition(self) -> None:
        """Find challenges too by what they define, and answers that were turned into text."""
        wanted = {
            place: defined_names(cell["source"])
            for place, cell in enumerate(self.master.cells)
            if is_answer_cell(cell)
        }
        for match in reversed(self._unpaired()):
            source = match.cell["source"]
            is_quoted_code = not is_code(match.cell) and "```" in source
            if not is_quoted_code and not is_demonstration(source):
                defined = defined_names(source)
                places = [place for place, names in wanted.items() if names & defined]
                self._claim(match, places, Rule.DEFINITION)

    def guess_by_position_or_likeness(self, fragments: Collection[int]) -> None:
        """Find edited cells that have no id, between the neighbours that they should have."""
        for match in self._unpaired():
            if is_empty(match.cell):
                continue
            for place in self._free_places_around(match):
                rule = self._guess(match.cell, self.master.cells[place], match.index in fragments)
                if rule:
                    self._claim(match, [place], rule)
                    break

    def apply(self) -> None:
        """Write the pairs into the matches. A copy that got no place is the student's own cell."""
        place = TOP
        for match in self.matches:
            if match.index in self.places:
                place = self.places[match.index]
                _assign(match, place, self.rules[match.index], self.master)
            else:
                match.place = place
                match.rule = None
                match.name = ""

    def _guess(self, cell: Cell, original: Cell, is_fragment: bool) -> Rule | None:
        """Return the rule, if any, by which a cell in the place of `original` is that cell."""
        if grade_id(original) in self.master.written:
            # A fragment's type is only a guess, and some sentences parse as Python.
            return Rule.POSITION if is_fragment or not is_code(cell) else None
        if is_answer_cell(original) and is_fragment:
            return Rule.POSITION if is_code(cell) else None
        if not grade_id(original) and _likeness(cell, original) > LEAST_LIKENESS:
            return Rule.LIKENESS
        return None

    def _claim(self, match: Match, places: Iterable[int], rule: Rule) -> None:
        """Give a cell the first of these places that is free, unless it has one already."""
        if match.index in self.places:
            return
        for place in places:
            if place not in self.places.values():
                self.places[match.index] = place
                self.rules[match.index] = rule
                return

    def _matched_by(self, rule: Rule) -> list[Match]:
        return [match for match in self.matches if match.rule is rule]

    def _unpaired(self) -> list[Match]:
        return [match for match in self.matches if match.index not in self.places]

    def _free_places_around(self, match: Match) -> list[int]:
        """Return the free places between those of the nearest paired cells above and below."""
        above = [index for index in self.places if index < match.index]
        below = [index for index in self.places if index > match.index]
        start = self.places[max(above)] + 1 if above else 0
        end = self.places[min(below)] if below else len(self.master.cells)
        return [place for place in range(start, end) if place not in self.places.values()]


def _likeness(cell: Cell, original: Cell) -> float:
    """Return the share of words that two cells have in common, from 0 to 1."""
    words = cell["source"][:MOST_COMPARED].split()
    original_words = original["source"][:MOST_COMPARED].split()
    return SequenceMatcher(None, words, original_words).ratio()
