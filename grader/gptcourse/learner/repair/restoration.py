"""`repair`: a chapter made whole, with everything that the learner wrote still in it."""

import re
import textwrap
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcheck.notebooks.statements import demonstration_body, is_demonstration
from gptcourse.learner.repair.boundaries import (
    MERGED,
    MISHAP,
    RETYPED,
    is_for_the_learner,
    separated,
)
from gptcourse.learner.repair.editions import moved_work, plain_copy
from gptcourse.notebook.cells import Cell, Notebook, fingerprint, without_whitespace
from gptcourse.notebook.master import Master, defined_names
from gptcourse.notebook.stamps import edition

MISSING = "was missing"
MOST_PASSES = 3
KINDS = {"code": "code", "markdown": "Markdown", "raw": "raw text"}


@dataclass(frozen=True)
class Damage:
    cell: Cell  # The master's, or one of the learner's own.
    what: str

    @property
    def is_graded(self) -> bool:
        return bool(grade_id(self.cell)) or self.what == RETYPED

    @property
    def is_a_lost_answer(self) -> bool:
        return self.what == MISSING and is_for_the_learner(self.cell)

    def __str__(self) -> str:
        source = self.cell["source"]
        if is_for_the_learner(self.cell):
            names = sorted(defined_names(source))
            return f"your {f'`{names[0]}`' if names else 'written answer'}: its cell {self.what}"
        first = (demonstration_body(source) or source).strip().partition("\n")[0]
        begins = textwrap.shorten(
            re.sub(r"</?\w+>|`|\]\(data:.*", "", first), 50, placeholder=" ..."
        )
        return f"the cell that begins `{begins}` {self.what}"


@dataclass
class Mended:
    notebook: Notebook
    damage: list[Damage] = field(default_factory=list)


def repair_notebook(notebook: Notebook, master: Master) -> Mended:
    """One of another edition is also brought up to date, since only this edition's text is here."""
    first = _one_pass(notebook, master)
    if not first.damage:
        return first
    # One mend can uncover another, as when the halves of a split cell come side by side.
    latest = first
    for _ in range(MOST_PASSES):
        latest = _one_pass(latest.notebook, master) if latest.damage else latest
    return Mended(latest.notebook, first.damage)


def _one_pass(notebook: Notebook, master: Master) -> Mended:
    cells = separated(notebook, master)
    given = master.notebook["cells"]
    places = _places(cells, master)
    held = {place: cells[at] for at, place in places.items()}
    in_order = _longest_rise(list(places.values()))
    handed_out = edition(notebook)
    is_another_edition = handed_out not in ([], edition(master.notebook))
    if is_another_edition and _is_in_the_order_handed_out(cells, handed_out):
        # If one of the unchanged cells is out of today's order, the authors have moved it.
        in_order |= {place for place, cell in held.items() if fingerprint(cell) in handed_out}
    damage = [
        Damage(original, what)
        for place, original in enumerate(given)
        for what in _wrong_with(held.get(place), original, place in in_order)
    ]
    damage += [
        Damage(c, RETYPED)
        for at, c in enumerate(cells)
        if c.get(MISHAP) == RETYPED and at not in places
    ]
    if is_another_edition:
        is_old = [d.what != MISSING or fingerprint(d.cell) in handed_out for d in damage]
        damage = [d for d, was_there in zip(damage, is_old, strict=True) if was_there]
        return Mended(up_to_date(notebook, master), damage)
    own = _own_cells(cells, places, in_order)
    merged = list(own[-1])
    for place, original in enumerate(given):
        merged += _restored(held.get(place), original)
        merged += own[place]
    merged = _with_the_same_last_definitions(merged, cells)
    whole = [c if c.get("id") else plain_copy(c, f"own-{at}") for at, c in enumerate(merged)]
    metadata = notebook.get("metadata") if isinstance(notebook.get("metadata"), dict) else {}
    metadata = master.notebook["metadata"] | (metadata or {})
    return Mended(master.notebook | {"cells": whole, "metadata": metadata}, damage)


def _is_in_the_order_handed_out(cells: list[Cell], handed_out: list[str]) -> bool:
    """Whether the unchanged cells stand as they did in the edition with these fingerprints."""
    now = [fingerprint(cell) for cell in cells]
    # Cells that are alike, such as two hints, cannot be told apart.
    known = [each for each in now if handed_out.count(each) == 1]
    return known == sorted(known, key=handed_out.index)


def up_to_date(notebook: Notebook, master: Master) -> Notebook:
    """A notebook's work in the master's edition, even if cells have been merged or split."""
    cells, given = separated(notebook, master), master.notebook["cells"]
    for at, place in _places(cells, master).items():
        cells[at] = _labelled(cells[at], given[place])
    return moved_work(notebook | {"cells": cells}, master)


def _labelled(cell: Cell, original: Cell) -> Cell:
    label = {"id": original.get("id"), "metadata": original["metadata"]}
    return cell | label if MISHAP in cell and is_for_the_learner(original) else cell


