"""Undoing merges and splits, so that each cell of a notebook is one thing again."""

import ast
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import pairwise

from gptcheck.notebooks.definitions import holds_code
from gptcheck.notebooks.grade_ids import CHALLENGE, grade_id, grading
from gptcheck.notebooks.statements import is_demonstration, statements
from gptcourse.notebook.cells import (
    FINGERPRINT_LENGTH,
    Cell,
    Notebook,
    fingerprint,
    without_whitespace,
)
from gptcourse.notebook.master import Master, defined_names
from gptcourse.notebook.stamps import edition

LONGEST_SEARCHED = 1000  # Lines.
# In JupyterLab, the keys 1 to 6 turn a cell into Markdown, and its first line into a heading.
MADE_A_HEADING = re.compile(r"\A#{1,6} (?=def |class |import |from \S+ import |@|%%demo|check\()")
MERGED, SPLIT, HEADED = "was merged with another", "was split", "had been made a heading"
RETYPED = "had been turned into text"
MISHAP = "mishap"  # A key of the cells that are made here. It is never saved.


def is_for_the_learner(cell: Cell) -> bool:
    """Whether one of a master's cells is there to be written in."""
    return bool(grading(cell).get("solution")) or str(cell.get("id")).startswith(CHALLENGE)


def separated(notebook: Notebook, master: Master) -> list[Cell]:
    """A notebook's cells, with merged ones apart and split ones together."""
    cells = [_without_heading(cell) for cell in notebook["cells"]]
    stubs = {fingerprint(cell) for cell in master.notebook["cells"] if is_for_the_learner(cell)}
    absent = {*edition(notebook), *edition(master.notebook)} - stubs - set(map(fingerprint, cells))
    cells = _rejoined(cells, absent, master)
    absent -= set(map(fingerprint, cells))
    named = {str(name) for cell in cells for name in (grade_id(cell), cell.get("id"))}
    # An earlier edition's cell is no merge, even where this edition has made several of it.
    handed_out = set(edition(notebook))
    pieces: list[Cell] = []
    for cell in cells:
        is_whole = fingerprint(cell) in handed_out
        pieces += [cell] if is_whole else _apart(cell, absent, named, master)
    prose = [each for each in _beside_answers(master) if fingerprint(each) in absent]
    return _with_helpers_as_code(
        [
            part
            for piece in pieces
            for part in (
                [piece]
                if fingerprint(piece) in handed_out | master.given
                else _apart_from_edited(piece, prose, named, master)
            )
        ]
    )


def _beside_answers(master: Master) -> list[Cell]:
    """The prose that an answer can be merged with."""
    pairs = list(pairwise(master.notebook["cells"]))
    found = (
        one for pair in pairs for one, other in (pair, pair[::-1]) if is_for_the_learner(other)
    )
    return [each for each in found if each["cell_type"] == "markdown" and not grade_id(each)]


def _apart_from_edited(
    cell: Cell, prose: list[Cell], named: set[str], master: Master
) -> list[Cell]:
    """An answer that was merged with prose which has been changed, and so has no fingerprint."""
    lines, given = cell["source"].split("\n"), master.notebook["cells"]
    for original in prose if len(lines) <= LONGEST_SEARCHED else []:
        wanted = [line for line in original["source"].split("\n") if len(line) > 12]
        found = [at for at, line in enumerate(lines) if _is_among(line, wanted)]
        place = given.index(original)
        slots = filter(is_for_the_learner, given[max(place - 1, 0) : place + 2])
        loose = [s for s in slots if s.get("id") not in named or s.get("id") == cell.get("id")]
        if not (found and loose and 2 * len(found) >= len(wanted)):
            continue
        start, end = found[0], found[-1] + 1
        end += next((n + 1 for n, x in enumerate(lines[end : end + 2]) if x == "</details>"), 0)
        above, middle, below = (
            "\n".join(x).strip("\n") for x in (lines[:start], lines[start:end], lines[end:])
        )
        is_first = given.index(loose[-1]) > place  # The prose comes before the answer.
        text, answer = (f"{above}\n{middle}", below) if is_first else (f"{middle}\n{below}", above)
        if answer.strip():
            label = {"id": loose[-1].get("id"), "metadata": loose[-1]["metadata"]}
            own = _piece(answer, False, cell, master) | label
            kept = _piece(text.strip("\n"), False, cell, master)
            kept |= {"id": original.get("id"), "cell_type": "markdown"}
            return [kept, own] if is_first else [own, kept]
    return [cell]


