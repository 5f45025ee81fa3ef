"""A repair in words: its lines and its kind of slip, and never the mended code."""

import ast
from collections.abc import Iterator

from gptcheck.diagnosis.locating import MOST_PLACES, pointing
from gptcheck.diagnosis.mending import Mend
from gptcheck.diagnosis.symptoms import Account, Standing
from gptcheck.judging.findings import Finding, Place

COUNTS = ["One small change there makes", "Two small changes make", "Three small changes make"]
PLAIN = 1.0  # A change that costs no more is the obvious one, and adds to a cause that is known.


def with_repair(given: Account, mends: tuple[Mend, ...], is_whole: bool = True) -> Finding:
    """A repair, told together with what the results had shown."""
    known, slips = given.finding, [mend.change.slip for mend in mends]
    pointers = [pointing(list(_places(mend))[:MOST_PLACES]) for mend in mends]
    places = tuple(place for each in pointers for place in each.places)
    opening, evidence = _divided(given, places)
    causes, explained = known.causes, len(known.causes) * (given.standing is not Standing.SYMPTOM)
    if given.standing is Standing.REPRODUCED:
        explained = len(mends)
    if not causes or (slips[0].is_mechanical and len(causes) == 1):
        opening, causes, explained = (), (), 0
    causes += tuple(slip.id for slip in slips[max(explained, len(causes)) :])
    lines = list(opening)
    for at, (mend, pointer) in enumerate(zip(mends, pointers, strict=True)):
        is_plain = mend.change.cost <= PLAIN and slips[at].id not in known.causes
        lines += [mend.change.sentence] * (at >= explained or is_plain) + [*pointer.lines]
    lines += [f"{COUNTS[len(mends) - 1]} the check pass."] * is_whole
    return Finding(tuple(dict.fromkeys(causes)), (*lines, *evidence), places=places)


def _divided(given: Account, places: tuple[Place, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What an account says of the cause, and its evidence. An exception's place is dropped."""
    known = given.finding
    lines = [line for line in known.lines if line not in map(str, known.places)]
    lines = [line for line in lines if not line.startswith("There, ")]
    at = next((at for at, line in enumerate(lines) if _is_evidence(line)), len(lines))
    is_moved = {p.line for p in known.places} - {p.line for p in places}
    opening = [line for line in lines[:at] if not (is_moved and "his line" in line)]
    return tuple(opening), tuple(line for line in lines[at:] if _is_evidence(line))


def _is_evidence(line: str) -> bool:
    openings = ("For ", "It raises ", "This shows in ", "The call was ", "The check built ")
    return (line.startswith(openings) or ") raises " in line) and "promises" not in line


def _places(mend: Mend) -> Iterator[Place]:
    """Where a variable is read in one place only, it can be mended where it is set as well."""
    study = mend.study
    yield from map(study.place, mend.change.nodes)
    for node in mend.change.nodes:
        names = [
            n for n in study.nodes if isinstance(n, ast.Name) and n.id == getattr(node, "id", "")
        ]
        if (
            len(names) == 2
            and isinstance(names[0].ctx, ast.Store)
            and names[0].lineno < names[1].lineno
        ):
            yield study.line_of(study.around(names[0], ast.stmt))