def _places(cells: list[Cell], master: Master) -> dict[int, int]:
    """Which of the master's cells each cell is, if any. The surest signs come first."""
    given = master.notebook["cells"]
    places: dict[int, int] = {}

    def claim(at: int, place: int | None) -> None:
        if place is not None and at not in places and place not in places.values():
            places[at] = place

    def gap(at: int) -> list[int]:
        """The empty places between a cell's placed neighbours."""
        low = max(((a, p) for a, p in places.items() if a < at), default=(0, -1))[1]
        high = min(((a, p) for a, p in places.items() if a > at), default=(0, len(given)))[1]
        return [place for place in range(low + 1, high) if place not in places.values()]

    for at, cell in enumerate(cells):
        claim(at, master.places_by_id.get(str(cell.get("id"))))
    for at, cell in reversed(list(enumerate(cells))):
        claim(at, master.places_by_id.get(grade_id(cell)))
    for at, cell in enumerate(cells):
        same = master.places.get(without_whitespace(cell["source"]), [])
        for place in sorted(same, key=lambda place: place not in gap(at)):
            claim(at, place)
    for at, cell in reversed(list(enumerate(cells))):
        is_code = cell.get("cell_type") == "code" or "```" not in cell["source"]
        names = defined_names(cell["source"]) if is_code and at not in places else set()
        for place, original in enumerate(given if names else []):
            if is_for_the_learner(original) and names & defined_names(original["source"]):
                claim(at, None if is_demonstration(cell["source"]) else place)
    for at, cell in enumerate(cells):
        for place in gap(at) if at not in places and cell["source"].strip() else []:
            claim(at, place if _stands_for(cell, given[place], master) else None)
    return dict(sorted(places.items()))


def _stands_for(cell: Cell, original: Cell, master: Master) -> bool:
    """Whether a cell with no label, where `original` should be, is that cell, edited."""
    if grade_id(original) in master.written:
        return cell.get("cell_type") != "code" or cell.get(MISHAP) == MERGED
    if is_for_the_learner(original) and cell.get(MISHAP) == MERGED:
        return cell.get("cell_type") == "code"
    texts = cell["source"][:3000].split(), original["source"][:3000].split()
    return not grade_id(original) and SequenceMatcher(None, *texts).ratio() > 0.6


def _longest_rise(places: list[int]) -> set[int]:
    """The most places that are in order. The others have been moved."""
    runs: list[list[int]] = []
    for place in places:
        length = bisect_left([run[-1] for run in runs], place)
        runs[length : length + 1] = [[*(runs[length - 1] if length else []), place]]
    return set(runs[-1]) if runs else set()


def _wrong_with(cell: Cell | None, original: Cell, is_in_order: bool) -> Iterator[str]:
    if cell is None:
        yield MISSING
    elif MISHAP in cell:
        yield cell[MISHAP]
    elif cell.get("cell_type") != original["cell_type"]:
        yield f"had been turned into {KINDS.get(str(cell.get('cell_type')), 'another kind')}"
    elif not is_in_order:
        yield "had been moved"
    elif not cell["source"].strip():
        yield "had been emptied"
    elif _is_locked(original) and fingerprint(cell) != fingerprint(original):
        yield "had been edited"
    elif grade_id(cell) != grade_id(original):
        yield "had lost the metadata by which grading knows it"
    elif original.get("attachments") and not cell.get("attachments"):
        yield from ["had lost its picture"] * ("attachment:" in cell["source"])


def _is_locked(original: Cell) -> bool:
    return bool(grading(original).get("locked")) and not is_for_the_learner(original)


def _own_cells(
    cells: list[Cell], places: dict[int, int], in_order: set[int]
) -> dict[int, list[Cell]]:
    """The learner's cells, by the place that they follow. Above a moved cell, they stay so."""
    own: dict[int, list[Cell]] = defaultdict(list)
    after = -1
    for at, cell in enumerate(cells):
        if at in places:
            after = places[at] if places[at] in in_order else after
            continue
        following = next((place for a, place in places.items() if a > at), None)
        own[after if following is None else min(after, following - 1)].append(cell | {"id": None})
    return own


def _restored(cell: Cell | None, original: Cell) -> list[Cell]:
    """The master's cell with the learner's text. Additions to a locked one go below it."""
    if cell is None or not cell["source"].strip():
        return [original]
    if _is_locked(original) and fingerprint(cell) != fingerprint(original):
        given = {without_whitespace(line).lstrip("#") for line in original["source"].split("\n")}
        is_added_to = any(
            without_whitespace(x).lstrip("#") not in {"", *given}
            for x in cell["source"].split("\n")
        )
        return [original, *[cell | {"id": None, "cell_type": original["cell_type"]}] * is_added_to]
    restored = original | {"source": cell["source"]}
    if original["cell_type"] == "code":
        return [
            restored | {key: cell[key] for key in ("outputs", "execution_count") if key in cell}
        ]
    pictures = original.get("attachments", {}) | (cell.get("attachments") or {})
    return [restored | {"attachments": pictures} if pictures else restored]


def _with_the_same_last_definitions(merged: list[Cell], before: list[Cell]) -> list[Cell]:
    """The last definition counts. So one that an answer came after must not now come after it."""
    order = {cell["source"]: at for at, cell in enumerate(before)}
    for answer in [cell for cell in merged if is_for_the_learner(cell) and cell.get("id")]:
        at, names = merged.index(answer), defined_names(answer["source"])
        earlier = [
            cell
            for cell in merged[at:]
            if not cell.get("id")
            and names & defined_names(cell["source"])
            and order.get(cell["source"], 0) < order.get(answer["source"], len(before))
        ]
        merged = merged[:at] + earlier + [cell for cell in merged[at:] if cell not in earlier]
    return merged