def _is_among(line: str, lines: list[str]) -> bool:
    """Or is one of them, a little changed."""
    return any(SequenceMatcher(None, line.split(), x.split()).ratio() > 0.7 for x in lines)


def _with_helpers_as_code(cells: list[Cell]) -> list[Cell]:
    """A cell of the learner's that is no longer code, though their code needs what it defines."""
    texts = [c for c in cells if c.get("cell_type") != "code" and _looks_like_code(c["source"])]
    if not texts:
        return cells
    code = [s for c in cells if holds_code(c) for s in statements(c["source"])]
    needed = {name for s in code for name in s.uses} - {name for s in code for name in s.binds}
    lost = [
        c
        for c in texts
        if not holds_code(c) and any(s.binds & needed for s in statements(c["source"]))
    ]
    return [c | {"cell_type": "code", MISHAP: RETYPED} if c in lost else c for c in cells]


def _without_heading(cell: Cell) -> Cell:
    if cell.get("cell_type") == "code" or not MADE_A_HEADING.match(cell["source"]):
        return cell
    source = MADE_A_HEADING.sub("", cell["source"])
    is_code = is_demonstration(source) or _looks_like_code(source)
    return cell | {"source": source, MISHAP: HEADED} if is_code else cell


def _rejoined(cells: list[Cell], absent: set[str], master: Master) -> list[Cell]:
    joined: list[Cell] = []
    for cell in cells:
        joined.append(cell)
        for count in range(2, min(4, len(joined)) + 1):
            run = joined[-count:]
            whole = {"source": _as_one(run), MISHAP: SPLIT}
            is_courses = fingerprint(whole) in absent and all(c["source"].strip() for c in run)
            if is_courses or (count == 2 and _are_halves(run[0], cell, master)):
                named = next((c for c in run if c.get("id") in master.places_by_id), run[0])
                joined[-count:] = [named | whole]
                break
    return joined


def _as_one(run: list[Cell]) -> str:
    return ("\n" if run[0].get("cell_type") == "code" else "\n\n").join(c["source"] for c in run)


def _are_halves(first: Cell, second: Cell, master: Master) -> bool:
    """Of an answer. A split gives both halves the cell's metadata, but so does a copy."""
    name, rest = grade_id(first), second["source"].lstrip("\n")
    if name in master.written:
        return name == grade_id(second) and without_whitespace(rest) != without_whitespace(
            first["source"]
        )
    is_answer = name in master.answers or str(second.get("id")).startswith(CHALLENGE)
    is_answer |= str(first.get("id")).startswith(CHALLENGE)
    return is_answer and name == grade_id(second) and rest[:1] in (" ", "\t") and bool(rest.strip())


def _spans(lines: list[str], absent: set[str]) -> Iterator[tuple[int, int, bool]]:
    """Runs of lines, each with whether it is the text of a cell that has gone missing."""
    start = done = 0
    while start < len(lines):
        so_far, ends = hashlib.sha256(), []
        for end in range(start, len(lines) if lines[start].strip() else 0):
            so_far.update(without_whitespace(lines[end]).encode())
            if lines[end].strip() and so_far.hexdigest()[:FINGERPRINT_LENGTH] in absent:
                ends.append(end + 1)
        if (
            ends
            and is_demonstration(lines[start])
            and _looks_like_code("".join(lines[ends[-1] :][:1]))
        ):
            yield done, start, False  # The learner has added to it: a merge leaves a blank line.
            done = start
        elif ends:
            yield from [(done, start, False), (start, ends[-1], True)]
            start = done = ends[-1]
            continue
        elif lines[start].startswith("%%demo") and not is_demonstration("\n".join(lines[done:])):
            yield done, start, False
            done = start
        start += 1
    yield done, len(lines), False


