"""Cutting a merged cell into the cells that it was made from. Each is then a *fragment*."""

import hashlib
from dataclasses import dataclass
from difflib import SequenceMatcher

from gptcheck.notebooks.grade_ids import grade_id
from gptcheck.notebooks.statements import is_demonstration, statements
from gptcourse.learner.repair.cell_types import looks_like_code
from gptcourse.learner.repair.damage import RECOVERED_FROM, Problem
from gptcourse.notebook.cells import (
    FINGERPRINT_LENGTH,
    Cell,
    defined_names,
    fingerprint_text,
    is_code,
    without_whitespace,
)
from gptcourse.notebook.master import Master, is_answer_cell
from gptcourse.notebook.stamps import attach_pictures

MOST_LINES = 1000  # A longer cell is left whole, since the search takes quadratic time.
LONGEST_COMMON_LINE = 12  # Characters. A line this short does not show where it came from.
LEAST_LINE_LIKENESS = 0.7  # The share of its words that an edited line must have kept.
END_OF_HINT = "</details>"


@dataclass(frozen=True)
class Span:
    """A run of a cell's lines."""

    text: str
    is_missing_cell: bool  # It is the whole text of one of the course's cells, which is missing.


def separate_merged_cells(
    cells: list[Cell], master: Master, missing: set[str], handed_out: set[str]
) -> list[Cell]:
    """Return the cells, with each merged one replaced by its fragments.

    `missing` has the fingerprints of the course's cells that the notebook lacks, and `handed_out`
    those of the notebook's own edition.
    """
    separator = _Separator(cells, master, missing)
    # An earlier edition's cell is no merge, even where this edition has made several of it.
    known = handed_out | master.fingerprints
    # The second way is a guess, so the first is tried on every cell before it.
    for cut in (separator.cut_at_missing_cells, separator.cut_at_edited_prose):
        fragments = []
        for cell in cells:
            is_whole = master.fingerprint(cell["source"]) in known
            if is_whole or len(cell["source"].split("\n")) > MOST_LINES:
                fragments.append(cell)
            else:
                fragments += cut(cell)
        cells = fragments
    return cells


class _Separator:
    """The two ways to cut a cell. Each returns the fragments, or a list of just that cell."""

    def __init__(self, cells: list[Cell], master: Master, missing: set[str]) -> None:
        self.master = master
        self.missing = set(missing)  # It shrinks as cells are found.
        self.ids_present = {grade_id(cell) for cell in cells}
        self.ids_present |= {str(cell.get("id")) for cell in cells}

    def cut_at_missing_cells(self, cell: Cell) -> list[Cell]:
        """Cut a cell where some of its lines are exactly a missing cell, or begin a `%%demo`."""
        spans = _find_spans(cell["source"].split("\n"), self.missing)
        if len(spans) < 2 or self._is_only_added_to(cell, spans):
            return [cell]
        fragments = []
        learners_fragments = []
        for span in spans:
            fragment = self._make_fragment(span, cell)
            fragments.append(fragment)
            if span.is_missing_cell:
                self.missing.discard(fingerprint_text(span.text))
            else:
                learners_fragments.append(fragment)
        self._label_answer(cell, learners_fragments)
        return fragments

    def cut_at_edited_prose(self, cell: Cell) -> list[Cell]:
        """Cut an answer from prose beside it which was edited too, and so has no fingerprint."""
        lines = cell["source"].split("\n")
        for place, prose in enumerate(self.master.cells):
            if not self._is_missing_prose(prose):
                continue
            answer_places = [
                near
                for near in self._answer_places_beside(place)
                if self._is_absent(near) or self.master.cells[near].get("id") == cell.get("id")
            ]
            extent = _find_edited_prose(lines, prose) if answer_places else None
            if extent is None:
                continue

            # All the lines on the answer's side of the prose are the answer.
            is_prose_first = place < answer_places[-1]
            prose_text, answer_text = _divide_lines(lines, extent, is_prose_first)
            if not answer_text.strip():
                continue
            prose_fragment = self._make_fragment(Span(prose_text, is_missing_cell=False), cell)
            prose_fragment |= {"id": prose.get("id"), "cell_type": "markdown"}
            answer = self._make_fragment(Span(answer_text, is_missing_cell=False), cell)
            answer |= labels_of(self.master.cells[answer_places[-1]])
            return [prose_fragment, answer] if is_prose_first else [answer, prose_fragment]
        return [cell]

    def _is_missing_prose(self, original: Cell) -> bool:
        is_prose = original["cell_type"] == "markdown" and not grade_id(original)
        return is_prose and self.master.fingerprint(original["source"]) in self.missing

    def _is_only_added_to(self, cell: Cell, spans: list[Span]) -> bool:
        """Return whether this is one of the course's cells with lines added, and so no merge."""
        course_texts = [span.text for span in spans if span.is_missing_cell]
        if len(course_texts) != 1:
            return False
        places = self.master.find_text(course_texts[0])
        if not places:
            return False
        place = places[0]
        original = self.master.cells[place]

        # A merge can leave the type and the labels of the other cell.
        if cell.get("cell_type") != original["cell_type"] or grade_id(cell) != grade_id(original):
            return False
        if self._find_labelled_place(cell) not in (place, None):
            return False

        # Some lines cannot have been typed into this cell.
        added = "\n".join(span.text for span in spans if not span.is_missing_cell)
        if any(line.startswith("%%demo") for line in added.split("\n")):
            return False
        if not is_code(original) and _defines_something(added):
            return False
        return not self._may_be_absent_answer(added, place)

    def _may_be_absent_answer(self, text: str, place: int) -> bool:
        """Return whether text may be an answer whose cell, beside this place, has gone."""
        for near in self._answer_places_beside(place):
            original = self.master.cells[near]
            is_written = grade_id(original) in self.master.written
            has_same_name = defined_names(original["source"]) & defined_names(text)
            if self._is_absent(near) and (is_written or has_same_name):
                return True
        return False

    def _label_answer(self, merged: Cell, candidates: list[Cell]) -> None:
        """If a merged cell was an answer's, pass its labels to the fragment that is the answer."""
        place = self._find_labelled_place(merged)
        if place is None or not is_answer_cell(self.master.cells[place]):
            return
        original = self.master.cells[place]
        names = defined_names(original["source"])
        defining = [cell for cell in candidates if names & defined_names(cell["source"])]
        if defining:
            defining[-1].update(labels_of(original))
        elif len(candidates) == 1:
            candidates[0].update(labels_of(original))

    def _make_fragment(self, span: Span, merged: Cell) -> Cell:
        places = self.master.find_text(span.text) if span.is_missing_cell else []
        if places:
            cell_type = self.master.cells[places[0]]["cell_type"]
        elif is_demonstration(span.text) or looks_like_code(span.text):
            cell_type = "code"
        else:
            cell_type = "markdown"
        fragment = {
            "cell_type": cell_type,
            "source": span.text,
            "metadata": {},
            RECOVERED_FROM: Problem.MERGED,
        }
        return attach_pictures(fragment, merged.get("attachments") or {})

    def _find_labelled_place(self, cell: Cell) -> int | None:
        return self.master.places_by_id.get(grade_id(cell) or str(cell.get("id")))

    def _answer_places_beside(self, place: int) -> list[int]:
        """Return the places of the answer cells among a cell and its two neighbours."""
        cells = self.master.cells
        nearby = range(max(place - 1, 0), min(place + 2, len(cells)))
        return [near for near in nearby if is_answer_cell(cells[near])]

    def _is_absent(self, place: int) -> bool:
        return self.master.cells[place].get("id") not in self.ids_present


