"""The statements that stand behind a likely one: those that feed it, or decide whether it runs.

A mistake often shows on a line that only uses it. After `n = len(x)`, it is `total / n` that
gives the first wrong tensor, and that looks most like the known mistake.
"""

import ast
from collections.abc import Iterator

from gptcheck.diagnosis.localize.clues.kinds import Clue, Kind
from gptcheck.diagnosis.localize.dataflow import Dataflow

LIKELY_STATEMENTS = 2


def find_neighbour_clues(flow: Dataflow, ranked: list[ast.stmt]) -> Iterator[Clue]:
    """Yield the clues that follow from a first ranking, which has the likeliest statement first."""
    if not ranked:
        return
    for feeder in flow.find_private_feeders(ranked[0]):
        yield Clue(Kind.FEEDS_LIKELIEST, feeder)
    for statement in ranked[:LIKELY_STATEMENTS]:
        parent = flow.program.parents[statement]
        if isinstance(parent, ast.If):
            yield Clue(Kind.GUARDS_LIKELY, parent)