def _apart(cell: Cell, absent: set[str], named: set[str], master: Master) -> list[Cell]:
    lines = cell["source"].split("\n")
    if len(lines) > LONGEST_SEARCHED or fingerprint(cell) in master.given:
        return [cell]
    spans = [("\n".join(lines[a:b]).strip("\n"), given) for a, b, given in _spans(lines, absent)]
    spans = [(text, given) for text, given in spans if text.strip()]
    if len(spans) < 2 or _is_an_edit(cell, spans, named, master):
        return [cell]
    absent -= {fingerprint({"source": text}) for text, given in spans if given}
    pieces = [_piece(text, given, cell, master) for text, given in spans]
    # Whatever is not the course's is the answer, if this was an answer's cell.
    place = master.places_by_id.get(grade_id(cell) or str(cell.get("id")))
    own = [piece for piece, (_, given) in zip(pieces, spans, strict=True) if not given]
    if place is not None and is_for_the_learner(slot := master.notebook["cells"][place]):
        names = defined_names(slot["source"])
        fitting = [piece for piece in own if names & defined_names(piece["source"])]
        for piece in fitting[-1:] or own[:1] * (len(own) == 1):
            piece |= {"id": slot.get("id"), "metadata": slot["metadata"]}
    return pieces


def _is_an_edit(cell: Cell, spans: list[tuple[str, bool]], named: set[str], master: Master) -> bool:
    """Lines that a learner has added to one of the course's cells belong with it."""
    given = [text for text, is_given in spans if is_given]
    place = master.place_of({"source": given[0]}) if len(given) == 1 else None
    if place is None:
        return False
    original = master.notebook["cells"][place]
    added = "\n".join(text for text, is_given in spans if not is_given)
    neighbours = master.notebook["cells"][max(place - 1, 0) : place + 2]
    has_an_answer = any(
        grade_id(each) in master.written or defined_names(each["source"]) & defined_names(added)
        for each in neighbours
        if is_for_the_learner(each) and each.get("id") not in named
    )
    is_another = master.places_by_id.get(grade_id(cell) or str(cell.get("id")), place) != place
    is_intact = cell.get("cell_type") == original["cell_type"] and grade_id(cell) == grade_id(
        original
    )
    has_a_helper = original["cell_type"] != "code" and any(
        defined_names(s.source) for s in statements(added)
    )
    return is_intact and not (
        has_an_answer or has_a_helper or is_another or "\n%%demo" in f"\n{added}"
    )


def _piece(text: str, is_given: bool, whole: Cell, master: Master) -> Cell:
    place = master.place_of({"source": text}) if is_given else None
    if place is not None:
        kind = master.notebook["cells"][place]["cell_type"]
    else:
        kind = "code" if is_demonstration(text) or _looks_like_code(text) else "markdown"
    attached = whole.get("attachments") or {}
    shown = {name: data for name, data in attached.items() if f"attachment:{name}" in text}
    piece = {"cell_type": kind, "source": text, "metadata": {}, MISHAP: MERGED}
    return piece | {"attachments": shown} if shown else piece


def _looks_like_code(text: str) -> bool:
    """A word or a heading parses too, so it takes more than that."""
    if defined_names(text) and re.search(r"(?m)^(def|class) .*[(:]", text) and "```" not in text:
        return True
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        doing = ast.Call | ast.Assign | ast.Import | ast.ImportFrom
        return any(isinstance(node, doing) for node in ast.walk(ast.parse(text)))
    return False