def labels_of(original: Cell) -> Cell:
    """Return the keys that make a cell be known as this one of the master's."""
    return {"id": original.get("id"), "metadata": original["metadata"]}


def _defines_something(code: str) -> bool:
    return any(defined_names(statement.source) for statement in statements(code))


def _find_spans(lines: list[str], missing: set[str]) -> list[Span]:
    """Divide a cell's lines into missing cells, `%%demo` cells, and whatever lies between."""
    spans = []
    span_start = 0
    line = 0
    while line < len(lines):
        end = _find_end_of_missing_cell(lines, line, missing)
        if end is None:
            # Comments may stand above `%%demo`, and then are part of its cell.
            is_demo = lines[line].startswith("%%demo")
            starts_span = is_demo and not is_demonstration("\n".join(lines[span_start:]))
        else:
            starts_span = True
        if starts_span:
            spans.append(Span(_join(lines[span_start:line]), is_missing_cell=False))
            span_start = line

        if end is None or _is_extended_demonstration(lines, line, end):
            line += 1
        else:
            spans.append(Span(_join(lines[line:end]), is_missing_cell=True))
            span_start = end
            line = end
    spans.append(Span(_join(lines[span_start:]), is_missing_cell=False))
    return [span for span in spans if span.text.strip()]


def _find_end_of_missing_cell(lines: list[str], start: int, missing: set[str]) -> int | None:
    """Return where the longest missing cell that begins at a line ends, or None if none does."""
    if not lines[start].strip():
        return None
    end = None
    running_hash = hashlib.sha256()  # This is `fingerprint`, worked out a line at a time.
    for last in range(start, len(lines)):
        running_hash.update(without_whitespace(lines[last]).encode())
        if lines[last].strip() and running_hash.hexdigest()[:FINGERPRINT_LENGTH] in missing:
            end = last + 1
    return end


def _is_extended_demonstration(lines: list[str], start: int, end: int) -> bool:
    """Return whether code follows a `%%demo` at once. A merge would have left a blank line."""
    return is_demonstration(lines[start]) and end < len(lines) and looks_like_code(lines[end])


def _find_edited_prose(lines: list[str], prose: Cell) -> range | None:
    """Return which lines are a cell of prose, if at least half of it is there, nearly unchanged."""
    wanted = [line for line in prose["source"].split("\n") if len(line) > LONGEST_COMMON_LINE]
    alike = [number for number, line in enumerate(lines) if _is_like_any(line, wanted)]
    if not alike or len(alike) < len(wanted) / 2:
        return None
    end = alike[-1] + 1
    next_lines = lines[end : end + 2]  # The closing tag of a hint may come after a blank line.
    if END_OF_HINT in next_lines:
        end += next_lines.index(END_OF_HINT) + 1
    return range(alike[0], end)


def _is_like_any(line: str, others: list[str]) -> bool:
    return any(
        SequenceMatcher(None, line.split(), other.split()).ratio() > LEAST_LINE_LIKENESS
        for other in others
    )


def _divide_lines(lines: list[str], prose: range, is_prose_first: bool) -> tuple[str, str]:
    """Return the text of the prose, with any lines on its far side, and that of the answer."""
    above = _join(lines[: prose.start])
    middle = _join(lines[prose.start : prose.stop])
    below = _join(lines[prose.stop :])
    if is_prose_first:
        return _join([above, middle]), below
    return _join([middle, below]), above


def _join(lines: list[str]) -> str:
    return "\n".join(lines).strip("\n")
